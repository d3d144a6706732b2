"""One attempt at one cell, in a process apart. On a cluster, this is what a node runs."""

import contextlib
import math
import os
import re
import shlex
import signal
import socket
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from runners.experiments.cells import Cell
from runners.experiments.child import SAVE_SECONDS, edited
from runners.experiments.process import Process, Variables

MISTAKE = 2
"""The status of a failure that another attempt would only repeat."""
_ERROR_BYTES = 4000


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
    """Starts at once, in a new process or a `warm` one. Call `poll` until it gives a code.

    `keep` gets the process if the cell ends well, and the process is fit for another.
    """

    def __init__(
        self,
        job: Job,
        variables: Variables,
        warm: Process | None = None,
        keep: Callable[[Process], object] = Process.close,
    ) -> None:
        self._keep = keep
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
            self._process = self._start(job, variables, warm)
        except OSError as error:
            self._end(1, f"It could not be started: {error}")

    def poll(self, stop: bool = False) -> Status:
        """With `stop`, the cell saves and ends."""
        if self.status.code is not None:
            return self.status
        if stop and self._kill_at == math.inf:
            self._kill_at = time.monotonic() + SAVE_SECONDS
            self._process.stop()
        code = self._process.status()
        if code == 0 and self._kill_at == math.inf and self._process.is_alive:
            self._keep(self._process)
            self._end(0, "")
        elif code is not None or time.monotonic() > self._kill_at:
            killed = self._process.close()
            code = killed if code is None else code
            self._end(code, self._error(code) if code else "")
        return self.status

    def _start(self, job: Job, variables: Variables, warm: Process | None) -> Process:
        cell, recipe, cwd = job.cell, job.cell.recipe, job.working_folder
        folder, log = cwd / cell.path, cwd / cell.log
        arguments, own = recipe.arguments, [f"--seed={cell.seed}", f"--base_dir={folder}"]
        heading = f"# {time.strftime('%F %T')} on {self.status.host}"
        order: dict[str, object] = {
            "folder": str(folder),
            "log": str(log),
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
        process = warm or Process(cwd, variables, self._log)
        process.train(order | {"arguments": [*arguments, *own]})
        return process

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
