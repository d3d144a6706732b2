import itertools

import numpy as np
import pytest
from scipy import stats

from runners.statistics import estimates, scales
from runners.statistics.significance import Outcome, judge, rank_test, runs_needed


def strata(*tasks):
    return [np.array(scores, float) for scores in tasks]


def sweep(runs):
    """A pair of arms where the first wins every time."""
    return strata(range(100, 100 + runs)), strata(range(runs))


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


def test_a_sweep_of_five_has_two_chances_in_252():
    assert rank_test(*sweep(5)) == (pytest.approx(2 / 252), True)
    assert rank_test(*sweep(5)[::-1]) == (pytest.approx(2 / 252), False)


@pytest.mark.parametrize("n, m, method", [(7, 4, "exact"), (4, 9, "exact"), (60, 50, "asymptotic")])
def test_one_task_is_the_mann_whitney_test(n, m, method):
    random = np.random.default_rng(0)
    a, b = random.normal(0.5, size=n), random.normal(size=m)
    expected = stats.mannwhitneyu(a, b, method=method, use_continuity=False).pvalue
    assert rank_test([a], [b])[0] == pytest.approx(expected)


def test_rank_test_with_ties_and_tasks_equals_a_count_of_every_shuffle():
    first, second = strata([3, 3, 2], [5, 1]), strata([1, 3, 2, 0], [1, 1, 0])

    def shuffles(a, b):
        both = np.concatenate([a, b])
        for chosen in itertools.combinations(range(len(both)), len(a)):
            yield np.sign(both[list(chosen), None] - np.delete(both, chosen)).mean()

    leads = np.add.outer(*(list(shuffles(a, b)) for a, b in zip(first, second, strict=True)))
    assert rank_test(first, second)[0] == pytest.approx(2 * np.mean(leads >= leads[0, 0] - 1e-9))


@pytest.mark.parametrize("runs", [10, 100])
def test_constant_scores_show_no_difference(runs):
    same = strata([500] * runs)
    assert judge([(same, same)]) == [(Outcome.UNCLEAR, 1, 1)]


def test_three_runs_on_one_task_cannot_tell_but_on_two_they_can():
    first, second = sweep(3)
    assert judge([(first, second)])[0].outcome is Outcome.TOO_FEW  # 2 in 20
    assert judge([(first * 2, second * 2)])[0][:2] == (Outcome.FIRST, pytest.approx(2 / 400))


def test_one_run_never_wins():
    assert judge([(strata([1000]), strata(range(100)))])[0].outcome is Outcome.TOO_FEW


def test_holm_multiplies_each_p_by_the_number_of_tests_left():
    judgements = judge([sweep(5), sweep(6)[::-1]])
    assert [j.outcome for j in judgements] == [Outcome.FIRST, Outcome.SECOND]
    assert [j.adjusted_p for j in judgements] == pytest.approx([2 / 252, 2 * 2 / 924])


def test_hopeless_comparisons_cost_the_others_nothing():
    judgements = judge([sweep(4), *[sweep(3)] * 20])
    assert judgements[0].adjusted_p == pytest.approx(2 / 70)
    assert {j.outcome for j in judgements[1:]} == {Outcome.TOO_FEW}


def test_more_comparisons_need_more_runs():
    # 2 / 70 < 0.05, and 2 / 924 < 0.05 / 15 < 2 / 252.
    assert (runs_needed(1), runs_needed(15)) == (4, 6)


@pytest.mark.parametrize("cap", [np.inf, 0])
@pytest.mark.parametrize("arms, seeds", list(itertools.product((2, 6), (3, 5, 10))))
def test_identical_arms_are_rarely_called_different(arms, seeds, cap):
    draws = np.random.default_rng(0).normal(size=(2000 // arms, arms, seeds)).clip(max=cap)
    reports = [judge(list(itertools.combinations(map(strata, draw), 2))) for draw in draws]
    claims = [{j.outcome for j in report} & {Outcome.FIRST, Outcome.SECOND} for report in reports]
    assert np.mean(list(map(bool, claims))) <= 0.06


def test_ten_seeds_find_a_shift_of_one_and_a_half_deviations():
    draws = np.random.default_rng(0).normal(size=(1000, 2, 10))
    outcomes = [judge([(strata(a + 1.5), strata(b))])[0].outcome for a, b in draws]
    assert outcomes.count(Outcome.FIRST) >= 750
