"""The sets of games whose scores have a common scale, and so can be pooled."""

from typing import NamedTuple

import numpy as np

from runners.reporting.atari import RANDOM_AND_HUMAN


class Suite(NamedTuple):
    name: str
    adjective: str
    one: str
    """What a score of 1 is. 0 is random play."""
    scales: dict[str, tuple[float, float]]


# Random play on the -v0 and -v1 ids, from benchmarks/minatar_scores.py. Then the training return of
# the DQN of Young and Tian (2019) after 5 M steps, as read off their plots.
_MINATAR = {
    "Asterix": (0.53, 0.51, 17.1),
    "Breakout": (0.51, 0.38, 10.1),
    "Freeway": (0.17, 0.29, 50.3),
    "Seaquest": (0.09, 0.09, 20.3),
    "SpaceInvaders": (2.9, 4.06, 43.6),
}
SUITES = (
    Suite("Atari", "human-normalised", "the human score", RANDOM_AND_HUMAN),
    Suite(
        "MinAtar",
        "normalised",
        "the MinAtar paper's DQN after 5 M steps",
        {f"MinAtar/{g}-v{v}": (row[v], row[2]) for g, row in _MINATAR.items() for v in (0, 1)},
    ),
)


def of(task: str) -> Suite | None:
    return next((suite for suite in SUITES if task in suite.scales), None)


def scale(task: str) -> tuple[float, float] | None:
    """The returns that count as 0 and as 1."""
    suite = of(task)
    return suite.scales[task] if suite else None


def normalise(task: str, scores: np.ndarray) -> np.ndarray:
    zero, one = scale(task) or (0, 1)
    return (scores - zero) / (one - zero)
