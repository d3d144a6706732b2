"""Lines for the user, and pieces of them."""

import contextlib
import difflib
import errno
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TextIO

PLAIN_SECONDS = 30
"""Time between lines of progress, where the output is no terminal."""
_listeners: list[Callable[[str], None]] = []


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The choice most like `word`, if any is close."""
    by_lower = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(word.lower(), by_lower, n=1, cutoff=cutoff)
    return by_lower[matches[0]] if matches else None


def suggest(word: str, choices: Iterable[str], otherwise: str = "") -> str:
    """' Did you mean X?', to end a message with."""
    match = nearest(word, choices)
    return f" Did you mean {match}?" if match else f" {otherwise}".rstrip()


def warn(message: str) -> None:
    say(f"warning: {message}", sys.stderr)
    for listener in _listeners:
        listener(message)


@contextlib.contextmanager
def warnings_to(listener: Callable[[str], None]) -> Iterator[None]:
    """Within this, `listener` gets each warning too."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


def note(message: str) -> None:
    say(f"note: {message}", sys.stderr)


def duration(seconds: float) -> str:
    minutes, hours = seconds / 60, seconds / 3600
    if hours >= 48:
        return f"{hours / 24:.1f} days"
    if minutes >= 60:
        return f"{int(hours)} h {int(minutes % 60):02d} min"
    return f"{minutes:.0f} min" if seconds >= 90 else f"{seconds:.0f} s"


def say(text: str, stream: TextIO | None = None) -> None:
    """Prints a line. A pipe or terminal that has gone, as after a hang-up, does not stop a run."""
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EIO):
            raise
        with contextlib.suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
