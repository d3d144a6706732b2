"""A test that may look after every seed: repeated confidence intervals (Jennison and Turnbull).

Each look has a permutation interval for the difference in mean score. The looks' levels are so
strict that all of their intervals together miss the true effect with a chance of at most 5%.
Every verdict is read from that interval. Scores are [games, seeds], and each game weighs the same.
"""

import enum
import functools
import itertools
import math
from typing import NamedTuple

import numpy as np
from scipy import stats

MAX_SEEDS = 200
_ERROR = 0.04
"""The levels are worked out for normal scores. Skewed ones spend about a tenth more."""
_PATIENCE = 3
"""After k looks, k / (k + this) of the error is spent. No last look is fixed in advance."""
_SHUFFLES = 10_000
_GRID = 0.05


class Verdict(enum.StrEnum):
    BETTER = "better"
    WORSE = "worse"
    EQUIVALENT = "equivalent"
    UNDECIDED = "undecided"


class Effect(NamedTuple):
    """With too few runs, the interval has no ends."""

    value: float
    low: float = -math.inf
    high: float = math.inf

    def verdict(self, margin: float) -> Verdict:
        if self.low > 0 or self.high < 0:
            return Verdict.BETTER if self.low > 0 else Verdict.WORSE
        return Verdict.EQUIVALENT if max(-self.low, self.high) < margin else Verdict.UNDECIDED


def first_look(games: int, rivals: int) -> int:
    """The fewest seeds with which the interval can have ends. `rivals` arms share the error."""
    tail = _ERROR / rivals / (1 + _PATIENCE) / 2
    return next(n for n in itertools.count(2) if math.comb(2 * n, n) ** games > 1 / tail)


@functools.cache
def tails(first: int, rivals: int) -> np.ndarray:
    """By the number of seeds, the chance with which its interval may miss on each side.

    This is the error spending of Lan and DeMets. It follows the distribution of a sum of normal
    differences from look to look, and each look cuts its share of the error off the two ends.
    """
    reach = round(6 * MAX_SEEDS**0.5 / _GRID)
    sums = np.arange(-reach, reach + 1) * _GRID
    one_more = stats.norm.pdf(sums[np.abs(sums) < 7]) * _GRID
    mass = stats.norm.pdf(sums, scale=first**0.5) * _GRID
    found = np.zeros(MAX_SEEDS + 1)
    for look, seeds in enumerate(range(first, MAX_SEEDS + 1)):
        cut = _ERROR / rivals / 2 * _PATIENCE / (look + _PATIENCE) / (look + 1 + _PATIENCE)
        below = mass.cumsum()
        found[seeds] = stats.norm.cdf(np.interp(cut, below, sums + _GRID / 2) / seeds**0.5)
        mass = np.convolve(np.diff(below.clip(cut, below[-1] - cut), prepend=cut), one_more, "same")
    return found


def effect(arm: np.ndarray, reference: np.ndarray, rivals: int = 1) -> Effect:
    """The shifts that a test would accept which shuffles the arms' labels within each game.

    A shuffle makes some runs change places. It outdoes the true labels just when the shift lies
    beyond the mean difference of those runs, so the ends are quantiles of that (Hartigan, 1969).
    """
    games, seeds = arm.shape
    value = float(np.mean(arm - reference))
    rank = int(tails(first_look(games, rivals), rivals)[seeds] * (_SHUFFLES + 1))
    signs, counts = _shuffles(seeds)
    totals = np.hstack([arm, reference]) @ signs
    # Rolled, one set of shuffles serves as another for each game.
    total = sum(np.roll(totals[game], game) for game in range(games))
    moved = sum(np.roll(counts, game) for game in range(games))
    means = np.sort(np.extract(moved, total) / np.extract(moved, moved)).round(9)
    rank -= _SHUFFLES - len(means)  # a shuffle that moves nothing ties with the true labels
    return Effect(value, *map(float, means[[rank - 1, -rank]])) if rank > 0 else Effect(value)


@functools.lru_cache(maxsize=1)
def _shuffles(seeds: int) -> tuple[np.ndarray, np.ndarray]:
    """1 for each run that leaves the arm and -1 for each that joins it, and how many join."""
    labels = np.tile(np.repeat(np.array([1, 0], np.int8), seeds), (_SHUFFLES, 1))
    shuffled = np.random.default_rng(seeds).permuted(labels, axis=1)
    return (labels - shuffled).T.astype(float, order="C"), shuffled[:, seeds:].sum(axis=1)


def seeds_needed(arm: np.ndarray, reference: np.ndarray, margin: float, rivals: int) -> int | None:
    """About when there would be a verdict, if the effect and the spread stayed as they are.

    None if that is beyond `MAX_SEEDS`.
    """
    games, seeds = arm.shape
    first = first_look(games, rivals)
    if seeds < 2:
        return first
    size = abs(np.mean(arm - reference))
    variance = np.mean(arm.var(axis=1, ddof=1) + reference.var(axis=1, ddof=1))
    later = np.arange(max(seeds + 1, first), MAX_SEEDS + 1)
    errors = stats.t.isf(tails(first, rivals)[later], 2 * games * (later - 1))
    enough = later[errors * np.sqrt(variance / games / later) < max(size, margin - size)]
    return int(enough[0]) if len(enough) else None
