"""Puts two arms' returns on one scale, and sets the margin within which they are equivalent."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from runners.statistics.scales import PUBLISHED

_PENALTY = 0.1


class One(enum.Enum):
    """What a score of 1 is."""

    PUBLISHED = enum.auto()
    REFERENCE = enum.auto()
    MEAN_GAIN = enum.auto()


@dataclass(frozen=True)
class Yardstick:
    """Returns are [2, games, seeds]: the arm's, then the reference's. A diverged run's is NaN.

    Attributes:
      zero: each game's return under random play, [games, 1].
      unit: what a score of 1 adds to that.
      penalty: how far below every other run, and below random play, a diverged run counts.
      reference_learned: whether the reference is clearly better than random play.
    """

    zero: np.ndarray
    unit: np.ndarray
    margin: float
    penalty: float
    reference_learned: bool
    one: One

    def __call__(self, returns: np.ndarray) -> np.ndarray:
        scores = (returns - self.zero) / self.unit
        lowest = np.nan_to_num(scores).min(axis=(0, 2), initial=0)[:, None]
        return np.where(np.isnan(scores), lowest - self.penalty, scores)


def fitted(
    games: Sequence[str], random_play: Sequence[Sequence[float]], returns: np.ndarray, share: float
) -> Yardstick:
    """`random_play` has a mean and a deviation for each game. `share` is `--margin`."""
    zero, spread = np.array(random_play).T[..., None]
    published = all(game in PUBLISHED for game in games)
    if published:
        zero, top = np.array([PUBLISHED[game] for game in games]).T[..., None]
    gains = np.nan_to_num(returns - zero)
    if published:
        unit, one = top - zero, One.PUBLISHED
    else:
        # Both arms set the games' weights. By the reference's alone, its luck would bias the test.
        unit = np.maximum(gains.mean(axis=(0, 2))[:, None], spread)
        unit[unit <= 0] = 1
        one = One.MEAN_GAIN
    reference = gains[1] / unit
    # Random play is itself a mean, of about 100 episodes.
    variances = reference.var(axis=1) / reference.shape[1] + (spread / unit)[:, 0] ** 2 / 100
    gain = float(reference.mean())
    if gain <= 2 * variances.sum() ** 0.5 / len(games):
        return Yardstick(zero, unit, share, _PENALTY, False, one)
    if published:
        return Yardstick(zero, unit, share * gain, _PENALTY, True, one)
    return Yardstick(zero, unit * gain, share, _PENALTY / gain, True, One.REFERENCE)
