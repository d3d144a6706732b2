"""`--flagfile`: flags as absl has them, one to a line, or as they would be typed in a shell."""

import argparse
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from runners.system.paths import user_path
from runners.system.text import decode

_COMMENT = re.compile(r"^(#|//).*|\s+#[^'\"]*$|\s+\\$")
_FLAG = re.compile(r"(--[\w-]+)(?:\s*=\s*|\s+)(.*)")
_CURLY = str.maketrans("‘’“”", "''\"\"")


def expand(words: Sequence[str], chain: tuple[Path, ...] = ()) -> Iterator[str]:
    """`words`, with the flags of each flagfile in its place."""
    remaining = iter(words)
    for word in remaining:
        name, _, file = word.partition("=")
        if name not in ("--flagfile", "-flagfile"):
            yield word
            continue
        if not (file := file or next(remaining, "")):
            raise argparse.ArgumentTypeError("--flagfile needs a file")
        path = user_path(file)
        if path.resolve() in chain:
            raise argparse.ArgumentTypeError(f"the flagfile {path} includes itself")
        try:
            inside = list(_words(decode(path.read_bytes())))
        except (OSError, ValueError) as error:
            problem = getattr(error, "strerror", error)
            raise argparse.ArgumentTypeError(
                f"the flagfile {path} cannot be read: {problem}"
            ) from None
        yield from expand(inside, (*chain, path.resolve()))


def _words(text: str) -> Iterator[str]:
    for line in text.splitlines():
        for word in filter(None, re.split(r"\s+(?=--[a-z])", _COMMENT.sub("", line.strip()))):
            flag = _FLAG.fullmatch(word := _unquoted(word))
            yield f"{flag[1]}={_unquoted(flag[2])}" if flag else word


def _unquoted(word: str) -> str:
    """Quotes around a whole value are the shell's. Those within it, as in a binding, stay."""
    straight = word[:1].translate(_CURLY) + word[1:-1] + word[1:][-1:].translate(_CURLY)
    if not straight.startswith(("'", '"')):
        return word
    if len(parts := shlex.split(straight)) != 1:
        raise ValueError(f"{word} is more than one value")
    return parts[0]
