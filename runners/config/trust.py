"""Which code from a run folder may run: what this user has trained with, by its contents."""

import contextlib
import hashlib
import os
from pathlib import Path

import platformdirs

_trained_here: set[bytes] = set()


def _mark(source: bytes) -> Path:
    return platformdirs.user_state_path("gimlet") / "trained" / hashlib.sha256(source).hexdigest()


def remember(source: bytes) -> None:
    _trained_here.add(source)
    with contextlib.suppress(OSError):  # a home that cannot be written must not stop a run
        _mark(source).parent.mkdir(parents=True, exist_ok=True)
        _mark(source).touch()


def was_trained(source: bytes) -> bool:
    return source in _trained_here or os.path.exists(_mark(source))


def is_in_run_folder(path: Path) -> bool:
    path = path.absolute()
    folders = (each for each in (path, *path.parents) if os.path.exists(each / "run.json"))
    # Other tools write a run.json too.
    return any(os.path.exists(f / name) for f in folders for name in ("config.gin", "checkpoints"))
