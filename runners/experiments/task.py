"""What a Ray worker does: one attempt at one cell, in a fresh process."""

import contextlib
import hashlib
import json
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
from typing import BinaryIO, NamedTuple

from runners.experiments.board import Board
from runners.experiments.child import SAVE_SECONDS
from runners.storage.folder import is_locked

MISTAKE = 2
"""The status of a failure that another attempt would only repeat."""
_STOPPED = 128 + signal.SIGTERM
_POLL_SECONDS = 0.25
_ERROR_BYTES = 4000


@dataclass(frozen=True)
class Job:
    """All that travels to a node. Its paths are absolute.

    Attributes:
      arguments: the flags of `runners.train`, but for the seed and the folder.
      originals: the SHA-256 of each file that the flags lead to, when it was checked.
      copies: `config.gin` and the user's modules, for a node where those files are not the same.
      environment: variables to set, or with None to remove.
    """

    board: Board
    ticket: int
    folder: Path
    log: Path
    seed: int
    working_folder: Path
    arguments: list[str]
    originals: dict[str, str]
    copies: dict[str, bytes]
    environment: dict[str, str | None]


class Outcome(NamedTuple):
    status: int
    error: str = ""


def attempt(job: Job) -> Outcome:
    if not job.board.is_visible():
        return Outcome(
            MISTAKE,
            f"The node {socket.gethostname()} cannot see {job.board.path.parent}. Put --base_dir"
            " on storage that every node has at the same path.",
        )
    # The claim comes first. Then either the sweep waits for this task, or this task sees the stop.
    job.board.claim(job.ticket)
    deadline = time.monotonic() + SAVE_SECONDS + 10
    while is_locked(job.folder) and time.monotonic() < deadline and not job.board.is_stopped():
        time.sleep(_POLL_SECONDS)  # the child of a killed worker is still saving
    if job.board.is_stopped():
        return Outcome(_STOPPED)
    job.log.parent.mkdir(parents=True, exist_ok=True)
    with open(job.log, "a+b", buffering=0) as log, contextlib.ExitStack() as stack:
        arguments, paths, cwd = job.arguments, [], job.working_folder
        own = [f"--seed={job.seed}", f"--base_dir={job.folder}"]
        heading = f"# {time.strftime('%F %T')} on {socket.gethostname()}"
        if not _has_originals(job):
            # On the board, which the sweep removes even if this worker is killed.
            copy = stack.enter_context(tempfile.TemporaryDirectory(dir=job.board.path))
            for name, data in job.copies.items():
                Path(copy, name).parent.mkdir(parents=True, exist_ok=True)
                Path(copy, name).write_bytes(data)
            arguments, paths = [f"--gin_files={copy}/config.gin"], [copy]
            cwd = cwd if os.path.isdir(cwd) else Path(copy)
            heading += ", from copies of the files as they were checked"
        by_hand = shlex.join(["gimlet", "train", *job.arguments, *own])
        log.write(os.fsencode(f"{heading}\n$ {by_hand}\n"))
        start = log.tell()
        status = _train(job, [json.dumps(paths), *arguments, *own], cwd, log)
        return Outcome(status, _error(status, log, start) if status else "")


def _has_originals(job: Job) -> bool:
    """The originals are preferred, since a module may read other files that lie beside it."""
    try:
        return job.working_folder.is_dir() and all(
            hashlib.sha256(Path(path).read_bytes()).hexdigest() == digest
            for path, digest in job.originals.items()
        )
    except OSError:
        return False


def _train(job: Job, arguments: list[str], cwd: Path, log: BinaryIO) -> int:
    merged = {**os.environ, **job.environment}
    environment = {name: value for name, value in merged.items() if value is not None}
    lifeline, held = os.pipe()
    try:
        child = subprocess.Popen(
            [sys.executable, "-m", "runners.experiments.child", str(lifeline), *arguments],
            stdin=subprocess.DEVNULL, stdout=log, stderr=log, pass_fds=[lifeline], cwd=cwd,
            env=environment, start_new_session=True,
        )  # fmt: skip
        while child.poll() is None and not job.board.is_stopped():
            time.sleep(_POLL_SECONDS)
        child.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(SAVE_SECONDS)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)  # with whatever its environment started
        return child.wait()
    finally:
        os.close(lifeline)
        os.close(held)


def _error(status: int, log: BinaryIO, start: int) -> str:
    """Why an attempt failed, from what it printed since `start`."""
    if status < 0 or status > 128:
        number = -status if status < 0 else status - 128
        hint = " The machine may have run out of memory." * (number == signal.SIGKILL)
        return f"Its process was ended by signal {number}.{hint}"
    log.seek(max(start, log.seek(0, os.SEEK_END) - _ERROR_BYTES))
    output = log.read().decode(errors="replace").strip()
    messages = re.split(r"^error: ", output, flags=re.MULTILINE)
    if len(messages) > 1:
        return messages[-1]
    # What follows the last frame of a traceback.
    parts = re.split(r'^  File ".*\n(?:    .*\n)*', output, flags=re.MULTILINE)
    if len(parts) > 1:
        return parts[-1]
    return "\n".join([f"Its process ended with status {status}.", *output.splitlines()[-3:]])
