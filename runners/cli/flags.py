"""What every command shares: absl flags, logging and exit statuses."""

import argparse
import errno
import gc
import sys
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from absl import flags, logging
from absl.flags import argparse_flags

from runners.cli import flagfiles
from runners.system import runtime, signals
from runners.system.messages import suggest
from runners.system.paths import hidden_package, local_path


class Parser(argparse_flags.ArgumentParser):
    """Takes absl's flags too, and reports a wrong flag in one line. `words` are those parsed."""

    def __init__(self, command: str, description: str | None) -> None:
        super().__init__(
            prog=f"gimlet {command}",
            description=description,
            allow_abbrev=False,
            conflict_handler="resolve",
            epilog="--flagfile=FILE reads flags, one to a line.",
        )

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}. See {self.prog} --help.\n")

    def flag(self, usage: str, help: str, type: Callable[[str], Any] = str, **options: Any) -> None:
        """Adds `--name=VALUE`, or a switch if `usage` is only `--name`."""
        name, _, value = usage.partition("=")
        kind = {"metavar": value, "type": type} if value else {"action": "store_true"}
        self.add_argument(name, help=help, **kind | options)

    def add_config_flags(self) -> None:
        """The flags that make a `Config`."""
        add, files = self.flag, "a gin file, on disk or shipped, such as gin_configs/fb.gin"
        add("--gin_files=FILE", f"{files}; repeats, later wins", action="append", required=True)
        add("--gin_bindings='A.b=1'", "beats the files; repeats", action="append", default=[])
        add("--game=GAME", "an Atari game, such as Pong, or a Gymnasium id, such as mine:My-v0")
        add("--seed=N", "sets Runner.seed", at_least(0))
        self._add_trust_flag()

    def add_policy_flags(self) -> None:
        """The flags that choose a stored policy."""
        self.flag("--base_dir=DIR", "the run folder", path_flag, required=True)
        self.flag("--best", "take the policy of the iteration that scored best, not the latest")
        self._add_trust_flag()

    def _add_trust_flag(self) -> None:
        self.flag("--trust_code", "run the code in a run folder, though you did not train with it")

    def parse(self, argv: Sequence[str] | None) -> argparse.Namespace:
        known = self._option_string_actions
        try:
            self.words = list(flagfiles.expand(sys.argv[1:] if argv is None else argv))
            names = [word.partition("=")[0] for word in self.words if word.startswith("--")]
            for name in () if "--undefok" in names else (n for n in names if n not in known):
                self.exit(2, f"error: there is no flag {name}.{suggest(name, known)}\n")
            parsed = self.parse_args(self.words)
            _start_logging()
        except (flags.Error, OSError, argparse.ArgumentTypeError) as error:
            self.error(str(error).removeprefix("ERROR:: "))
        return parsed


def _start_logging() -> None:
    """As `absl.app` does, except that INFO stays off until a flag says where logs go."""
    given = flags.FLAGS
    logging.use_absl_handler()
    if given.log_dir and not given.logtostderr:
        (folder := path_flag(given.log_dir)).mkdir(parents=True, exist_ok=True)
        logging.get_absl_handler().use_absl_log_file("gimlet", str(folder))
    asked = given.alsologtostderr or given.logtostderr or given.log_dir
    if asked and given["verbosity"].using_default_value:
        logging.set_verbosity(logging.INFO)


def at_least(least: int) -> Callable[[str], int]:
    """A flag type for whole numbers."""

    def parse(text: str) -> int:
        if not text.strip().isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of {least} or more")
        return int(text)

    return parse


def path_flag(text: str) -> Path:
    try:
        return local_path(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _fail(message: object, status: int) -> int:
    # gin appends the chain of configurables that a message passed through.
    print("error:", str(message).partition("\n  In call to configurable")[0], file=sys.stderr)
    return status


def run(body: Callable[[], int | None]) -> int:
    """Runs a command's body, and turns the failures that we expect into an exit status."""
    if message := hidden_package():
        return _fail(message, 2)
    from agents.errors import ConfigError, RunError

    runtime.set_variables()
    gc.set_threshold(100_000)  # or a sixth of importing and tracing goes into looking for garbage
    try:
        return body() or 0
    except (ConfigError, RunError) as error:
        return _fail(error, 2 if isinstance(error, ConfigError) else 1)
    except SystemExit as stop:
        if stop.code in [128 + number for number in signals.STOPPING]:
            raise
        place = "".join(traceback.format_tb(stop.__traceback__, limit=-1)).rstrip()
        return _fail(
            f"This code exited with status {stop.code!r}, before the command had finished. The same"
            f" command goes on from any checkpoint.\n{place}",
            1,
        )
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        advice = (
            "The last checkpoint is still good: free some space, and run the same command again."
        )
        return _fail(f"The disk is full ({error.strerror}). {advice}", 1)
