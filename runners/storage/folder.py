"""A run folder: whose it is, who may write to it, and its records. Needs no TensorFlow."""

import contextlib
import errno
import fcntl
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from agents.errors import ConfigError
from runners.config.changes import read_settings
from runners.config.releases import implied_by
from runners.config.user_modules import SNAPSHOT_FOLDER
from runners.storage.checkpoints import CheckpointStore
from runners.storage.files import PARTIAL, write_atomically

FORMAT_VERSION = 2
NO_LOCK = "GIMLET_NO_LOCK"
_LOCK = ".lock"
_HARMLESS = (_LOCK, f"run.json{PARTIAL}", ".DS_Store", "lost+found")


def is_locked(folder: Path) -> bool:
    """Whether a process is training in `folder`, asked without taking its lock."""
    try:
        with open(folder / _LOCK, "r+b") as file:
            os.lockf(file.fileno(), os.F_TEST, 0)
    except OSError as error:
        return error.errno in (errno.EACCES, errno.EAGAIN) and error.filename is None
    return False


def divergence_note(folder: Path) -> Path:
    """The file in which `compare` and `tune` keep the error of a run that diverged."""
    return folder.with_suffix(".diverged")


def busy(folder: Path) -> ConfigError:
    return ConfigError(
        f"Another process is training in {folder}. Wait for it or stop it, or choose another"
        " --base_dir."
    )


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config_path = path / "config.gin"
        self.modules_path = path / SNAPSHOT_FOLDER
        self.checkpoints = CheckpointStore(path / "checkpoints")

    def record(self) -> dict[str, Any] | None:
        """The contents of `run.json`, or None if the folder is free for a new run."""
        file = self.path / "run.json"
        try:
            names = sorted(set(os.listdir(self.path)) - set(_HARMLESS))
        except FileNotFoundError:
            return None
        except OSError as error:
            raise self._unusable(error) from None
        if not names:
            return None
        if file.name not in names:
            raise ConfigError(
                f"{self.path} is not a run folder, and holds other files, such as {names[0]}."
                " Choose another --base_dir."
            )
        try:
            record: dict[str, Any] = json.loads(file.read_bytes())
            newer = record["format_version"] > FORMAT_VERSION
        except (OSError, ValueError, KeyError, TypeError):
            raise ConfigError(
                f"{file} is damaged, or is not Gimlet's. Restore it, or choose another --base_dir."
            ) from None
        if newer:
            raise ConfigError(
                f"{self.path} has format version {record['format_version']}, and this Gimlet reads"
                f" up to {FORMAT_VERSION}. Upgrade Gimlet to open it."
            )
        return record

    def require_record(self) -> dict[str, Any]:
        """`record`, for a reader that needs a run to be there."""
        if not (self.path / "run.json").is_file():
            inside = next(self.path.glob("**/run.json"), None) if self.path.is_dir() else None
            advice = (
                f"Did you mean {inside.parent}?" if inside else "Name a folder with a run.json."
            )
            raise ConfigError(f"There is no run in {self.path}. {advice}")
        return self.record() or {}

    def settings(self) -> dict[str, str]:
        """Those of `config.gin`, but for the ones that the run's format implies."""
        implied = implied_by(self.record())
        return {k: text for k, text in read_settings(self.config_path).items() if k not in implied}

    def write_record(self, record: dict[str, Any]) -> None:
        text = json.dumps({"format_version": FORMAT_VERSION} | record, indent=2) + "\n"
        write_atomically(self.path / "run.json", text.encode())

    def write_config(self, text: str) -> None:
        write_atomically(self.config_path, text.encode())

    def write_modules(self, sources: dict[str, bytes]) -> None:
        for name, source in sources.items():
            (self.modules_path / name).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(self.modules_path / name, source)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Creates the folder, and keeps other processes out. The lock dies with its process."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(self.path / _LOCK, os.O_RDWR | os.O_CREAT, 0o666)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise self._unusable(error) from None
        try:
            if os.environ.get(NO_LOCK) != "1":
                # A POSIX lock works on NFS, and forked workers do not inherit it.
                fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            os.close(descriptor)
            if error.errno in (errno.EACCES, errno.EAGAIN):
                raise busy(self.path) from None
            raise ConfigError(
                f"The file system of {self.path} has no locks ({error.strerror}). Choose another"
                f" --base_dir, or set {NO_LOCK}=1 and make sure that only one process trains there."
            ) from None
        try:
            yield
        finally:
            os.close(descriptor)

    def _unusable(self, error: OSError) -> ConfigError:
        return ConfigError(
            f"{self.path} cannot be a run folder: {error.strerror}. Choose another --base_dir."
        )
