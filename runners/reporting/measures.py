"""What `--score` can name, and how a run is measured by it."""

from collections.abc import Sequence

import numpy as np

from agents.errors import ConfigError
from runners.reporting import scores
from runners.reporting.runs import Run
from runners.reporting.words import listed
from runners.statistics import yardstick
from runners.statistics.yardstick import Yardstick
from runners.system.messages import suggest

FINAL, AREA = "final", "auc"
OF_RETURNS = {FINAL: "final score", AREA: "area under the curve"}


def measure(score: str, run: Run, phase: str, step: int) -> float:
    """A logged name counts over the last iterations, as returns do. After a minus, less is more."""
    if score == FINAL:
        return scores.score(run, phase, step)
    if score == AREA:  # each iteration weighs as much as its steps
        steps, _, returns = scores.curve(run, phase, step)
        return float(np.average(returns, weights=np.diff(steps, prepend=0)))
    name, logged = score.removeprefix("-"), run.logged_by_iteration
    if name not in logged:
        advice = suggest(name, list(logged), f"It has {listed([*OF_RETURNS, *logged], 30)}.")
        raise ConfigError(f"--score: {run.name} has not logged {name!r}.{advice}")
    means = logged[name][: scores.rows_until(run.steps, step)]
    last = means[~np.isnan(means)][-scores.WINDOW :]
    return float(last.mean() * (1 if name == score else -1)) if len(last) else np.nan


def yardstick_for(
    score: str, games: Sequence[str], random_play: Sequence[Sequence[float]], results: np.ndarray
) -> Yardstick:
    if score in OF_RETURNS:
        return yardstick.of_returns(games, random_play, results)
    return yardstick.of_values(results)
