"""Tells TensorBoard's HParams view what each cell is."""

import contextlib
import io
import math
from collections.abc import Sequence

from tensorboard.compat.proto import event_pb2
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from runners.experiments.cells import Cell, State
from runners.storage.files import write_atomically

# TensorBoard follows only the last file of a folder, so this one sorts before the run's own.
FILE = "events.out.tfevents.0.hparams"


def _is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False


class HParams:
    """One row for each arm and game, in which the view averages over the seeds."""

    def __init__(self, cells: Sequence[Cell]) -> None:
        self._unwritten = list(cells)
        choices = {choice for cell in cells for choice in cell.recipe.choices}
        self._textual = {choice.key for choice in choices if not _is_number(choice.value)}

    def update(self) -> None:
        """Writes into each folder that has become a run folder. Before that, it must be empty."""
        self._unwritten = [cell for cell in self._unwritten if not self._write(cell)]

    def _write(self, cell: Cell) -> bool:
        if cell.state is State.WAITING or not (cell.path / "run.json").exists():
            return False
        if (cell.path / FILE).exists():
            return True
        values: dict[str, str | float] = {
            "config": cell.recipe.name.encode(errors="replace").decode(),
            "game": cell.recipe.game,
        }
        for choice in cell.recipe.choices:
            textual = choice.key in self._textual
            values[choice.key] = choice.value if textual else float(choice.value)
        summary = hparams_pb(values, trial_id=cell.name.rpartition("/")[0], start_time_secs=0)
        data = io.BytesIO()
        for event in (
            event_pb2.Event(file_version="brain.Event:2"),
            event_pb2.Event(summary=summary),
        ):
            RecordWriter(data).write(event.SerializeToString())
        with contextlib.suppress(OSError):  # no reason to stop the cells
            write_atomically(cell.path / FILE, data.getvalue())
        return True
