"""Which differences are more than luck.

Bootstrap intervals are too narrow with a few runs, so they decide nothing. An exact rank test
does: it assumes nothing about how scores are distributed, and allows for ties.
"""

import enum
import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from runners.statistics.estimates import Strata

ALPHA = 0.05
"""The most that a report risks of making any false claim at all."""
_EXACT_WORK = 2000  # the smaller sample times both samples: about 30 runs an arm


class Outcome(enum.Enum):
    FIRST = enum.auto()
    SECOND = enum.auto()
    UNCLEAR = enum.auto()
    TOO_FEW = enum.auto()


class Judgement(NamedTuple):
    outcome: Outcome
    p: float | None = None
    adjusted_p: float | None = None


def judge(pairs: Sequence[tuple[Strata, Strata]]) -> list[Judgement]:
    """Tests all of a report's comparisons together, by Holm's method.

    Comparisons with too few runs to pass, whatever their scores, are set aside first, so that they
    cost the others nothing (Tarone's rule). That looks at counts only, and so biases nothing.
    """
    floors = np.array([smallest_p(*pair) for pair in pairs])
    size = next(k for k in itertools.count(1) if (floors <= ALPHA / k).sum() <= k)
    tests = {i: rank_test(*pair) for i, pair in enumerate(pairs) if floors[i] <= ALPHA / size}
    judgements = [Judgement(Outcome.TOO_FEW)] * len(pairs)
    adjusted = 0.0
    for place, index in enumerate(sorted(tests, key=tests.__getitem__)):
        p, first_ahead = tests[index]
        adjusted = min(max(adjusted, p * (len(tests) - place)), 1.0)
        winner = Outcome.FIRST if first_ahead else Outcome.SECOND
        judgements[index] = Judgement(winner if adjusted <= ALPHA else Outcome.UNCLEAR, p, adjusted)
    return judgements


def smallest_p(first: Strata, second: Strata) -> float:
    """The p-value if every run of one arm beat every run of the other."""
    sizes = [(len(a), len(b)) for a, b in zip(first, second, strict=True)]
    if min(map(min, sizes)) < 2:
        return 1.0  # one run says nothing about its arm's spread
    return 2 / math.prod(math.comb(n + m, n) for n, m in sizes)


def runs_needed(comparisons: int) -> int:
    """The fewest runs an arm with which each of so many comparisons on one task could pass."""
    return next(n for n in itertools.count(2) if 2 / math.comb(2 * n, n) <= ALPHA / comparisons)


def rank_test(first: Strata, second: Strata) -> tuple[float, bool]:
    """The two-sided p-value, and whether `first` is ahead.

    The statistic is the probability of improvement, and the null hypothesis that arm labels could
    be shuffled within each task. On one task this is the Mann-Whitney test.
    """
    tasks = [_Ranks.of(a, b) for a, b in zip(first, second, strict=True)]
    if any(min(t.n, t.m) * (t.n + t.m) > _EXACT_WORK for t in tasks):
        lead = sum(t.lead / (t.n * t.m) for t in tasks)
        variance = sum(np.var(t.ranks, ddof=1) / (t.n * t.m * (t.n + t.m)) for t in tasks)
        return (float(2 * stats.norm.sf(abs(lead) / variance**0.5)) if lead else 1.0), lead > 0
    scale = max(t.n * t.m for t in tasks)
    chances = functools.reduce(np.convolve, (_null(t.ranks, t.n, scale) for t in tasks))
    at = sum(round(t.lead * scale / (t.n * t.m)) + scale for t in tasks)
    below, above = float(chances[: at + 1].sum()), float(chances[at:].sum())
    return min(2 * min(below, above), 1.0), above < below


class _Ranks(NamedTuple):
    n: int
    m: int
    ranks: tuple[int, ...]
    """Of both samples, in order. Doubled, so that the shared ranks of ties are whole."""
    lead: int
    """Of the n * m pairs of runs, those that the first sample wins less those that it loses."""

    @classmethod
    def of(cls, a: np.ndarray, b: np.ndarray) -> "_Ranks":
        both = np.sort(np.concatenate([a, b]))
        ranks = both.searchsorted(both, "left") + both.searchsorted(both, "right") + 1
        return cls(len(a), len(b), tuple(ranks.tolist()), int(np.sign(a[:, None] - b).sum()))


@functools.lru_cache(maxsize=1024)
def _null(ranks: tuple[int, ...], n: int, scale: int) -> np.ndarray:
    """The chance of each lead from -scale to scale, if any n of the runs were the first sample."""
    m = len(ranks) - n
    if n > m:
        return _null(ranks, m, scale)[::-1]
    ways = np.zeros((n + 1, sum(ranks[-n:]) + 1))  # to pick so many runs, with this sum of ranks
    ways[0, 0] = 1
    for rank in ranks:
        ways[1:, rank:] += ways[:-1, :-rank].copy()
    (sums,) = ways[n].nonzero()
    leads = np.rint((sums - n * (n + m + 1)) * scale / (n * m)).astype(int)
    return np.bincount(leads + scale, ways[n, sums], 2 * scale + 1) / ways[n].sum()
