import numpy as np
import pytest
import tensorflow as tf

from agents import Observations
from agents.losses import gaussian_log_density, tanh_log_slope
from replay import Batch
from tests.support import build, transitions


@pytest.mark.parametrize("config", ["pendulum.gin", "tuned/pendulum.gin"])
def test_actions_cover_an_uneven_box_and_stay_inside_it(config):
    agent = build(config, "mlp_torso.hidden = []", game="my_envs:Wide-v0").agent
    values = np.random.default_rng(0).normal(0, 20, (2048, 3)).astype(np.float32)
    observations = Observations(np.arange(2048), values)
    warm_up = agent.act(observations)
    agent.steps, agent.epsilon_train = 10**6, 0.0
    for actions in (warm_up, agent.act(observations), agent.policy(agent.rng)(values)):
        assert (actions >= [0, -1]).all() and (actions <= [10, 1]).all()
        assert (actions.min(0) < [0.5, -0.9]).all() and (actions.max(0) > [9.5, 0.9]).all()


def test_gaussian_log_density_is_not_capped():
    density = gaussian_log_density(tf.constant([[0.05, 0.0]]), tf.zeros([1, 2]), 0.05)
    assert density.numpy() == pytest.approx([2 * np.log(7.978846) - 0.5])


def test_tanh_log_slope_is_exact_and_stable():
    slopes = tanh_log_slope(tf.constant([[np.arctanh(0.6)], [50.0]], tf.float32))
    assert slopes.numpy() == pytest.approx([np.log(0.64), np.log(4) - 100], rel=1e-5)


def test_td_weighting_gives_each_sample_its_own_error():
    bindings = ("ActorCriticAgent.weighting = 'td_error'", "ActorCriticAgent.sigma = 1")
    agent = build("pendulum.gin", *bindings).agent
    zeros = tf.zeros([2, 3])  # the actor's mean is 0 here
    batch = Batch(zeros, tf.constant([[0.0], [2.0]]), None, None, zeros, None)
    # Log densities c and c - 2, with errors 1 and -1: the mean is 1. A broadcast would give 0.
    assert float(agent._actor_loss(batch, tf.constant([1.0, -1.0]))) == pytest.approx(-1)


@pytest.mark.slow
def test_the_scaler_is_fitted_once_on_the_first_full_buffer():
    bindings = ("ContinuousAgent.min_replay_history = 32", "ReplayBuffer.replay_capacity = 32")
    agent = build("pendulum.gin", *bindings).agent
    for t in range(64):
        agent.observe(
            transitions([(1, 5)[t % 2] if t < 32 else 99, 0, 0], [0.0], 0, truncated=True)
        )
        agent.learn()
        assert agent.updates == max(0, t - 30)
    assert agent._scaler.mean.numpy().tolist() == [3, 0, 0]
    assert agent._scaler.deviation.numpy().tolist() == [2, 1, 1]


def test_gradient_steps_multiply_the_updates():
    schedule = {"gradient_steps": 3, "update_period": 2, "min_replay_history": 4}
    bindings = (f"SACAgent.{name} = {value}" for name, value in schedule.items())
    agent = build("tuned/pendulum.gin", "mlp_torso.hidden = []", *bindings).agent
    agent.observe(transitions([0, 0, 0], [0.0], 0, count=9, truncated=True))
    agent.learn()
    assert agent.updates == 9  # three at each of steps 4, 6 and 8
