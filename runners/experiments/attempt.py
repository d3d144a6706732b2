"""One attempt at one cell, in a fresh process. On a cluster, this is what a node runs."""

import contextlib
import json
import math
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from runners.experiments.cells import Cell
from runners.experiments.child import SAVE_SECONDS, edited

MISTAKE = 2
"""The status of a failure that another attempt would only repeat."""
_ERROR_BYTES = 4000

Variables = dict[str, str | None]
"""Changes to the environment. None removes a variable."""


@dataclass(frozen=True)
class Job:
    """All that travels to a node. `witness` is a file in `--base_dir`, which the node must see."""

    cell: Cell
    working_folder: Path
    witness: Path


class Status(NamedTuple):
    """`host` is empty until the attempt has started, and `code` is None until it has ended."""

    host: str = ""
    code: int | None = None
    error: str = ""


class Attempt:
    """Starts at once. Call `poll` until it gives a code."""

    def __init__(self, job: Job, variables: Variables) -> None:
        self.status = Status(socket.gethostname())
        self._kill_at = math.inf
        self._files = contextlib.ExitStack()
        if not job.witness.exists():
            self._end(
                MISTAKE,
                f"The node {self.status.host} cannot see {job.witness.parent}. Put --base_dir on"
                " storage that every node has at the same path.",
            )
            return
        try:
            self._process = self._start(job, variables)
        except OSError as error:
            self._end(1, f"It could not be started: {error}")

    def poll(self, stop: bool = False) -> Status:
        """With `stop`, the cell saves and ends."""
        if self.status.code is not None:
            return self.status
        if stop and self._kill_at == math.inf:
            self._kill_at = time.monotonic() + SAVE_SECONDS
            self._process.terminate()
        if self._process.poll() is not None or time.monotonic() > self._kill_at:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)  # with whatever its game started
            code = self._process.wait()
            self._end(code, self._error(code) if code else "")
        return self.status

    def _start(self, job: Job, variables: Variables) -> subprocess.Popen[bytes]:
        cell, recipe, cwd = job.cell, job.cell.recipe, job.working_folder
        folder, log = cwd / cell.path, cwd / cell.log
        arguments, own = recipe.arguments, [f"--seed={cell.seed}", f"--base_dir={folder}"]
        heading = f"# {time.strftime('%F %T')} on {self.status.host}"
        order: dict[str, object] = {
            "folder": str(folder),
            "pause": cell.pause,
            "first_paths": [],
            "originals": recipe.originals,
            "data": recipe.identity.data,
            "gimlet": recipe.gimlet_source,
        }
        # The originals are preferred, since a module may read other files that lie beside it.
        if edited(recipe.originals) or not cwd.is_dir():
            copy = Path(self._files.enter_context(tempfile.TemporaryDirectory(prefix="gimlet-")))
            for name, data in {"config.gin": recipe.config_text.encode(), **recipe.modules}.items():
                (copy / name).parent.mkdir(parents=True, exist_ok=True)
                (copy / name).write_bytes(data)
            arguments = [f"--gin_files={copy / 'config.gin'}"]
            order |= {"first_paths": [str(copy)], "originals": {}}
            cwd = cwd if cwd.is_dir() else copy
            heading += ", from copies of the files as they were checked"
        log.parent.mkdir(parents=True, exist_ok=True)
        self._log = self._files.enter_context(log.open("a+b", buffering=0))
        by_hand = shlex.join(["gimlet", "train", *recipe.arguments, *own])
        self._log.write(os.fsencode(f"{heading}\n$ {by_hand}\n"))
        self._log_start = self._log.tell()
        child = [sys.executable, "-m", "runners.experiments.child", json.dumps(order)]
        merged = {**os.environ, **variables}
        process = subprocess.Popen(
            [*child, *arguments, *own],
            stdin=subprocess.PIPE,  # the child's lifeline
            stdout=self._log,
            stderr=self._log,
            cwd=cwd,
            env={name: value for name, value in merged.items() if value is not None},
            start_new_session=True,
        )
        return self._files.enter_context(process)

    def _end(self, code: int, error: str) -> None:
        self.status = Status(self.status.host, code, error)
        self._files.close()

    def _error(self, code: int) -> str:
        """Why it failed, from what it printed."""
        if code < 0 or code > 128:
            number = -code if code < 0 else code - 128
            hint = " The machine may have run out of memory." if number == signal.SIGKILL else ""
            return f"Its process was ended by signal {number}.{hint}"
        self._log.seek(max(self._log_start, self._log.seek(0, os.SEEK_END) - _ERROR_BYTES))
        output = self._log.read().decode(errors="replace").strip()
        # A message of ours, or else what follows the last frame of a traceback.
        for start in (r"^error: ", r'^  File ".*\n(?:    .*\n)*'):
            *before, message = re.split(start, output, flags=re.MULTILINE)
            if before:
                return message
        return "\n".join([f"Its process ended with status {code}.", *output.splitlines()[-3:]])
