"""Atomic, checksummed and incremental checkpoints of trees of JSON values, arrays and segments."""

import hashlib
import io
import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from agents.errors import RunError
from replay import Segment
from replay.segments import Arrays
from runners.storage.files import PARTIAL, sync_folder, write_synced

MANIFEST = "manifest.json"
SEGMENTS = "segments"


class Damaged(Exception):
    """A checkpoint fails its checksums."""


def _transform(tree: Any, function: Callable[[Any], Any]) -> Any:
    """Rebuilds a tree, with `function` applied to each node from the leaves up."""
    if isinstance(tree, dict):
        tree = {key: _transform(item, function) for key, item in tree.items()}
    elif isinstance(tree, list):
        tree = [_transform(item, function) for item in tree]
    return function(tree)


def _digest(body: Any) -> str:
    return hashlib.sha256(json.dumps(body, separators=(",", ":")).encode()).hexdigest()


def _write_arrays(path: Path, arrays: Arrays) -> str:
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)  # type: ignore[arg-type]
    write_synced(path, buffer.getbuffer())
    return hashlib.sha256(buffer.getbuffer()).hexdigest()


def _read_arrays(path: Path) -> Arrays:
    with np.load(path, allow_pickle=False) as file:
        return dict(file)


class Checkpoint:
    """One checkpoint on disk. Its parts are read, and checked, separately."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            manifest = json.loads((folder / MANIFEST).read_bytes())
            sound = manifest["sha256"] == _digest(manifest["parts"])
        except (OSError, ValueError, KeyError, TypeError):
            sound = False
        if not sound:
            raise Damaged(f"{folder.name}/{MANIFEST} is missing or damaged")
        self.parts: dict[str, Any] = manifest["parts"]

    @property
    def segments(self) -> dict[str, dict[str, str]]:
        """For each segment's key, its file and checksum."""
        return {
            key: entry for part in self.parts.values() for key, entry in part["segments"].items()
        }

    def read(self, name: str) -> Any:
        """Checks all files of a part, and returns its tree. Segments load when they are called."""
        part = self.parts[name]
        arrays = _read_arrays(self._checked(self.folder, part["arrays"])) if part["arrays"] else {}
        shared = self.folder.parent / SEGMENTS
        paths = {key: self._checked(shared, entry) for key, entry in part["segments"].items()}

        def load(node: Any) -> Any:
            if isinstance(node, dict) and "$array" in node:
                return arrays[node["$array"]]
            if isinstance(node, dict) and "$segment" in node:
                return Segment(node["$segment"], lambda: _read_arrays(paths[node["$segment"]]))
            return node

        return _transform(part["tree"], load)

    @staticmethod
    def _checked(folder: Path, entry: dict[str, str]) -> Path:
        path = folder / Path(entry["file"]).name
        try:
            with open(path, "rb") as file:
                sound = hashlib.file_digest(file, "sha256").hexdigest() == entry["sha256"]
        except OSError:
            sound = False
        if not sound:
            raise Damaged(f"{folder.name}/{path.name} is missing or damaged")
        return path


class CheckpointStore:
    """The `checkpoints/` folder. It keeps the newest checkpoint and the one before."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._previous: Checkpoint | None = None

    def numbered(self) -> list[Path]:
        """The checkpoints' folders, newest first."""
        found = [path for path in self.folder.glob("*") if path.name.isdecimal()]
        return sorted(found, key=lambda path: int(path.name), reverse=True)

    def read(self, names: Sequence[str] | None, warn: Callable[[str], None]) -> dict[str, Any]:
        """The named parts, or all, of the newest sound checkpoint. Changes nothing on disk."""
        problems = []
        for folder in self._newest_first():
            try:
                checkpoint = Checkpoint(folder)
                trees = {n: checkpoint.read(n) for n in checkpoint.parts if not names or n in names}
            except (Damaged, FileNotFoundError) as error:
                if folder.exists():  # otherwise a running process has just retired it
                    problems.append(str(error))
                continue
            if problems:
                warn(f"In {self.folder}, {problems[0]}. Falling back to checkpoint {folder.name}.")
            self._previous = checkpoint
            return trees
        raise RunError(
            f"{self.folder} holds no sound checkpoint ({'; '.join(problems) or 'it is empty'})."
            " Restore it from a backup, or start over in another --base_dir."
        )

    def write(self, trees: dict[str, Any]) -> None:
        """Writes a checkpoint with the given parts. If this fails, the older ones are untouched."""
        existing = self.numbered()
        name = f"{int(existing[0].name) + 1 if existing else 0:08d}"
        partial = self.folder / (name + PARTIAL)
        (self.folder / SEGMENTS).mkdir(parents=True, exist_ok=True)
        shutil.rmtree(partial, ignore_errors=True)
        try:
            partial.mkdir()
            parts = {part: self._write_part(partial, part, tree) for part, tree in trees.items()}
            manifest = {"sha256": _digest(parts), "parts": parts}
            write_synced(partial / MANIFEST, json.dumps(manifest, separators=(",", ":")).encode())
            sync_folder(self.folder / SEGMENTS)
            sync_folder(partial)
        except OSError:
            shutil.rmtree(partial, ignore_errors=True)
            for path in (self.folder / SEGMENTS).glob(f"{name}-*"):
                path.unlink()
            raise
        partial.rename(self.folder / name)  # the moment at which the checkpoint exists
        sync_folder(self.folder)
        newest = Checkpoint(self.folder / name)
        self._keep_only([newest, *filter(None, [self._previous])])
        self._previous = newest

    def _newest_first(self) -> Iterator[Path]:
        """Also yields checkpoints that a running process adds meanwhile."""
        tried: set[Path] = set()
        while untried := [folder for folder in self.numbered() if folder not in tried]:
            tried.add(untried[0])
            yield untried[0]

    def _write_part(self, partial: Path, name: str, tree: Any) -> dict[str, Any]:
        written = self._previous.segments if self._previous else {}
        shared = self.folder / SEGMENTS
        arrays: Arrays = {}
        segments: dict[str, dict[str, str]] = {}

        def store(node: Any) -> Any:
            if isinstance(node, np.ndarray):
                arrays[str(len(arrays))] = node
                return {"$array": str(len(arrays) - 1)}
            if not isinstance(node, Segment):
                return node
            entry = written.get(node.key)
            if entry is None or not (shared / entry["file"]).exists():
                file = f"{partial.stem}-{name}-{len(segments)}.npz"
                entry = {"file": file, "sha256": _write_arrays(shared / file, node.arrays())}
            segments[node.key] = entry
            return {"$segment": node.key}

        part = {"tree": _transform(tree, store), "segments": segments, "arrays": None}
        if arrays:
            file = f"{name}.npz"
            part["arrays"] = {"file": file, "sha256": _write_arrays(partial / file, arrays)}
        return part

    def _keep_only(self, kept: Sequence[Checkpoint]) -> None:
        folders = {checkpoint.folder for checkpoint in kept}
        for folder in {*self.numbered(), *self.folder.glob(f"*{PARTIAL}")} - folders:
            shutil.rmtree(folder, ignore_errors=True)
        files = {entry["file"] for checkpoint in kept for entry in checkpoint.segments.values()}
        for path in (self.folder / SEGMENTS).glob("[0-9]*.npz"):
            if path.name not in files:
                path.unlink()
