import numpy as np
import pytest

from runners.statistics import estimates, scales


def strata(*tasks):
    return [np.array(scores, float) for scores in tasks]


def test_iqm_is_the_mean_of_the_middle_half():
    # (2 + 3 + 4 + 10) / 4. The mean is 17.5, and the median 3.5.
    assert estimates.iqm(strata([0, 1, 2, 3, 4, 10, 20, 100])) == 4.75


def test_a_task_with_more_runs_weighs_no_more():
    # Half of the weight is at 0 and half at 1. Counted by runs, the middle half is all zeros.
    assert estimates.iqm(strata([0] * 6, [1] * 2)) == pytest.approx(0.5)
    # The middle half of [0, 4] and [2] * 6 is the second task.
    assert estimates.iqm(strata([0, 4], [2] * 6)) == pytest.approx(2)


def test_resampling_stays_within_each_task():
    assert estimates.iqm_estimate(strata([0] * 4, [10] * 4)) == (5, 5, 5)


def test_tasks_and_arms_are_resampled_independently():
    # With the same draws for all 20 tasks, a quarter of the resamples would be all zeros.
    _, low, high = estimates.iqm_estimate(strata(*[[0, 1]] * 20))
    assert 0 < low < 0.5 < high < 1
    # With the same draws for both arms, every resample would give one half.
    assert estimates.improvement(strata([0, 1]), strata([0, 1])) == (0.5, 0, 1)


def test_interval_of_two_runs_spans_them_and_one_run_has_none():
    assert estimates.iqm_estimate(strata([1, 3])) == (2, 1, 3)
    assert estimates.iqm_estimate(strata([7])) == (7, None, None)


def test_improvement_counts_a_tie_as_half_and_averages_over_tasks():
    # First task: (1, 2) loses, (1, 0) wins, (2, 2) ties, (2, 0) wins: 2.5 / 4. Second task: 0.
    first, second = strata([1, 2], [0, 0, 0]), strata([2, 0], [5, 6, 7])
    assert estimates.improvement(first, second).value == (0.625 + 0) / 2


def test_profile_is_the_share_strictly_above_averaged_over_tasks():
    band = estimates.profile(strata([0, 1, 2, 3], [2, 2]), np.array([-1, 1, 2, 3]))
    assert band.y.tolist() == [1, 0.75, 0.125, 0]
    assert (band.low <= band.y).all() and (band.y <= band.high).all()


def test_random_play_is_zero_and_the_human_is_one():
    assert scales.normalise("Pong", np.array([-20.7, 14.6])) == pytest.approx([0, 1])
    assert len(scales.ATARI) == 57
