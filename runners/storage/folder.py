"""A run folder: whose it is, who may write to it, and its records. Needs no TensorFlow."""

import contextlib
import errno
import fcntl
import hashlib
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from agents.errors import ConfigError, RunError
from runners.config import trust
from runners.config.files import read_statements
from runners.config.syntax import Binding, Statement, parse, references, render
from runners.config.user_modules import SNAPSHOT_FOLDER
from runners.storage import migrate
from runners.storage.checkpoints import CheckpointStore
from runners.storage.curves import read_iterations
from runners.storage.files import PARTIAL, ensure_contents, write_atomically

FORMAT_VERSION = 3
NO_LOCK = "GIMLET_NO_LOCK"
EARLIER_MODULES = "earlier_modules"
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


def find_runs(folder: Path, seen: set[str], tell: Callable[[str], object]) -> Iterator[Path]:
    """Follows links, and enters no folder twice. `tell` hears of those that cannot be read."""

    def unreadable(error: OSError) -> None:
        tell(f"Skipped {error.filename}: {error.strerror}.")

    for here, below, files in os.walk(folder, onerror=unreadable, followlinks=True):
        if (real := os.path.realpath(here)) in seen:
            below.clear()
            continue
        seen.add(real)
        below.sort()
        if {"run.json", "iterations.csv", "episodes.csv"} & set(files):
            below[:] = [name for name in below if name not in ("checkpoints", SNAPSHOT_FOLDER)]
            yield Path(here)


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

    def config_text(self) -> str:
        """`config.gin` as it was written. The file itself is the user's, to read or to edit."""
        if lines := self.require_record().get("config"):
            return "\n".join(lines) + "\n"
        return self.config_path.read_text(encoding="utf-8")

    def config_was_edited(self) -> bool:
        if "config" not in self.require_record() or not self.config_path.exists():
            return False
        return self.config_path.read_bytes().split() != self.config_text().encode().split()

    def statements(self) -> list[Statement]:
        if "config" not in self.require_record():
            return read_statements(self.config_path)
        return parse(self.config_text(), lambda line: f"{self.config_path}:{line}")

    def settings(self) -> dict[str, str]:
        """Gin text by key, but for the settings that the run's format implies."""
        bindings = (each for each in self.statements() if isinstance(each, Binding))
        return migrate.settings(self.require_record(), {b.key: render(b.value) for b in bindings})

    def values(self) -> dict[str, Any]:
        """Python values by key. A reference stays gin text."""
        bindings = (each for each in self.statements() if isinstance(each, Binding))
        return {b.key: render(b.value) if references(b.value) else b.value for b in bindings}

    def warnings(self) -> list[str]:
        """All that were given while the run trained, each once."""
        return list(self.require_record().get("warnings", []))

    def progress(self) -> dict[str, Any]:
        """That of the newest sound checkpoint, or nothing."""
        try:
            return dict(self.checkpoints.read(["progress"], lambda _: None)["progress"])
        except RunError:
            return {}

    def iterations_done(self) -> int:
        """By the log, if the checkpoints have been removed."""
        if self.checkpoints.numbered():
            return int(self.progress().get("iteration", 0))
        try:
            return len(read_iterations(self.path)["iteration"])
        except RunError:
            return 0

    def is_finished(self) -> bool:
        """Whether the run has done all the iterations that its settings ask for."""
        done = self.iterations_done()
        return done > 0 and done >= int(self.settings()["Runner.num_iterations"])

    def was_stopped(self) -> bool:
        """Whether one of `Runner.callbacks` has ended the run where it stands."""
        return (self.record() or {}).get("stopped_after") == self.iterations_done()

    def write_record(self, record: dict[str, Any]) -> None:
        text = json.dumps({"format_version": FORMAT_VERSION} | record, indent=2) + "\n"
        write_atomically(self.path / "run.json", text.encode())

    def keep_warning(self, message: str) -> None:
        record = self.require_record()
        if message not in (kept := record.get("warnings", [])):
            self.write_record(record | {"warnings": [*kept, message]})

    def write_config(self, text: str) -> None:
        ensure_contents(self.config_path, text.encode())

    def write_modules(self, sources: dict[str, bytes]) -> None:
        """Makes `modules/` hold these. What it held under their names moves aside."""
        for name, source in sources.items():
            path = self.modules_path / name
            if path.exists() and (earlier := path.read_bytes()) != source:
                version = hashlib.sha256(earlier).hexdigest()[:12]
                ensure_contents(self.path / EARLIER_MODULES / version / name, earlier)
            ensure_contents(path, source)
            trust.remember(source)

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
