"""The launcher's end of a process that trains one cell after another."""

import contextlib
import multiprocessing
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import IO, Any

Variables = dict[str, str | None]
"""Changes to the environment. None removes a variable."""


class Process:
    """Runs `child.py`, which saves and ends when this end of its pipe closes."""

    def __init__(self, working_folder: Path, variables: Variables, log: IO[bytes]) -> None:
        merged = {**os.environ, **variables}
        self._pipe, theirs = multiprocessing.Pipe()
        with theirs:
            self._popen = subprocess.Popen(
                [sys.executable, "-m", "runners.experiments.child"],
                stdin=theirs.fileno(),
                stdout=log,
                stderr=log,
                cwd=working_folder,
                env={name: value for name, value in merged.items() if value is not None},
                start_new_session=True,
            )

    @property
    def is_alive(self) -> bool:
        return self._popen.poll() is None

    def train(self, order: dict[str, Any]) -> None:
        self._pipe.send(order)

    def status(self) -> int | None:
        """The cell's exit status, once it has one."""
        with contextlib.suppress(EOFError, OSError):
            if self._pipe.poll():
                return int(self._pipe.recv())
        return self._popen.poll()

    def stop(self) -> None:
        self._popen.terminate()

    def close(self) -> int:
        """Kills it, with whatever its games have started. Returns its exit status."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._popen.pid, signal.SIGKILL)
        self._pipe.close()
        return self._popen.wait()
