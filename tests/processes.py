"""Starts Gimlet's commands as real processes, without paying for TensorFlow's import each time.

Each is forked from a server that has imported TensorFlow but never started its runtime.
"""

import importlib
import multiprocessing
import os
import signal
import sys
import tempfile
import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from runners.storage.checkpoints import CheckpointStore
from runners.system import runtime

ROOT = Path(__file__).resolve().parent.parent

runtime.set_variables()
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        "tensorflow",
        "matplotlib.figure",
        "runners.run.lifecycle",
        "runners.storage.state",
        "agents.factory",
        "tests.processes",
    ]
)


class Result(NamedTuple):
    status: int
    stdout: str
    stderr: str


def _main(command: str, argv: list[str], logs: str, cwd: str, env: Mapping[str, str]) -> None:
    os.setsid()
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may run under nohup
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        os.dup2(os.open(Path(logs, name), os.O_WRONLY | os.O_APPEND), descriptor)
    os.environ.update(env)
    os.chdir(cwd)
    try:
        status = importlib.import_module(f"runners.{command}").main(argv)
    except Exception:
        traceback.print_exc()
        status = 1
    sys.exit(status)


class Command:
    """`python -m runners.<command> <argv>`, running in a process group of its own."""

    def __init__(
        self,
        command: str,
        argv: Sequence[object],
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self._logs = tempfile.TemporaryDirectory()
        for name in ("stdout", "stderr"):
            Path(self._logs.name, name).touch()
        arguments = (command, list(map(str, argv)), self._logs.name, str(cwd or ROOT), env or {})
        self.process = _CONTEXT.Process(target=_main, args=arguments)
        self.process.start()

    def output(self, name: str = "stdout") -> str:
        return Path(self._logs.name, name).read_text()

    def signal(self, number: int) -> None:
        """Signals the whole group, as Ctrl-C and batch systems do."""
        if self.process.is_alive() and self.process.pid:
            os.killpg(self.process.pid, number)

    def wait(self, timeout: float | None = None) -> Result:
        self.process.join(timeout)
        if self.process.exitcode is None:
            self.process.kill()
            raise TimeoutError(f"Still running after {timeout} s:\n{self.output('stderr')}")
        result = Result(self.process.exitcode, self.output(), self.output("stderr"))
        self._logs.cleanup()
        return result

    def succeed(self) -> str:
        """Waits, and returns the standard output of a command that must not fail."""
        result = self.wait()
        if result.status:
            raise RuntimeError(f"Exit status {result.status}:\n{result.stderr}")
        return result.stdout


def train_flags(files: Sequence[object], folder: Path, *bindings: str) -> list[str]:
    flags = [f"--gin_files={file}" for file in files]
    return [*flags, f"--base_dir={folder}", *(f"--gin_bindings={each}" for each in bindings)]


def outcome(folder: Path) -> tuple[object, ...]:
    """All that must be equal: the episodes, the final weights and TensorBoard's points."""
    weights = CheckpointStore(folder / "checkpoints").read(["policy"], print)["policy"]
    events = EventAccumulator(str(folder), {"scalars": 0}, purge_orphaned_data=False).Reload()
    tags = sorted(set(events.Tags()["scalars"]) - {"Train/AverageStepsPerSecond"})
    points = {tag: [(e.step, e.value) for e in events.Scalars(tag)] for tag in tags}
    return (folder / "episodes.csv").read_bytes(), [w.tobytes() for w in weights], points
