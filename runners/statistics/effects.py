"""The interval for a difference in mean score, and the verdict that is read from it.

A sample has one score for each seed, however many games that is the mean of. So games may
correlate. benchmarks/verdict_errors.py holds the constants here to an error of 5%.
"""

import enum
import math
from typing import NamedTuple

import numpy as np
from scipy import stats

MAX_SEEDS = 200
ONE_LOOK, EVERY_LOOK = 0.015, 0.002
"""The chance that one end misses, for a number of seeds fixed in advance, and for each look of a
test that looks after every seed up to `MAX_SEEDS`. That is Pocock's (1977) constant boundary."""
_RAREST, _UNSEEN = 0.2, 0.0125
"""A failure that comes this often goes unseen until the first verdict with at most that chance."""
_SKEW_WEIGHT = 4
"""A few runs understate their own skew, and most of all when they mislead."""


class Verdict(enum.StrEnum):
    BETTER = "better"
    WORSE = "worse"
    EQUIVALENT = "equivalent"
    IDENTICAL = "identical"
    UNDECIDED = "undecided"


class Effect(NamedTuple):
    """With too few runs the value is provisional, and the interval has no ends."""

    value: float
    low: float = -math.inf
    high: float = math.inf

    @property
    def is_provisional(self) -> bool:
        return math.isinf(self.low)

    def verdict(self, margin: float = 0) -> Verdict:
        if self.low > 0 or self.high < 0:
            return Verdict.BETTER if self.low > 0 else Verdict.WORSE
        return Verdict.EQUIVALENT if max(-self.low, self.high) < margin else Verdict.UNDECIDED


def first_look(rivals: int) -> int:
    """The fewest seeds for a verdict, if that many comparisons share the error."""
    return math.ceil(math.log(_UNSEEN / rivals) / math.log(1 - _RAREST))


def effect(arm: np.ndarray, reference: np.ndarray, rivals: int, tail: float) -> Effect:
    value = float(arm.mean() - reference.mean())
    if min(len(arm), len(reference)) < first_look(rivals):
        return Effect(value)
    low, high = interval(arm, reference, tail / rivals)
    return Effect(value, round(float(low), 9), round(float(high), 9))


def paired(arm: np.ndarray, reference: np.ndarray, rivals: int) -> Effect:
    """For a look after every seed. Both arms had the same seeds, so the luck they share cancels."""
    return effect(arm - reference, np.zeros(len(arm)), rivals, EVERY_LOOK)


def interval(arm: np.ndarray, reference: np.ndarray, tail: float) -> tuple[np.ndarray, np.ndarray]:
    """Along the last axis, Student's interval with each arm's own variance.

    The end that the scores are skewed towards moves out by the Cornish-Fisher term (Johnson, 1978).
    """
    value = arm.mean(axis=-1) - reference.mean(axis=-1)
    (ours, our_skew), (theirs, their_skew) = map(_moments_of_mean, (arm, reference))
    variance = ours + theirs
    t = _reach(min(arm.shape[-1], reference.shape[-1]), tail)
    lean = (our_skew - their_skew) / np.where(variance > 0, variance, 1) * (2 * t**2 + 1) / 6
    half, lean = t * np.sqrt(variance), _SKEW_WEIGHT * lean
    return value - half + np.minimum(lean, 0), value + half + np.maximum(lean, 0)


def mean_of(scores: np.ndarray) -> Effect:
    """With a plain 95% interval, for a figure."""
    if len(scores) < 2:
        return Effect(float(scores.mean()))
    half = _reach(len(scores), 0.025) * stats.sem(scores)
    return Effect(*map(float, scores.mean() + np.array([0, -half, half])))


def seeds_needed(arm: np.ndarray, reference: np.ndarray, margin: float, rivals: int) -> int | None:
    """About when there would be a verdict, if the scores went on as they are.

    None if that is beyond `MAX_SEEDS`.
    """
    for seeds in range(max(len(arm) + 1, first_look(rivals)), MAX_SEEDS + 1):
        ours, theirs = (np.resize(each, seeds) for each in (arm, reference))
        if paired(ours, theirs, rivals).verdict(margin) != Verdict.UNDECIDED:
            return seeds
    return None


def _reach(seeds: int, tail: float) -> float:
    return float(stats.t.isf(tail, seeds - 1))


def _moments_of_mean(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The second and the third central moment of their mean."""
    count, errors = scores.shape[-1], scores - scores.mean(axis=-1, keepdims=True)
    squares = errors * errors
    return squares.sum(axis=-1) / count / (count - 1), (squares * errors).sum(axis=-1) / count**3
