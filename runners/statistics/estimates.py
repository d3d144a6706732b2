"""The estimates of Agarwal et al. (2021), with stratified bootstrap intervals.

`strata` holds one array of scores for each task. Every task has the same weight, however many
runs it has. Resampling is seeded, so the same runs always give the same report.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

RESAMPLES = 5000
_BAND_RESAMPLES = 500
Strata = Sequence[np.ndarray]


class Estimate(NamedTuple):
    """A value and its 95% interval. One run has no interval."""

    value: float
    low: float | None = None
    high: float | None = None


class Band(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    low: np.ndarray
    high: np.ndarray


def iqm(strata: Strata) -> np.ndarray:
    """The mean without the lowest and highest quarter of the runs, along the last axis."""
    scores = np.concatenate(strata, axis=-1)
    sizes = [stratum.shape[-1] for stratum in strata]
    if len(set(sizes)) == 1:
        return np.asarray(stats.trim_mean(scores, 0.25, axis=-1))
    order = np.argsort(scores, axis=-1)
    weights = np.repeat(1 / np.array(sizes) / len(sizes), sizes)[order]
    cut = sum(sizes) // 4 / sum(sizes)
    ends = np.cumsum(weights, axis=-1)
    kept = np.clip(ends, cut, 1 - cut) - np.clip(ends - weights, cut, 1 - cut)
    return np.asarray(np.average(np.take_along_axis(scores, order, -1), axis=-1, weights=kept))


def iqm_estimate(strata: Strata) -> Estimate:
    value = float(iqm(strata))
    if min(map(len, strata)) < 2:
        return Estimate(value)
    resampled = [np.sort(s)[_draws(len(s), stream)] for stream, s in enumerate(strata)]
    return Estimate(value, *map(float, _interval(iqm(resampled))))


def curve(x: np.ndarray, values: np.ndarray) -> Band:
    """The interquartile mean over runs at each point. `values` is [points, runs]."""
    resampled = values[:, _draws(values.shape[1], 0)[:_BAND_RESAMPLES]]
    return Band(x, iqm([values]), *_interval(iqm([resampled]).T))


def profile(strata: Strata, thresholds: np.ndarray) -> Band:
    """The share of runs that score above each threshold."""
    above = [np.sort(stratum)[:, None] > thresholds for stratum in strata]
    resampled = sum(_shares(len(a), stream) @ a for stream, a in enumerate(above))
    share = np.mean([a.mean(axis=0) for a in above], axis=0)
    return Band(thresholds, share, *_interval(np.asarray(resampled) / len(strata)))


def improvement(first: Strata, second: Strata) -> Estimate:
    """The probability that a run of `first` scores above one of `second`. A tie counts half."""
    pairs = zip(first, second, strict=True)
    wins = [(np.sign(np.sort(a)[:, None] - np.sort(b)) + 1) / 2 for a, b in pairs]
    value = float(np.mean([table.mean() for table in wins]))
    if min(min(table.shape) for table in wins) < 2:
        return Estimate(value)
    resampled = [
        (_shares(len(table), 2 * task) @ table * _shares(table.shape[1], 2 * task + 1)).sum(axis=1)
        for task, table in enumerate(wins)
    ]
    return Estimate(value, *map(float, _interval(np.mean(resampled, axis=0))))


def _interval(resampled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    low, high = np.percentile(resampled, [2.5, 97.5], axis=0)
    return low, high


def _draws(runs: int, stream: int) -> np.ndarray:
    """[RESAMPLES, runs] indices. Samples that are resampled together need different streams."""
    return np.random.default_rng(stream).integers(runs, size=(RESAMPLES, runs))


@functools.lru_cache(maxsize=256)
def _shares(runs: int, stream: int) -> np.ndarray:
    """[RESAMPLES, runs]: the share of each resample that each run makes up."""
    cells = _draws(runs, stream) + runs * np.arange(RESAMPLES)[:, None]
    return np.bincount(cells.ravel(), minlength=cells.size).reshape(cells.shape) / runs
