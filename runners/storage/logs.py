"""The CSV files and the TensorBoard events.

All only grow. They live in memory, and each checkpoint holds them as they stood. The files
are copies that are never read back, so no point is doubled or missing, whatever happens to them.
`metrics.csv` is the events' scalars again, so no checkpoint needs it.
"""

import collections
import contextlib
import csv
import itertools
import os
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tensorboard.compat.proto import event_pb2, summary_pb2, tensor_pb2, types_pb2
from tensorboard.summary.writer.record_writer import RecordWriter

from replay.segments import Arrays, Segment, spans
from runners.storage.curves import EPISODE_COLUMNS, EVENTS, ITERATION_COLUMNS, joined, scalars_in
from runners.storage.files import PARTIAL, ensure_contents
from runners.system.messages import note
from runners.system.text import inert

EPISODE_COUNT = "Train/NumEpisodes"
"""It is among an iteration's last scalars."""
_SEGMENT_BYTES = 2**20
_METRICS_HEADER = b"step,name,value\n"


class _Log:
    """Bytes that only grow, and the file that shows them once there is one."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._data = bytearray()
        self._path: Path | None = None
        self._shown = 0

    def write(self, data: bytes | str) -> None:
        self._data += data.encode(errors="replace") if isinstance(data, str) else data

    def show_in(self, path: Path) -> None:
        self._path = path
        self._show_all()

    def open(self, path: Path, saved: bytes) -> None:
        self._data = bytearray(saved)
        self.show_in(path)

    def flush(self) -> None:
        if self._path is None or self._shown == len(self._data):
            return
        with contextlib.suppress(FileNotFoundError), open(self._path, "r+b") as file:
            if file.seek(0, os.SEEK_END) == self._shown:
                self._shown += file.write(self._data[self._shown :])
                return
        self._show_all()  # someone else has saved or removed it

    def close(self) -> None:
        self._show_all()
        self._path = None

    def segments(self) -> list[Segment]:
        self.flush()
        return [
            Segment(f"{self._name}-{start}-{stop}", partial(self._export, start, stop))
            for start, stop in spans(0, len(self._data), _SEGMENT_BYTES)
        ]

    def _export(self, start: int, stop: int) -> Arrays:
        return {"bytes": np.frombuffer(self._data[start:stop], np.uint8)}

    def _show_all(self) -> None:
        if self._path is not None:
            ensure_contents(self._path, bytes(self._data))
            self._shown = len(self._data)


def _histogram(values: np.ndarray) -> Any:
    values = values[np.isfinite(values)].astype(np.float64)
    counts, edges = np.histogram(values, bins=30)
    return {
        "min": edges[0],
        "max": edges[-1],
        "num": values.size,
        "sum": values.sum(),
        "sum_squares": np.square(values).sum(),
        "bucket_limit": edges[1:].tolist(),
        "bucket": counts.tolist(),
    }


def _set_aside_if_foreign(path: Path) -> None:
    """Formats 1 and 2 left this name free, so a user's callback may have taken it."""
    if path.is_file():
        with open(path, "rb") as file:
            columns = re.findall(rb"\w+", file.readline(200))
        if columns != _METRICS_HEADER.strip().split(b","):
            aside = path.rename(path.with_stem(f"metrics-{time.time():.0f}"))
            note(f"{path} was not Gimlet's, and is now {aside.name}.")


class Logs:
    """Starts out as empty logs in memory. `open` ties them to the files of a run folder."""

    def __init__(self) -> None:
        self._files = {name: _Log(name) for name in ("episodes", "iterations", "events")}
        self._records = RecordWriter(self._files["events"])
        self._start_metrics()
        self._row("episodes", EPISODE_COLUMNS)
        self._row("iterations", ITERATION_COLUMNS)
        self._event(file_version="brain.Event:2")

    @staticmethod
    def exist_in(folder: Path) -> bool:
        return any(any(folder.glob(name)) for name in ("episodes.csv", "iterations.csv", EVENTS))

    def open(self, folder: Path, saved: Mapping[str, Sequence[Segment]]) -> None:
        for name in ("episodes", "iterations"):
            self._files[name].open(folder / f"{name}.csv", joined(saved[name]))
        old, events = sorted(folder.glob(EVENTS)), joined(saved["events"])
        # A TensorBoard that is already running notices a new file, but not a rewritten one.
        path = folder / EVENTS.replace("*", f"{time.time():.6f}")
        if old and old[-1].read_bytes() == events:
            path = old.pop()
        for stale in (*old, *folder.glob(EVENTS + PARTIAL)):
            stale.unlink()
        self._files["events"].open(path, events)
        self._start_metrics()
        for _, event in itertools.groupby(scalars_in(events), lambda p: (p.step, p.time)):
            points = list(event)
            self._scalars(points[0].step, [(point.name, point.value) for point in points])
        _set_aside_if_foreign(folder / "metrics.csv")
        self._metrics.show_in(folder / "metrics.csv")

    def get_state(self) -> dict[str, list[Segment]]:
        self._metrics.flush()
        return {name: file.segments() for name, file in self._files.items()}

    def flush(self) -> None:
        for file in (*self._files.values(), self._metrics):
            file.flush()

    def close(self) -> None:
        for file in (*self._files.values(), self._metrics):
            file.close()

    def episode(self, phase: str, iteration: int, step: int, total: float, length: int) -> None:
        self._row("episodes", (phase, iteration, step, total, length))

    def iteration(self, row: Mapping[str, float | None]) -> None:
        self._row("iterations", [row[column] for column in ITERATION_COLUMNS])

    def summaries(self, step: int, values: Mapping[str, float | np.ndarray | None]) -> None:
        """Numbers become scalars, and arrays histograms. None is left out."""
        entries = [
            {"tag": tag, "histo": _histogram(value)}
            if isinstance(value, np.ndarray)
            else {"tag": tag, "simple_value": value}
            for tag, value in values.items()
            if value is not None
        ]
        if entries:
            summary = summary_pb2.Summary(value=entries)
            self._event(step=step, summary=summary)
            scalars = (each for each in summary.value if each.HasField("simple_value"))
            self._scalars(step, [(each.tag, each.simple_value) for each in scalars])

    def text(self, tag: str, step: int, text: str) -> None:
        # Indented, TensorBoard's Markdown shows it as it is.
        block = "".join(f"    {line}\n" for line in text.splitlines())
        tensor = tensor_pb2.TensorProto(dtype=types_pb2.DT_STRING, string_val=[block.encode()])
        entry = {"tag": tag, "tensor": tensor, "metadata": {"plugin_data": {"plugin_name": "text"}}}
        self._event(step=step, summary=summary_pb2.Summary(value=[entry]))

    def _start_metrics(self) -> None:
        self._metrics = _Log("metrics")
        self._metrics.write(_METRICS_HEADER)
        self._metric_rows = csv.writer(self._metrics, lineterminator="\n")
        self._totals: dict[str, list[float]] = collections.defaultdict(lambda: [0.0, 0])
        self.means: dict[str, float] = {}
        """Of each name's points in the latest whole iteration."""

    def _scalars(self, step: int, scalars: Sequence[tuple[str, float]]) -> None:
        for name, value in scalars:
            self._metric_rows.writerow((step, inert(name), np.float32(value)))
            self._totals[name][0] += value
            self._totals[name][1] += 1
        if EPISODE_COUNT in self._totals:
            self.means = {name: total / count for name, (total, count) in self._totals.items()}
            self._totals.clear()

    def _row(self, name: str, cells: Iterable[Any]) -> None:
        line = ",".join("" if cell is None else str(cell) for cell in cells)
        self._files[name].write(line.encode() + b"\n")

    def _event(self, **fields: Any) -> None:
        self._records.write(event_pb2.Event(wall_time=time.time(), **fields).SerializeToString())
