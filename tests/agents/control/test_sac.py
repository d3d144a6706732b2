import math

import keras
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from agents import SACAgent
from replay import Batch
from tests.support import vector_task


def linear_actor(observations, size):
    return keras.layers.Dense(size)(observations), keras.layers.Dense(size)(observations)


def linear_critic(observations, actions):
    return keras.layers.Dense(1)(actions)[:, 0]


def test_one_update_worked_by_hand(monkeypatch):
    monkeypatch.setattr(tf.random, "normal", tf.ones)
    rates = dict.fromkeys(("actor", "critic", "temperature"), lambda: keras.optimizers.SGD(0.1))
    agent = SACAgent(
        vector_task(1, spaces.Box(0, 4, (1,))), actor=linear_actor, critic=linear_critic, tau=0.25,
        initial_temperature=0.5, standardize_observations=False, reward_scale=2.0,
        **{f"{name}_optimizer": rate for name, rate in rates.items()},
    )  # fmt: skip
    # With noise 1 and deviation 1, the action is tanh(atanh(0.6)), where the slope is 0.64.
    mean = math.atanh(0.6) - 1
    agent.actor.set_weights([np.array(x) for x in ([[0]], [mean], [[0]], [0])])
    networks = (*agent.critics, *agent.target_critics)  # each is slope * action + bias
    for network, (slope, bias) in zip(networks, [(2, 1), (0, 9), (0, 7), (5, 1)], strict=True):
        network.set_weights([np.array([[slope]]), np.array([bias])])
    density = -0.5 - math.log(2 * math.pi) / 2 - math.log(0.64)
    # The lower target critic says 4, not 7. This reward, doubled, makes the target 3.
    reward = (3 - 0.5 * (4 - 0.5 * density)) / 2
    zero = tf.zeros([1, 1])
    stored = tf.constant([[3.0]])  # 0.5, once [0, 4] is mapped to [-1, 1]
    _, errors = agent._train_op(
        Batch(zero, stored, *tf.constant([[reward], [0.5]]), zero, tf.ones(1))
    )

    def weights(network):
        return [weight.item() for weight in network.get_weights()]

    # The errors are 3 - 2 and 3 - 9. Under their mean square, a bias moves by 0.1 * its error.
    assert errors.numpy() == pytest.approx([1])
    expected = [(2.05, 1.1), (-0.3, 8.4), (0.5125, 5.525), (3.675, 2.85)]
    np.testing.assert_allclose(list(map(weights, networks)), expected, atol=1e-5)
    # The actor climbs the first critic, the lower: 2.05 * 0.64, less 0.5 * 2 * 0.6 for the density.
    # Its log deviation gains the same, and 0.5 more for the entropy.
    assert weights(agent.actor) == pytest.approx([0, mean + 0.0712, 0, 0.1212], abs=1e-5)
    # The entropy, -density, is above its target of -1, so the temperature falls.
    assert float(agent.log_temperature) == pytest.approx(math.log(0.5) - 0.1 * (1 - density))
