from types import SimpleNamespace

import numpy as np
import pytest

from agents import DQNAgent, Transitions
from runners.run.overestimation import Overestimation
from runners.storage.curves import read_scalars
from tests.support import TINY_DQN, events, linear_agent, train_here, transitions, vector_task


def gap(rewards, end, clip=False):
    """Of one episode, whose first state is valued at 7 and whose last at 40."""
    agent = SimpleNamespace(gamma=0.5, expected_returns=lambda values, _: values)
    follower = Overestimation(agent, 1, clip)
    for step, reward in enumerate(rewards, 1):
        last = step == len(rewards)
        fields = (0, 7.0, 0, reward, 40.0, last and end == "over", last and end == "limit", last)
        follower.follow(Transitions(*(np.array([field]) for field in fields)))
        state, follower = follower.get_state(), Overestimation(agent, 1, clip)
        follower.set_state(state)
    return follower.mean


def test_the_gap_is_the_value_less_the_discounted_return():
    assert gap([2.0, 4.0], "over") == 7 - (2 + 4 / 2)


def test_rewards_are_clipped_as_in_training():
    assert gap([2.0, 4.0], "over", clip=True) == 7 - (1 + 1 / 2)


def test_a_time_limit_bootstraps():
    assert gap([2.0, 4.0], "limit") == 7 - (2 + 4 / 2 + 40 / 4)


def test_every_tenth_state_counts():
    assert gap([0.0] * 10 + [1024.0], "over") == ((7 - 1) + (7 - 1024)) / 2


def test_the_td_error_and_the_gradient_norm_are_logged():
    settings = {"task": vector_task(diagnostics=True), "min_replay_history": 0, "update_period": 1}
    agent = linear_agent(DQNAgent, [1.0, 9.0], [0.0, 0.0], **settings)
    agent.observe(transitions([2, 2], 0, 6))
    agent.learn()
    # The error is 6 - 1. Huber's slope of 1 gives the bias a gradient of 1, and each weight 2.
    assert agent.metrics().items() >= {"Train/TDError": 5, "Train/GradientNorm": 3}.items()


def test_a_run_logs_them_only_if_asked_and_our_reader_agrees_with_tensorboards(tmp_path):
    tags = {"Train/TDError", "Train/GradientNorm", "Eval/QMinusReturn"}
    for asked in (False, True):
        folder = tmp_path / str(asked)
        train_here(folder, "cartpole.gin", *TINY_DQN, f"Runner.diagnostics = {asked}")
        ours, theirs = read_scalars(folder), events(folder)
        assert tags & set(ours) == (tags if asked else set())
        assert set(ours) == set(theirs.Tags()["scalars"])
        for tag, points in ours.items():
            assert np.transpose(points) == pytest.approx(
                np.array([(e.step, e.value) for e in theirs.Scalars(tag)])
            )
