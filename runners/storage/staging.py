"""Writes a command's output out of sight, so that it appears whole or not at all."""

import contextlib
import fcntl
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from agents.errors import ConfigError
from runners.storage.files import PARTIAL, sync_folder
from runners.system import signals


@contextlib.contextmanager
def staged(out: Path, setting: str) -> Iterator[Path]:
    """Yields where to write a file or a folder, which then takes the place of `out`.

    The caller sees to it that `out` may be replaced. `setting` names it in a message.
    """
    out = out.resolve()
    scratch = out.with_name(f".{out.name}{PARTIAL}")
    with _locked(scratch, setting):
        for left_by_a_kill in scratch.iterdir():
            shutil.rmtree(left_by_a_kill)
        try:
            new = scratch / "new" / out.name
            new.parent.mkdir()
            yield new
            for path in new.parent.rglob("*"):
                sync_folder(path)
            with signals.deferred():
                if out.is_dir():
                    out.rename(scratch / "old")
                new.replace(out)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


@contextlib.contextmanager
def _locked(folder: Path, setting: str) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise ConfigError(f"{setting} cannot be written: {error.strerror}.") from None
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ConfigError(f"Another command is writing {setting}. Wait for it.") from None
        except OSError:
            pass  # the file system has no locks
        yield
    finally:
        os.close(descriptor)
