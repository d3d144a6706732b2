"""The trials of a search, as `search.json` keeps them and `trials.csv` shows them."""

import dataclasses
import enum
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from agents.errors import ConfigError
from runners.experiments.cells import Recipe
from runners.reporting import effect_figures, figures, formats, measures
from runners.statistics.effects import mean_of
from runners.storage.files import write_atomically

Returns = list[float | None]
"""One seed's score on each game. A diverged run has none."""


class Stage(enum.StrEnum):
    OPEN = "open"
    PRUNED = "pruned"
    FINISHED = "finished"
    DIVERGED = "diverged"
    INVALID = "invalid"


@dataclasses.dataclass
class Trial:
    """`early` is what it was judged by for pruning. `finals` has an item for each of its seeds."""

    number: int
    point: dict[str, Any]
    stage: str = Stage.OPEN
    shelves: list[str] = dataclasses.field(default_factory=list)
    early: Returns | None = None
    finals: list[Returns] = dataclasses.field(default_factory=list)


class Trials:
    """`recipes` has one for each game. `problem` is all that a resumed search must share."""

    def __init__(self, folder: Path, recipes: Sequence[Recipe], score: str) -> None:
        self.all: list[Trial] = []
        self.problem: dict[str, Any] = {}
        self._path = folder / "search.json"
        self._recipes, self._score = recipes, score
        if not self._path.exists():
            return
        try:
            saved = json.loads(self._path.read_bytes())
            self.all = [Trial(**fields) for fields in saved["trials"]]
            self.problem = dict(saved["problem"])
        except (OSError, LookupError, TypeError, ValueError):
            raise ConfigError(
                f"{self._path} is damaged, or is not Gimlet's. Move it away; the runs are kept."
            ) from None

    @property
    def unit(self) -> str:
        """That of `worth`."""
        name = {measures.FINAL: "return"}.get(self._score, self._score)
        return name if len(self._recipes) == 1 else "normalised score"

    def worth(self, rows: Sequence[Returns]) -> list[float]:
        """One number for each: the result on a single game, or else the mean normalised score."""
        games = [recipe.game for recipe in self._recipes]
        random_play = [recipe.random_play for recipe in self._recipes if recipe.random_play]
        known = [row for trial in self.all for row in (trial.early, *trial.finals) if row]
        seen = np.array([[None] * len(games), *known], float)[..., None]
        stick = measures.yardstick_for(self._score, games, random_play, seen)
        results = np.array(rows, float).reshape(-1, len(games), 1)
        if len(games) == 1:
            return list(np.where(np.isnan(results), stick.floor, results).ravel().tolist())
        return list(stick(results).ravel().tolist())

    def figure(self) -> bytes:
        """The score of each finished trial against each of its settings."""
        points = [
            effect_figures.Point(
                "", {k: str(v) for k, v in trial.point.items()}, mean_of(np.array(scores))
            )
            for trial in self.all
            if (scores := self.worth(trial.finals))
        ]
        with figures.style():
            return figures.render(effect_figures.against_settings(points, self.unit), "svg")

    def save(self) -> None:
        state = {"problem": self.problem, "trials": list(map(dataclasses.asdict, self.all))}
        write_atomically(self._path, f"{json.dumps(state)}\n".encode())

    def table(self) -> formats.Table:
        header = ["trial", "state", "early_score", "score", "seeds", "mean_score", "folder"]
        return formats.Table([*header, *self.all[0].point], list(map(self._row, self.all)))

    def _row(self, trial: Trial) -> list[formats.Value]:
        early, *finals = self.worth([trial.early or [None] * len(self._recipes), *trial.finals])
        return [
            trial.number,
            trial.stage,
            early if trial.early else None,
            finals[0] if finals else None,
            len(finals),
            float(np.mean(finals)) if finals else None,
            trial.shelves[0].partition("/")[0] if trial.shelves else None,
            *trial.point.values(),
        ]
