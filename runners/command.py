"""What every command shares: flag parsing, messages and exit statuses."""

import argparse
import difflib
import errno
import importlib.util
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NoReturn

PACKAGES = ("agents", "networks", "replay", "runners")
ROOT = Path(__file__).resolve().parent.parent
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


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
    print(f"warning: {message}", file=sys.stderr, flush=True)


def note(message: str) -> None:
    print(f"note: {message}", file=sys.stderr, flush=True)


class Parser(argparse.ArgumentParser):
    """Reports a wrong flag in one line."""

    def __init__(self, command: str, description: str | None) -> None:
        super().__init__(f"gimlet {command}", description=description, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}. See {self.prog} --help.\n")

    def add_config_flags(self) -> None:
        """The flags that make a `Config`."""
        add = self.add_argument
        add(
            "--gin_files",
            action="append",
            required=True,
            metavar="FILE",
            help="a gin file, on disk or shipped, such as gin_configs/fb.gin; repeats, later wins",
        )
        add(
            "--gin_bindings",
            action="append",
            default=[],
            metavar="'A.b=1'",
            help="a binding that beats the files; repeats",
        )
        add("--game", help="an Atari game, such as Pong, or a Gymnasium id, such as mine:My-v0")
        add("--seed", type=at_least(0), metavar="N", help="sets Runner.seed")

    def parse(self, argv: Sequence[str] | None) -> argparse.Namespace:
        argv = sys.argv[1:] if argv is None else list(argv)
        flags = self._option_string_actions
        for flag in (word.partition("=")[0] for word in argv if word.startswith("--")):
            if flag not in flags:
                self.exit(2, f"error: there is no flag {flag}.{suggest(flag, flags)}\n")
        return self.parse_args(argv)


def at_least(least: int) -> Callable[[str], int]:
    """A flag type for whole numbers."""

    def parse(text: str) -> int:
        if not text.strip().isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of {least} or more")
        return int(text)

    return parse


def user_path(text: str | os.PathLike[str]) -> Path:
    """A path as a user typed it. The shell leaves the `~` of `--flag=~/x` alone."""
    return Path(os.path.expanduser(text))


def path_flag(text: str) -> Path:
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    return user_path(text)


def shadowing_message(path: Path | str, package: str) -> str:
    return f"{path} hides Gimlet's own package '{package}'. Rename it, such as to my_{package}."


def _fail(message: str, status: int) -> int:
    # gin appends the chain of configurables that a message passed through.
    print(f"error: {message.partition(chr(10) + '  In call to configurable')[0]}", file=sys.stderr)
    return status


def run(body: Callable[[], int | None]) -> int:
    """Runs a command's body, and turns the failures that we expect into an exit status."""
    for package in PACKAGES:
        spec = importlib.util.find_spec(package)
        if spec is not None and spec.origin != str(ROOT / package / "__init__.py"):
            found = Path(spec.origin or next(iter(spec.submodule_search_locations or [package])))
            if found.resolve() != ROOT / package / "__init__.py":
                return _fail(shadowing_message(found, package), 2)
    from agents.errors import ConfigError, RunError

    try:
        return body() or 0
    except ConfigError as error:
        return _fail(str(error), 2)
    except RunError as error:
        return _fail(str(error), 1)
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        if error.errno not in _DISK_FULL:
            raise
        return _fail(
            f"The disk is full ({error.strerror}). The last checkpoint is still good: free some"
            " space, and run the same command again.",
            1,
        )
