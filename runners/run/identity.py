"""What makes a run this run and no other: its settings, the user's code, and its data."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from agents.errors import ConfigError
from runners.config.changes import FREE, Change, differences
from runners.storage import migrate
from runners.storage.folder import RunFolder
from runners.system.paths import user_path

if TYPE_CHECKING:
    from runners.run.experiment import Experiment

DATASET = "Runner.dataset"
"""The dataset's name in `Identity.data`."""


@dataclass(frozen=True)
class Identity:
    """Plain data, which needs no TensorFlow to read.

    Attributes:
      settings: every value in effect, as gin text by key.
      code: the SHA-256 of each of the user's modules, by its path as a module.
      data: the SHA-256 of the dataset, and of each of `Runner.data_files`.
      defaults: the keys of `settings` that nobody bound.
      complete: False for a stored run that recorded no data, and only some of its code.
    """

    settings: dict[str, str]
    code: dict[str, str]
    data: dict[str, str]
    defaults: frozenset[str] = frozenset()
    complete: bool = True

    def changes_since(self, stored: "Identity") -> list[Change]:
        """Empty if `stored` is this run, at whatever length and with however many workers."""
        settings = differences(stored.settings, self.settings, set(self.defaults))
        changes = [change for change in settings if change.key not in FREE]
        if not stored.complete:
            changes = [c for c in changes if not migrate.became_a_share(c.key, c.old, c.new)]
        code = {*stored.code, *self.code} if stored.complete else {*stored.code} & {*self.code}
        for name in sorted(code):
            changes.append(_change(f"modules.{name}", stored.code.get(name), self.code.get(name)))
        # A name that only one has shows among the settings, or is a dataset that has gone.
        for name in sorted({*stored.data} & {*self.data}):
            changes.append(_change(f"data.{name}", stored.data[name], self.data[name]))
        return [change for change in changes if change.old != change.new]


def identify(experiment: "Experiment") -> Identity:
    """The identity of a run that has been built. This reads all of its data."""
    from runners.storage import datasets

    data = {}
    for name in experiment.runner.data_files:
        try:
            data[name] = _digest(user_path(name))
        except OSError as error:
            problem = f"Runner.data_files names {name!r}, which cannot be read: {error.strerror}."
            advice = "Give its path from the working folder."
            raise experiment.config.locate(ConfigError(f"{problem} {advice}")) from None
    # A resume needs no dataset, since the replay holds it.
    if (dataset := experiment.runner.dataset) and (folder := datasets.folder_of(dataset)).exists():
        data[DATASET] = _digest(folder)
    code = experiment.config.code.digests()
    return Identity(experiment.settings, code, data, frozenset(experiment.defaults))


def stored_identity(folder: RunFolder) -> Identity:
    record = folder.require_record()
    code, data = record.get("modules", {}), record.get("data", {})
    return Identity(folder.settings(), code, data, complete="data" in record)


def _change(key: str, old: str | None, new: str | None) -> Change:
    return Change(key, old and old[:12], new and new[:12])


def _digest(path: Path) -> str:
    """Of a file, or of the names and contents of all that a folder holds but for hidden files."""
    if not path.is_dir():
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    inside = [(each.name, _digest(each)) for each in sorted(path.glob("[!.]*"))]
    return hashlib.sha256(ascii(inside).encode()).hexdigest()
