"""The path of a GPU, on a second logical device."""

import numpy as np
import pytest
import tensorflow as tf

from agents import DQNAgent, Observations
from agents.errors import NonFiniteError
from agents.graph.compiled import Compiled
from agents.schedules import constant_epsilon
from tests.support import build, linear_agent, transitions


@pytest.fixture
def agent():
    with tf.device("CPU:1"):
        yield linear_agent(
            DQNAgent, [1.0, 3.0], [0.0, 0.0], min_replay_history=0, update_period=1,
            epsilon_fn=constant_epsilon, epsilon_train=0.0,
        )  # fmt: skip


def test_a_step_brings_back_nothing_but_the_action_values(agent, monkeypatch):
    shapes, call = [], Compiled.__call__

    def noting(*args, **kwargs):
        outputs = call(*args, **kwargs)
        shapes.append([output.shape for output in outputs])
        return outputs

    monkeypatch.setattr(Compiled, "__call__", noting)
    for _ in range(2):
        assert agent.act(Observations(np.array([0]), np.zeros((1, 2), np.float32))) == [1]
        agent.observe(transitions([0, 0], 1, 0.0))
        agent.learn()
    assert shapes == [[(1, 2)], [], [(1, 2)], []]
    assert agent.metrics()["Losses/HuberLoss"] == pytest.approx(2.5, abs=1e-2)  # |0 - 3| - 1/2
    assert agent.online_network.get_weights()[1][1] < 3


def test_a_loss_that_is_never_read_back_still_stops_the_run(agent):
    agent.observe(transitions([0, 0], 1, np.inf))
    agent.learn()
    with pytest.raises(NonFiniteError, match="A recent loss"):
        agent.metrics()


def test_tf32_is_a_setting():
    for wanted in (False, True):
        build("cartpole.gin", f"Runner.tf32 = {wanted}")
        assert tf.config.experimental.tensor_float_32_execution_enabled() == wanted
