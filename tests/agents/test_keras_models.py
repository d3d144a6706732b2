"""A Keras model means the same to every agent, or the agent refuses it."""

import numpy as np
import pytest

from agents import ConfigError
from tests.support import build, run_steps, slow_but_for

DQN = ("q_network.torso", "DQNAgent.min_replay_history = 10", "DQNAgent.target_update_period = 10")
CONTROL = "action_value_network.torso", "ContinuousAgent.min_replay_history = 10"
AGENTS = {
    "dqn": ("d3qn.gin", *DQN),
    "dc": ("d3qn.gin", *DQN, "create_agent.agent = @DCAgent"),
    "c51": ("tuned/c51_cartpole.gin", *DQN),
    "actor_critic": ("pendulum.gin", "deterministic_actor.torso", *CONTROL),
    "sac": ("tuned/pendulum.gin", "gaussian_actor.torso", *CONTROL, "SACAgent.tau = 1"),
}


def trained(name, *settings, steps=20):
    config, *bindings = AGENTS[name]
    bindings = [f"{b} = @keras_torso" if b.endswith("torso") else b for b in bindings]
    experiment = build(config, "import my_networks", *bindings, *settings)
    run_steps(experiment, steps)
    return experiment.agent


def learners(agent):
    return [agent.policy_network, *getattr(agent, "critics", []), *[getattr(agent, "critic", 0)]]


def weights(network, name):
    return [weight.numpy() for weight in network.weights if weight.name == name]


@pytest.mark.parametrize("name", slow_but_for(AGENTS, "sac"))
def test_regularizers_and_batch_statistics_count(name):
    # Under this penalty every step of Adam goes towards 0, whatever the task's own loss says.
    settings = ("keras_torso.l2 = 1e9", "keras_torso.norm = True")
    before, agent = trained(name, *settings, steps=0), trained(name, *settings)
    for old, new in zip(*(filter(None, learners(each)) for each in (before, agent)), strict=True):
        assert weights(new, "moving_mean")[0].all()
        start, now = (weights(network, "kernel")[0] for network in (old, new))
        shrunk = (np.abs(now) < np.abs(start))[np.abs(start) > 0.05]
        assert shrunk.all()
    targets = getattr(agent, "target_critics", None) or [getattr(agent, "target_network", None)]
    for online, target in zip(getattr(agent, "critics", learners(agent)), targets, strict=False):
        if target is not None:
            np.testing.assert_array_equal(*(weights(n, "moving_mean") for n in (online, target)))


@pytest.mark.parametrize("name", ["dc", "actor_critic", "sac"])
@pytest.mark.slow
def test_dropout_is_on_in_the_trained_call_alone(name):
    plain, dropping = trained(name), trained(name, "keras_torso.dropout = 0.5")
    kernels = (weights(agent.policy_network, "kernel")[0] for agent in (plain, dropping))
    assert not np.array_equal(*kernels)
    ones = np.ones((1, *plain.task.observation_space.shape), np.float32)
    act = getattr(dropping, "q_values", dropping.policy(dropping.rng))
    assert np.array_equal(act(ones), act(ones))


@pytest.mark.parametrize(
    ("config", "network", "setting", "phrase"),
    [
        ("es.gin", "evolution_policy", "l2 = 1.0", "no gradient to minimise them"),
        ("es.gin", "evolution_policy", "dropout = 0.5", "dropout would be off"),
        ("ppo.gin", "actor_critic_network", "dropout = 0.5", "two different policies"),
        ("ppo.gin", "actor_critic_network", "norm = True", "two different policies"),
    ],
)
def test_a_layer_that_an_agent_cannot_honour_is_refused(config, network, setting, phrase):
    with pytest.raises(ConfigError, match=phrase):
        build(
            config, "import my_networks", f"{network}.torso=@keras_torso", f"keras_torso.{setting}"
        )
