"""Puts the arms' results on one scale, and sets the margin within which two are equivalent.

Results are [arms, games, seeds]. A diverged run's is NaN.
"""

import enum
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from runners.statistics.scales import PUBLISHED

_PENALTY = 0.1
# Random play is a mean of about 100 episodes. Where it always meets a time limit, it has no
# spread, and only the size of its return says what a gain is worth.
_NOISE = 0.1
_LEAST_GAIN, _LEAST_UNIT = 0.02, 0.25


class One(enum.Enum):
    """What a score of 1 is."""

    PUBLISHED = enum.auto()
    REFERENCE = enum.auto()
    BEST = enum.auto()


@dataclass(frozen=True)
class Yardstick:
    """Its arrays are [games, 1].

    Attributes:
      zero: the result that scores 0.
      unit: what a score of 1 adds to that.
      doubt: the standard error of `zero`.
      floor: the result that a diverged run counts as.
      learned: whether any arm has learned the game, [games].
      has_gain: whether the margin is a share of the reference's score, which is clearly above 0.
    """

    zero: np.ndarray
    unit: np.ndarray
    doubt: np.ndarray
    floor: np.ndarray
    learned: np.ndarray
    one: One
    margin: float = 0.0
    has_gain: bool = False

    def by_game(self, results: np.ndarray) -> np.ndarray:
        return (np.where(np.isnan(results), self.floor, results) - self.zero) / self.unit

    def __call__(self, results: np.ndarray) -> np.ndarray:
        """[arms, seeds]: the mean over the games that count."""
        return np.asarray(self.by_game(results)[:, self._counted].mean(axis=1))

    def against(self, reference: np.ndarray, share: float) -> "Yardstick":
        """With a margin. `reference` is [games, seeds], and `share` is `--margin`."""
        (scores,), doubt = self(reference[None]), (self.doubt / self.unit)[self._counted]
        gain = float(scores.mean())
        variance = scores.var() / len(scores) + np.mean(doubt**2) / len(doubt)
        if gain <= 2 * variance**0.5:
            return replace(self, margin=share)
        if self.one is One.PUBLISHED:
            return replace(self, margin=share * gain, has_gain=True)
        return replace(self, unit=self.unit * gain, one=One.REFERENCE, margin=share, has_gain=True)

    @property
    def _counted(self) -> np.ndarray:
        return self.learned | ~self.learned.any()


def of_returns(
    games: Sequence[str], random_play: Sequence[Sequence[float]], returns: np.ndarray
) -> Yardstick:
    """`random_play` has a mean and a deviation for each game."""
    zero, spread = np.array(random_play, float).T[..., None]
    published = all(game in PUBLISHED for game in games)
    if published:
        zero, top = np.array([PUBLISHED[game] for game in games]).T[..., None]
    # All arms set the games' weights. By the reference's alone, its luck would bias the test.
    best = np.nan_to_num(returns - zero).mean(axis=2).max(axis=0)[:, None]
    size = np.maximum(np.abs(zero), 1)
    learned = best > np.maximum(2 * _NOISE * spread, _LEAST_GAIN * size)
    unit = top - zero if published else np.max([best, spread, _LEAST_UNIT * size], axis=0)
    one = One.PUBLISHED if published else One.BEST
    return Yardstick(zero, unit, _NOISE * spread, _floor(returns, zero, unit), learned[:, 0], one)


def of_values(values: np.ndarray) -> Yardstick:
    """For something logged, of which random play says nothing. 0 is 0, and every game counts."""
    unit = np.abs(np.nan_to_num(values).mean(axis=2)).max(axis=0)[:, None]
    unit[unit == 0] = 1
    zero, learned = 0 * unit, ~np.isnan(values).all(axis=(0, 2))
    return Yardstick(zero, unit, zero, _floor(values, zero, unit), learned, One.BEST)


def _floor(results: np.ndarray, zero: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """Below every other run, and below `zero`."""
    lowest = np.nan_to_num(results - zero).min(axis=(0, 2), initial=0)[:, None]
    return np.asarray(zero + lowest - _PENALTY * unit)
