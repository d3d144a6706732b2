import math

import keras
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from agents import ConfigError, Minibatch, Observations, PPOAgent, PQNAgent, Transitions
from agents.on_policy.policies import Gaussian
from networks import Standardize
from networks.layers import standardizers
from tests.support import build, linear_network, run_steps, vector_task

BRIEF = ("OnPolicyAgent.rollout_steps = 8", "OnPolicyAgent.epochs = 2")


def tensors(*values):
    return [tf.constant(value, tf.float32) for value in values]


def test_the_ppo_loss_by_hand():
    agent = PPOAgent(vector_task(), normalize_advantages=False, entropy_weight=0.1)
    # Each action had 1/2, and now has 3/4 or 1/4: ratios of 1.5, 1.5, 0.5 and 0.5.
    logits, values, returns, old = tensors(
        [[math.log(3), 0]] * 4, [0, 0, 0, 5], [3, -1, 3, -1], [1] * 4
    )
    extras = {"behaviour": tf.zeros([4, 2]), "drawn": tf.constant([0, 0, 1, 1])}
    loss = agent._loss(Minibatch(None, None, returns, old, extras), (logits, values))
    # Advantages of 2, -2, 2, -2. The clip binds only where it makes the objective smaller.
    policy = -np.array([1.2 * 2, 1.5 * -2, 0.5 * 2, 0.8 * -2])
    entropy = -(0.75 * math.log(0.75) + 0.25 * math.log(0.25))
    assert loss.numpy() == pytest.approx(policy + np.array([9, 1, 9, 36]) / 4 - 0.1 * entropy)


def test_a_clipped_value_takes_the_larger_error():
    agent = PPOAgent(vector_task(), value_clip=1.0)
    returns, old, values = tensors([5, 0], [0, 0], [4, 4])
    loss = agent._value_loss(Minibatch(None, None, returns, old, {}), values)
    assert loss.numpy().tolist() == [(5 - 1) ** 2 / 2, 4**2 / 2]


def test_a_gaussian_plays_within_the_bounds_and_is_judged_by_the_unclipped_draw():
    policy = Gaussian(spaces.Box(np.float32([0, -np.inf]), np.float32([10, np.inf])))
    assert policy.action(np.float32([[0.5, 7], [3, -7]])).tolist() == [[7.5, 7], [10, -7]]
    outputs, drawn = tensors([[1, 0, math.log(2), 0]], [[3, 0]])
    density = -0.5 - math.log(2) - math.log(2 * math.pi)  # one deviation of 2 away, and none of 1
    assert policy.log_probability(outputs, None, drawn).numpy() == pytest.approx(density)
    assert policy.entropy(outputs, None).numpy() == pytest.approx(
        math.log(2 * 2 * math.pi * math.e)
    )


def test_pqn_learns_from_the_real_last_observation_and_the_legal_actions():
    seen = []

    class Spy(PQNAgent):
        def _returns(self, *arguments):
            seen.append(super()._returns(*arguments))
            return seen[-1]

    task = vector_task(action_mask="m")
    agent = Spy(task, network=linear_network, rollout_steps=3, minibatches=1, gamma=0.5)
    agent.trace_decay = 0.5
    agent.network.set_weights([np.eye(2), np.zeros(2)])  # Q is the observation
    steps = [  # from, to, the mask there, and whether a time limit follows
        ([0, 0], [2, 99], [1, 0], False),
        ([2, 99], [4, 8], [1, 1], True),
        ([77, 77], [99, 6], [0, 1], False),
    ]
    ids, mask, no = np.arange(1), [1, 1], np.array([False])
    for before, after, next_mask, cut in steps:
        before, after, cut = np.float32([before]), np.float32([after]), np.array([cut])
        actions = agent.act(Observations(ids, before, infos=[{"m": mask}]))
        fields = ids, before, actions, np.ones(1), after, no, cut, cut
        agent.observe(Transitions(*fields, infos=[{"m": next_mask}]))
        agent.learn()
        mask = next_mask
    assert seen[0].ravel().tolist() == [1 + (2 + 5) / 4, 1 + 8 / 2, 1 + 6 / 2]
    assert agent.updates == 4


@pytest.mark.parametrize("config", ["ppo.gin", "pqn.gin"])
def test_no_illegal_action_is_taken(config):
    experiment = build(config, *BRIEF, "Runner.action_mask = 'action_mask'", game="Taxi-v4")
    run_steps(experiment, 64)
    rollout = experiment.agent._collector.rollout
    assert experiment.agent.updates == 2 * 2 * 4 and not rollout.extras["legal"].all()
    assert np.take_along_axis(rollout.extras["legal"], rollout.actions[..., None], 2).all()
    assert all(np.isfinite(w).all() for w in experiment.agent.network.get_weights())


def test_acting_and_learning_agree_on_the_probabilities():
    """So the first update of a rollout sees ratios of 1."""
    once = ("OnPolicyAgent.epochs = 1", "OnPolicyAgent.minibatches = 1")
    bindings = (*BRIEF, *once, "mlp_torso.standardize = False", "linear_decay.initial = 0.1")
    experiment = build("ppo_continuous.gin", *bindings)
    run_steps(experiment, 24)
    assert experiment.agent.metrics()["Train/ApproximateKL"] == pytest.approx(0, abs=1e-6)


def test_a_scaler_follows_all_that_it_has_seen():
    layer, values = Standardize(), np.random.default_rng(0).normal(3, 2, (50, 2))
    layer(keras.Input((2,)))
    for part in np.split(values, [5, 30]):
        layer.follow(part)
    assert layer.mean.numpy() == pytest.approx(values.mean(axis=0), rel=1e-5)
    assert layer.deviation.numpy() == pytest.approx(values.std(axis=0), rel=1e-5)


def test_a_scaler_takes_no_placeholder_for_data():
    layer = Standardize()
    layer(keras.Input((1,)))
    layer.follow(np.zeros((10, 1)))
    layer.follow(np.tile([[0.01], [-0.01]], (45, 1)))
    assert layer.deviation.numpy() == pytest.approx([0.01 * 0.9**0.5], rel=1e-3)


def test_normalised_observations_are_clipped_at_ten():
    (scaler, *_) = standardizers(build("ppo_continuous.gin").agent.network)
    assert scaler(np.float32([[-99, 3, 99]])).numpy().tolist() == [[-10, 3, 10]]


@pytest.mark.parametrize(
    ("config", "binding", "game", "phrase"),
    [
        ("ppo.gin", "OnPolicyAgent.minibatches = 300", None, "too few steps"),
        ("pqn.gin", "Runner.seed = 0", "Pendulum-v1", "PQN needs discrete actions"),
        ("ppo.gin", "Runner.action_mask = 'm'", "Pendulum-v1", "needs Discrete actions"),
        ("ppo.gin", "Runner.dataset = 'a-v0'", None, "needs an agent that learns from replay"),
        ("ppo.gin", "ReplayBuffer.batch_size = 3", None, "nothing in this run uses"),
        ("ppo.gin", "create_agent.variants = [@FBAgent]", None, "cannot go on top"),
        (
            "ppo.gin",
            "PPOAgent.network = @q_network\nq_network.torso = @mlp_torso",
            None,
            "must be @actor_critic_network",
        ),
    ],
)
def test_a_setting_that_cannot_work_is_named(config, binding, game, phrase):
    with pytest.raises(ConfigError, match=phrase):
        build(config, binding, game=game)
