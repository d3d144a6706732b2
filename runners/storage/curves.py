"""Reads a run's logs. Needs no TensorFlow.

They come from the newest checkpoint, since a user may have edited the files. Only a folder with
no sound checkpoint is read from its files.
"""

import collections
import contextlib
import csv
import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError
from tensorboard.compat.proto import event_pb2

from agents.errors import RunError
from replay.segments import Segment
from runners.storage.checkpoints import CheckpointStore

EVENTS = "events.out.tfevents.*.gimlet"
EPISODE_COLUMNS = {"phase": str, "iteration": int, "step": int, "return": float, "length": int}
ITERATION_COLUMNS = {
    "iteration": int,
    "step": int,
    "train_episodes": int,
    "train_return": float,
    "eval_episodes": int,
    "eval_return": float,
    "steps_per_second": float,
    "seconds": float,
}

Table = dict[str, np.ndarray]
"""Columns by name, as `pandas.DataFrame` takes them. An empty cell is NaN."""


def joined(segments: Sequence[Segment]) -> bytes:
    """A log, from the form that it has in a checkpoint."""
    return b"".join(segment.arrays()["bytes"].tobytes() for segment in segments)


def _saved(folder: Path, log: str) -> bytes | None:
    store = CheckpointStore(folder / "checkpoints")
    while True:
        try:
            return joined(store.read(["logs"], lambda _: None)["logs"][log])
        except FileNotFoundError:
            continue  # a running process has just saved again
        except RunError:
            return None


def _read(path: Path, columns: dict[str, type]) -> Table:
    try:
        text = (_saved(path.parent, path.stem) or path.read_bytes()).decode("utf-8-sig")
        lines = text[: text.rfind("\n") + 1].splitlines()  # a running process may be in mid-line
        header, *rows = (row for row in csv.reader(lines) if row)
        positions = {name: header.index(name) for name in columns}
        return {
            name: np.array([kind(row[positions[name]] or "nan") for row in rows], kind)
            for name, kind in columns.items()
        }
    except (OSError, ValueError, IndexError, OverflowError, csv.Error) as error:
        raise RunError(
            f"{path} is missing or damaged ({error}), and no checkpoint holds a sound copy."
        ) from None


def read_episodes(folder: Path) -> Table:
    return _read(folder / "episodes.csv", EPISODE_COLUMNS)


def read_iterations(folder: Path) -> Table:
    return _read(folder / "iterations.csv", ITERATION_COLUMNS)


def read_scalars(folder: Path) -> dict[str, np.ndarray]:
    """TensorBoard's points by tag, as rows of step and value. Its own reader imports TensorFlow."""
    points = collections.defaultdict(list)
    data, start = _saved(folder, "events"), 0
    if data is None:
        data = b"".join(path.read_bytes() for path in sorted(folder.glob(EVENTS))[-1:])
    with contextlib.suppress(struct.error, DecodeError):  # at the end, or in mid-record
        while True:  # a length, a checksum, an event and a checksum
            (size,) = struct.unpack_from("<Q", data, start)
            event = event_pb2.Event.FromString(data[start + 12 : start + 12 + size])
            for value in event.summary.value:
                if value.HasField("simple_value"):
                    points[value.tag].append((event.step, value.simple_value))
            start += size + 16
    return {tag: np.array(rows) for tag, rows in points.items()}
