import numpy as np
import pytest
import tensorflow as tf

from agents import Observations
from agents.evolution import ascent_direction, fitness
from tests.support import build, transitions

SMALL = ("EvolutionAgent.population_size = 6", "mlp_torso.hidden = [8]")


def test_the_gradient_points_uphill_on_a_quadratic():
    noise, peak = np.random.default_rng(0).normal(size=(2000, 3)), np.array([3.0, -4.0, 0.0])
    scores = fitness(-np.square(0.05 * noise - peak).sum(axis=1))
    direction = ascent_direction(tf.constant(scores), tf.constant(noise), 0.05).numpy()
    # z-scores leave the unit vector towards the peak, divided by sigma.
    np.testing.assert_allclose(direction * 0.05, [0.6, -0.8, 0], atol=0.06)


def test_fitness_as_z_scores_and_as_ranks():
    assert fitness(np.array([1.0, 5.0])).tolist() == [-1, 1]
    assert fitness(np.array([900.0, 1, 2, 2, 3]), True).tolist() == [
        0.5,
        -0.5,
        -0.125,
        -0.125,
        0.25,
    ]


def generation(agent, returns):
    assert list(agent.active_envs(1)) == list(range(6))
    steps = transitions(np.zeros(6), 0, 0, count=6, truncated=True)
    agent.observe(steps._replace(rewards=np.array(returns, float)))
    agent.learn()
    assert not agent.active_envs(1)
    agent.end_iteration()
    return np.concatenate([weight.ravel() for weight in agent.network.get_weights()])


def test_a_generation_moves_towards_the_best_and_equal_returns_give_no_step():
    agent = build("es.gin", *SMALL, "EvolutionAgent.mirrored = True").agent
    start = generation(agent, [0.1] * 6)
    moved = generation(agent, [1, 0, 0, -1, 0, 0])
    members = np.concatenate([m.numpy().reshape(6, -1) for m in agent.members], axis=1)
    np.testing.assert_allclose(members[:3] + members[3:], [2 * start] * 3, atol=1e-6)
    # Adam's first step is its rate, 0.1, along the sign of the gradient.
    np.testing.assert_allclose(moved - start, 0.1 * np.sign(members[0] - start), atol=1e-3)
    assert np.array_equal(generation(agent, [7] * 6), moved)


def test_the_batched_population_equals_its_members_one_by_one():
    agent = build("es.gin", *SMALL, game="my_envs:Wide-v0").agent
    agent.active_envs(1)
    ids, values = np.array([4, 1]), np.float32([[1, 2, 3], [-1, 0, 1]])
    actions = agent.act(Observations(ids, values))
    for member, observation, action in zip(ids, values, actions, strict=True):
        agent.network.set_weights([weights[member] for weights in agent.members])
        assert action == pytest.approx(agent.network(observation[None]).numpy()[0], abs=1e-4)
