import numpy as np
import pytest

from agents.on_policy.returns import RewardScale, gae, q_lambda


def column(*values):
    return np.array(values)[:, None]


# Step 1 meets a time limit, step 3 terminates, and step 4 is the rollout's last.
REWARDS, VALUES = column(1.0, 2, 3, 4, 5), column(10.0, 20, 30, 40, 50)
NEXT = column(20.0, 8, 40, 999, 6)
TERMINATED, TRUNCATED = column(0, 0, 0, 1, 0) > 0, column(0, 1, 0, 0, 0) > 0


def test_gae_bootstraps_from_a_time_limit_and_no_trace_crosses_it():
    # With gamma 0.5 the TD errors are 1, -14, -7, -36 and -42. Each trace is 0.5 * 0.5.
    advantages = gae(REWARDS, VALUES, NEXT, TERMINATED, TRUNCATED, 0.5, 0.5)
    assert advantages.ravel().tolist() == [1 - 14 / 4, -14, -7 - 36 / 4, -36, -42]


def test_q_lambda_mixes_the_next_value_with_the_next_return():
    # The ends are 2 + 0.5 * 8, 4 and 5 + 0.5 * 6. Before them, r + 0.5 * (0.75 Q' + 0.25 G').
    returns = q_lambda(REWARDS, NEXT, TERMINATED, TRUNCATED, 0.5, 0.25)
    assert returns.ravel().tolist() == [1 + (15 + 1.5) / 2, 6, 3 + (30 + 1) / 2, 4, 8]


@pytest.mark.parametrize("seed", range(5))
def test_the_two_agree_where_the_next_value_is_the_next_steps_own(seed):
    rng = np.random.default_rng(seed)
    rewards, values, following = rng.normal(size=(3, 30, 4))
    terminated, truncated = rng.random((2, 30, 4)) < 0.15
    following[:-1] = np.where((terminated | truncated)[:-1], following[:-1], values[1:])
    rest = terminated, truncated, rng.random(), rng.random()
    assert values + gae(rewards, values, following, *rest) == pytest.approx(
        q_lambda(rewards, following, *rest)
    )


def test_rewards_are_scaled_by_the_deviation_of_their_discounted_sums():
    # The sums are 2, 0.5 * 2 + 5 = 6, and after the end 2 and 6 again: a deviation of 2.
    scaled = RewardScale(1)(column(2.0, 5, 2, 5), column(0, 1, 0, 0) > 0, 0.5)
    assert scaled.ravel() == pytest.approx([1, 2.5, 1, 2.5], rel=1e-3)
