"""Reads a run's logs. Needs no TensorFlow.

They come from the newest checkpoint, since a user may have edited the files. Only a folder with
no sound checkpoint is read from its files.
"""

import collections
import contextlib
import csv
import io
import struct
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError
from tensorboard.compat.proto import event_pb2

from agents.errors import RunError
from replay.segments import Segment
from runners.storage.checkpoints import CheckpointStore

EVENTS = "events.out.tfevents.*.gimlet"
EPISODE_COLUMNS = {"phase": "U5", "iteration": int, "step": int, "return": float, "length": int}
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


class Point(NamedTuple):
    """One of TensorBoard's scalars."""

    step: int
    name: str
    value: float
    time: float


class Series(NamedTuple):
    steps: np.ndarray
    values: np.ndarray

    def means(self, edges: np.ndarray) -> np.ma.MaskedArray:
        """Of the finite values between each two of these steps. Masked where there are none."""
        steps, values = (each[np.isfinite(self.values)] for each in self)
        totals, counts = (np.histogram(steps, edges, weights=w)[0] for w in (values, None))
        return np.ma.divide(totals, counts)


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


def _read(path: Path, columns: dict[str, Any]) -> Table:
    try:
        data = _saved(path.parent, path.stem) or path.read_bytes()
        data = data[: data.rfind(b"\n") + 1]  # a running process may be in mid-line
        lines = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig")
        header = next(filter(None, csv.reader(lines)), [])
        places = {header.index(name): kind for name, kind in columns.items()}
        floats: Any = {i: lambda cell: float(cell or "nan") for i in places if places[i] is float}
        with warnings.catch_warnings(action="ignore"):  # of a log that has no row yet
            rows = np.loadtxt(
                lines, list(columns.items()), comments=None, delimiter=",", quotechar='"',
                converters=floats, usecols=list(places), ndmin=1,
            )  # fmt: skip
    except (OSError, ValueError, csv.Error) as error:
        raise RunError(
            f"{path} is missing or damaged ({error}), and no checkpoint holds a sound copy."
        ) from None
    return {name: rows[name] for name in columns}


def read_episodes(folder: Path) -> Table:
    return _read(folder / "episodes.csv", EPISODE_COLUMNS)


def read_iterations(folder: Path) -> Table:
    return _read(folder / "iterations.csv", ITERATION_COLUMNS)


def read_events(folder: Path) -> bytes:
    files = sorted(folder.glob(EVENTS))[-1:]
    return _saved(folder, "events") or b"".join(path.read_bytes() for path in files)


def scalars_in(events: bytes) -> Iterator[Point]:
    """TensorBoard's own reader would import TensorFlow."""
    start = 0
    with contextlib.suppress(struct.error, DecodeError):  # at the end, or in mid-record
        while True:  # a length, a checksum, an event and a checksum
            (size,) = struct.unpack_from("<Q", events, start)
            event = event_pb2.Event.FromString(events[start + 12 : start + 12 + size])
            for value in event.summary.value:
                if value.HasField("simple_value"):
                    yield Point(event.step, value.tag, value.simple_value, event.wall_time)
            start += size + 16


def read_scalars(folder: Path) -> dict[str, Series]:
    columns: dict[str, Any] = collections.defaultdict(lambda: ([], []))
    for step, name, value, _ in scalars_in(read_events(folder)):
        columns[name][0].append(step)
        columns[name][1].append(value)
    return {name: Series(*map(np.array, both)) for name, both in columns.items()}
