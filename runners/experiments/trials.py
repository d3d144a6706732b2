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
from runners.reporting import formats
from runners.statistics.scales import PUBLISHED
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

    def __init__(self, folder: Path, recipes: Sequence[Recipe]) -> None:
        self.all: list[Trial] = []
        self.problem: dict[str, Any] = {}
        self._path = folder / "search.json"
        self._recipes = recipes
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

    def worth(self, rows: Sequence[Returns]) -> list[float]:
        """One number for each: the return on a single game, or else the mean normalised score.

        Where a game has no published scale, the best trial's return counts as 1. A diverged run
        counts as worse than any other, and than random play.
        """
        games = [recipe.game for recipe in self._recipes]
        zero, spread = np.array([recipe.random_play for recipe in self._recipes]).T
        known = [row for trial in self.all for row in (trial.early, *trial.finals) if row]
        seen = np.array([zero, *known], float)
        unit = np.maximum(np.nanmax(seen, axis=0) - zero, spread)
        unit[unit <= 0] = 1
        returns = np.array(rows, float).reshape(-1, len(games))
        returns = np.where(np.isnan(returns), np.nanmin(seen, axis=0) - unit / 10, returns)
        if len(games) == 1:
            return list(returns[:, 0].tolist())
        if all(game in PUBLISHED for game in games):
            zero, top = np.array([PUBLISHED[game] for game in games]).T
            unit = top - zero
        return list(((returns - zero) / unit).mean(axis=1).tolist())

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
