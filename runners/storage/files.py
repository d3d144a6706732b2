"""Writes that survive a kill or a power cut."""

import os
from pathlib import Path

PARTIAL = ".partial"
"""The suffix of anything that is still being written."""


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_synced(path: Path, data: bytes | memoryview) -> None:
    with open(path, "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def write_atomically(path: Path, data: bytes) -> None:
    """Afterwards, or after a crash, `path` holds all of the old contents or all of the new."""
    partial = path.with_name(path.name + PARTIAL)
    try:
        write_synced(partial, data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    sync_folder(path.parent)


def ensure_contents(path: Path, data: bytes) -> None:
    """Writes `path` atomically, unless it holds `data` already."""
    if not path.is_file() or path.read_bytes() != data:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, data)
