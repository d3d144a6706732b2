import math

import numpy as np
import pytest
from scipy import stats

from runners.statistics import effects, yardstick
from runners.statistics.effects import EVERY_LOOK, Effect
from tests.simulated_comparisons import DISTRIBUTIONS, draw, ends, misses


def test_the_first_look_comes_when_a_collapse_in_one_run_of_five_has_shown():
    # 0.8 ** 20 is 0.0115, 0.8 ** 27 is 0.0121 / 5, and 0.8 ** 29 is 0.0108 / 7.
    assert [effects.first_look(rivals) for rivals in (1, 5, 7)] == [20, 27, 29]
    assert effects.effect(np.full(19, 9.0), np.zeros(19), 1, EVERY_LOOK) == (9, -math.inf, math.inf)
    assert effects.effect(np.full(20, 9.0), np.zeros(20), 1, EVERY_LOOK) == (9, 9, 9)


def test_without_skew_the_interval_is_students():
    arm = np.linspace(-3, 5, 25)
    expected = stats.ttest_1samp(arm, 0).confidence_interval(0.98)
    assert effects.interval(arm, np.zeros(25), 0.01) == pytest.approx(tuple(expected))


def test_only_the_end_that_scores_lean_towards_moves_out():
    arm = np.array([0.0] * 18 + [-10] * 2)
    plain = stats.ttest_1samp(arm, 0).confidence_interval(0.98)
    low, high = effects.interval(arm, np.zeros(20), 0.01)
    assert low < plain.low - 1
    assert high == pytest.approx(plain.high)
    assert effects.interval(np.zeros(20), arm, 0.01) == pytest.approx((-high, -low))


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


@pytest.mark.parametrize("wider", [1, 10])
@pytest.mark.parametrize("kind", DISTRIBUTIONS)
def test_equal_means_are_rarely_called_different(kind, wider):
    assert misses(*ends(*draw(kind, 1000, wider=wider, seeds=60))) <= 0.05


def test_an_arm_that_ruins_one_run_in_five_is_rarely_called_better():
    random, shape = np.random.default_rng(0), (1000, 1, 60)
    arm = np.where(random.random(shape) < 0.2, 20.0, 500)
    low, _ = ends(arm, random.normal(450, 15, shape))
    assert (low > 0).any(axis=0).mean() <= 0.05


def test_a_large_gain_is_found_among_many_arms():
    low, _ = ends(*draw("Shared seed", 20, rivals=5, shift=100, seeds=28))
    assert (low > 0).all()


def test_luck_that_both_arms_share_cancels():
    luck = np.arange(20.0) ** 2
    assert effects.paired(luck + 1, luck, 1) == (1, 1, 1)


def test_the_forecast_grows_with_the_square_of_the_noise():
    ours, theirs = np.array([[-1.0, 1, -1, 1], [-1, -1, 1, 1]])  # which do not correlate
    needed = [effects.seeds_needed(size * ours + 1, size * theirs, 0, 1) for size in (0.1, 2, 9)]
    assert needed[0] == 20
    # 2 * 2 ** 2 * 3 ** 2, where the boundary is near 3 standard errors. Half a repeat of these
    # scores adds 6% to their mean, and so takes 12% off.
    assert 0.88 * 72 < needed[1] <= 72
    assert needed[2] is None


def fitted(arm, reference, game="Mine-v0", random_play=(20, 10)):
    returns = np.array([[arm], [reference]], float)
    stick = yardstick.of_returns([game], [random_play], returns).against(returns[1], 0.1)
    return stick, stick(returns)


def test_without_a_published_scale_the_reference_counts_as_one():
    stick, scores = fitted([70, 70], [210, 230])
    assert scores == pytest.approx(np.array([[0.25, 0.25], [0.95, 1.05]]))
    assert stick.margin == 0.1


def test_the_margin_is_a_share_of_the_references_gain_on_a_published_scale():
    stick, scores = fitted([0.1, 0.1], [6.1, 6.1], "Boxing", (0, 1))  # from 0.1 to 12.1
    assert scores[1] == pytest.approx([0.5, 0.5])
    assert stick.margin == pytest.approx(0.05)


def test_a_reference_no_better_than_random_has_a_margin_all_the_same():
    stick, _ = fitted([120, 120], [9, 9])
    assert not stick.has_gain
    assert stick.margin * stick.unit.item() == pytest.approx(10)


def test_a_diverged_run_counts_below_every_other_and_below_random_play():
    for reference in ([500, 500], [9, 9], [20, 20]):
        _, scores = fitted([math.nan, reference[0]], reference)
        assert scores[0, 0] < min(0, *scores[1])
