"""Reads a run's CSV files and TensorBoard points. Needs no TensorFlow."""

import collections
import contextlib
import csv
import struct
from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError
from tensorboard.compat.proto import event_pb2

from agents.errors import RunError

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


def _read(path: Path, columns: dict[str, type]) -> Table:
    try:
        text = path.read_text(encoding="utf-8-sig")
        lines = text[: text.rfind("\n") + 1].splitlines()  # a running process may be in mid-line
        header, *rows = (row for row in csv.reader(lines) if row)
        positions = {name: header.index(name) for name in columns}
        return {
            name: np.array([kind(row[positions[name]] or "nan") for row in rows], kind)
            for name, kind in columns.items()
        }
    except (OSError, ValueError, IndexError, OverflowError, csv.Error) as error:
        raise RunError(
            f"{path} is missing or damaged ({error}). Running its train command again rebuilds it."
        ) from None


def read_episodes(folder: Path) -> Table:
    return _read(folder / "episodes.csv", EPISODE_COLUMNS)


def read_iterations(folder: Path) -> Table:
    return _read(folder / "iterations.csv", ITERATION_COLUMNS)


def read_scalars(folder: Path) -> dict[str, np.ndarray]:
    """TensorBoard's points by tag, as rows of step and value. Its own reader imports TensorFlow."""
    points = collections.defaultdict(list)
    for path in sorted(folder.glob(EVENTS))[-1:]:
        data, start = path.read_bytes(), 0
        with contextlib.suppress(struct.error, DecodeError):  # at the end, or in mid-record
            while True:  # a length, a checksum, an event and a checksum
                (size,) = struct.unpack_from("<Q", data, start)
                event = event_pb2.Event.FromString(data[start + 12 : start + 12 + size])
                for value in event.summary.value:
                    if value.HasField("simple_value"):
                        points[value.tag].append((event.step, value.simple_value))
                start += size + 16
    return {tag: np.array(rows) for tag, rows in points.items()}
