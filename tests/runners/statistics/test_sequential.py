import math

import numpy as np
import pytest
from scipy import stats

from runners.statistics import sequential, yardstick
from runners.statistics.sequential import Effect, Verdict
from tests.simulated_comparisons import DISTRIBUTIONS, simulate


def test_the_first_look_comes_when_a_clean_sweep_is_rare_enough():
    # Each side may spend 0.5%. One shuffle in 70, 252 and 924 is the true one at 4, 5 and 6 seeds.
    assert [sequential.first_look(1, rivals) for rivals in (1, 2)] == [5, 6]
    assert [sequential.first_look(games, 1) for games in (2, 5)] == [3, 2]  # 20 ** 2, 6 ** 5


def test_the_first_interval_runs_from_the_least_to_the_greatest_difference():
    arm, reference = np.array([[10.0, 11, 12, 13, 19]]), np.array([[1.0, 2, 3, 4, 5]])
    assert sequential.effect(arm, reference) == (10, 10 - 5, 19 - 1)
    assert sequential.effect(arm[:, :4], reference[:, :4]) == (9, -math.inf, math.inf)


def test_the_interval_ends_where_scipys_permutation_test_does():
    arm, reference = np.random.default_rng(0).exponential(size=(2, 1, 8))
    low = sequential.effect(arm, reference).low
    shifted = (arm[0] - low, reference[0])
    test = stats.permutation_test(
        shifted, lambda a, b, axis: a.mean(axis) - b.mean(axis), n_resamples=math.inf,
        alternative="greater",
    )  # fmt: skip
    assert test.pvalue == pytest.approx(sequential.tails(5, 1)[8], abs=0.002)


def test_a_games_own_level_plays_no_part():
    arm, reference = np.random.default_rng(0).normal(size=(2, 3, 4))
    levels = np.array([[0], [100], [-7]])
    plain = sequential.effect(arm, reference)
    assert sequential.effect(arm + levels + 2, reference + levels) == pytest.approx(
        np.add(plain, 2)
    )


def test_a_random_walk_crosses_the_boundaries_as_often_as_is_spent():
    seeds = np.arange(1, 21)
    z = np.random.default_rng(0).normal(size=(200_000, 20)).cumsum(axis=1) / seeds**0.5
    crossed = (np.abs(z) > stats.norm.isf(sequential.tails(5, 1)[seeds])).any(axis=1)
    assert crossed.mean() == pytest.approx(0.04 * 16 / 19, abs=0.0015)


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [
        (0.01, 0.5, "better"),
        (0.01, 0.02, "better"),
        (-0.5, -0.01, "worse"),
        (-0.09, 0.09, "equivalent"),
        (0, 0, "equivalent"),
        (-0.01, 0.1, "undecided"),
    ],
)
def test_the_verdict_is_read_from_the_interval(low, high, verdict):
    assert Effect(0, low, high).verdict(0.1) == verdict


@pytest.mark.parametrize("kind", DISTRIBUTIONS)
def test_in_simulation_errors_are_rare_and_a_shift_is_found(kind):
    def share(wanted, trials, **settings):
        return np.mean([v in wanted for ((v, _),) in simulate(kind, trials, **settings)])

    # benchmarks/compare_errors.py has enough trials to hold these to 5%.
    assert share((Verdict.BETTER, Verdict.WORSE), 60, gain=3, max_seeds=12) <= 0.1
    assert share((Verdict.EQUIVALENT,), 60, gain=20, shift=-2) <= 0.1
    assert share((Verdict.EQUIVALENT,), 30, gain=20) >= 0.8
    assert share((Verdict.BETTER,), 30, gain=10, shift=1.5) >= 0.9


def test_the_forecast_grows_with_the_square_of_the_noise():
    noise = np.array([[-1.0, 1] * 3])
    needed = [sequential.seeds_needed(size * noise + 1, size * noise, 0, 1) for size in (1, 2, 9)]
    assert 20 < needed[0] < 28  # 2 * 1.2 * 3 ** 2, where the boundary is near 3 standard errors
    assert 3.5 < needed[1] / needed[0] < 6
    assert needed[2] is None


def fitted(arm, reference, game="Mine-v0", random_play=(20, 10)):
    returns = np.array([[arm], [reference]], float)
    stick = yardstick.fitted([game], [random_play], returns, 0.1)
    return stick, stick(returns)[:, 0]


def test_without_a_published_scale_the_reference_counts_as_one():
    stick, scores = fitted([70, 70], [210, 230])
    assert scores == pytest.approx(np.array([[0.25, 0.25], [0.95, 1.05]]))
    assert stick.margin == 0.1


def test_the_margin_is_a_share_of_the_references_gain_on_a_published_scale():
    stick, scores = fitted([0.1, 0.1], [6.1, 6.1], "Boxing", (0, 1))  # from 0.1 to 12.1
    assert scores[1] == pytest.approx([0.5, 0.5])
    assert stick.margin == pytest.approx(0.05)


@pytest.mark.parametrize(("random_play", "points"), [((20, 10), 1), ((20, 0), 0.1)])
def test_a_reference_no_better_than_random_has_a_margin_all_the_same(random_play, points):
    stick, _ = fitted([9, 9], [9, 9], random_play=random_play)
    assert not stick.reference_learned
    assert stick.margin * stick.unit.item() == pytest.approx(points)


def test_a_diverged_run_counts_below_every_other_and_below_random_play():
    for reference in ([500, 500], [9, 9], [20, 20]):
        _, scores = fitted([math.nan, reference[0]], reference)
        assert scores[0, 0] < min(0, *scores[1])
