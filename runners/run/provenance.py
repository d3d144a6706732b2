"""What `run.json` records, and whether a stored run may go on under today's command."""

import datetime
import functools
import hashlib
import importlib.metadata
import platform
import subprocess
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from agents.errors import ConfigError
from runners import __version__
from runners.config import registry
from runners.config.changes import Change
from runners.run.experiment import Experiment
from runners.run.identity import DATASET, Identity, stored_identity
from runners.storage.folder import RunFolder
from runners.system import devices, machine
from runners.system.paths import PACKAGES, ROOT

_LIBRARIES = ("tensorflow", "keras", "numpy", "gymnasium", "ale_py", "cv2", "gin", "zstandard")
_KINDS = {"modules": "code", "versions": "code", "data": "data"}


def _now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")


def _git_commit(folder: Path) -> str | None:
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=5)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return result.stdout.strip() or None


def _gimlet_commit() -> str | None:
    return _git_commit(ROOT) if (ROOT / ".git").exists() else None


@functools.cache
def gimlet_source() -> str:
    """A hash of Gimlet's own source, since an idea may be an edit in a clone."""
    files = sorted(file for package in PACKAGES for file in (ROOT / package).rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


def changed_source(record: dict[str, Any]) -> list[Change]:
    old = record.get("versions", {}).get("gimlet_source", gimlet_source())
    return (
        [] if old == gimlet_source() else [Change("versions.gimlet_source", old, gimlet_source())]
    )


def edits_in_clone(record: dict[str, Any]) -> list[Change]:
    """Other source on the same commit is the user's code. On another, it is an upgrade."""
    if not (changes := changed_source(record)) or not record.get("gimlet_commit"):
        return []
    commits = {
        str(each).removesuffix("-dirty") for each in (record["gimlet_commit"], _gimlet_commit())
    }
    return changes if len(commits) == 1 else []


def _circumstances(experiment: Experiment) -> dict[str, Any]:
    """What, besides its identity, a run's exact numbers depend on."""
    versions = {"gimlet": __version__, "gimlet_source": gimlet_source()}
    versions["python"] = platform.python_version()
    for name in _LIBRARIES:
        module = importlib.import_module(name)
        versions[name] = getattr(module, "__version__", None) or importlib.metadata.version(
            "gin-config"
        )
    hardware = {"processor": machine.processor(), "device": devices.device()}
    return {"versions": versions, "hardware": hardware}


def _definition(experiment: Experiment, identity: Identity) -> dict[str, Any]:
    config = experiment.config_text.removesuffix("\n").split("\n")
    return {"modules": identity.code, "data": identity.data, "config": config}


def new_record(
    experiment: Experiment, identity: Identity, command: Sequence[str]
) -> dict[str, Any]:
    record = {
        "id": uuid.uuid4().hex,
        "created": _now(),
        "command": list(command),
        "game": experiment.task.name,
        "agent": type(experiment.agent).__name__,
        "seed": experiment.runner.seed,
        "threads": experiment.threads,
        "init_from": None,
        "git_commit": _git_commit(Path.cwd()),
        "gimlet_commit": _gimlet_commit(),
        **_circumstances(experiment),
        "changes": [],
        "warnings": [],
        **_definition(experiment, identity),
    }
    record["hardware"] |= {"cores": machine.cores(), "memory_bytes": machine.memory_limit()}
    return record


def _is_safe(change: Change, experiment: Experiment) -> bool:
    if change.key.startswith(("modules.", "data.")):
        return change.key != f"data.{DATASET}"  # the replay holds the old episodes
    return change.is_safe(experiment.audit.in_effect, type(experiment.agent))


def check_changes(
    experiment: Experiment, identity: Identity, folder: RunFolder, accepted: bool
) -> list[Change]:
    """Refuses a run that is not the stored one, but for changes that may be and are accepted."""
    changes = identity.changes_since(stored_identity(folder))
    unsafe = [change.key for change in changes if not _is_safe(change, experiment)]
    changes += edits_in_clone(folder.require_record())
    if not changes or (accepted and not unsafe):
        return changes
    kinds = (_KINDS.get(change.key.partition(".")[0], "settings") for change in changes)
    listed = "".join(f"\n  {change}" for change in changes)
    advice = "Choose another --base_dir, or add --accept_changes to go on with these changes."
    if unsafe:
        advice = (
            f"{', '.join(unsafe)} cannot change within a run. Choose another --base_dir;"
            " --init_from starts it from this run's weights."
        )
        if any(registry.is_users_name(key.rpartition("/")[2].rpartition(".")[0]) for key in unsafe):
            advice += (
                " If no saved state depends on a parameter of your own, annotate it, as in"
                " size: Annotated[float, 'changeable']."
            )
    elif any(change.key.startswith("modules.") for change in changes):
        advice += f" The code that it was trained with is in {folder.modules_path}."
    what = " and ".join(dict.fromkeys(kinds))
    raise ConfigError(f"{folder.path} holds a run with other {what}:{listed}\n{advice}")


def changed_circumstances(experiment: Experiment, record: dict[str, Any]) -> list[Change]:
    """The libraries and hardware that are not what `record` says."""
    return [
        Change(f"{group}.{name}", record[group].get(name), value)
        for group, values in _circumstances(experiment).items()
        for name, value in values.items()
        if record.get(group, {}).get(name, value) != value
    ]


def updated_record(
    experiment: Experiment,
    identity: Identity,
    record: dict[str, Any],
    changes: Sequence[Change],
    step: int,
) -> dict[str, Any]:
    """`record` with today's circumstances, and the changes that led to them."""
    time = _now()
    entries = [
        {"time": time, "step": step, "key": c.key, "old": c.old, "new": c.new} for c in changes
    ]
    groups = {name: record.get(name, {}) | now for name, now in _circumstances(experiment).items()}
    history = [*record.get("changes", []), *entries]
    definition = _definition(experiment, identity)
    definition["data"] = record.get("data", {}) | identity.data  # the dataset may have gone
    return record | groups | definition | {"threads": experiment.threads, "changes": history}
