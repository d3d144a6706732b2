"""Reads a run's CSV files. Needs no TensorFlow."""

import csv
from pathlib import Path

import numpy as np

from agents.errors import RunError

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
