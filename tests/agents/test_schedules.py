"""Lengths that are given as a share of the run."""

import pytest
import tensorflow as tf

from agents import ConfigError, PeriodicResetAgent
from tests.support import build, linear_agent, slow_but_for

UPDATES = {  # those that each file's rate falls over
    "cql": 20_000,
    "drqn": 5_000,
    "fast": 40_000,
    "ppo": 9_280,
    "ppo_atari": 156_800,
    "ppo_continuous": 30_720,
    "pqn": 15_520,
    "pqn_atari": 156_800,
    "tuned/acrobot": 28_000,
    "tuned/atari": 20_000,
    "tuned/cartpole": 15_000,
    "tuned/control": 10_500,  # (50,000 - 8,000) / 4
    "tuned/iqn_cartpole": 24_000,
    "tuned/minatar": 31_075,  # (998,400 - 4,000) / 32
    "tuned/mountaincar": 30_000,
    "tuned/qr_cartpole": 30_000,
    "tuned/taxi": 6_000,
}


@pytest.mark.parametrize("name", slow_but_for(UPDATES, "tuned/cartpole"))
def test_a_shipped_share_is_its_number_at_the_shipped_length(name):
    experiment = build(f"{name}.gin")
    (share,) = (text for key, text in experiment.settings.items() if key.endswith("decay_updates"))
    assert experiment.agent.in_updates(share.strip("'")) == UPDATES[name]


def test_the_rate_follows_the_length_of_the_run():
    agent = build("ppo.gin", "OnPolicyAgent.epochs = 10").agent  # 580 rollouts of 40 updates
    rates = []
    for updates in (0, 11_600, 23_200):
        agent.optimizer.iterations.assign(tf.constant(updates, tf.int64))
        rates.append(agent.optimizer.learning_rate)
    assert rates == pytest.approx([2.5e-4, 1.25e-4, 0])


def test_beta_reaches_one_at_its_share_of_the_run():
    bindings = ("PrioritizedSampler.beta_increment = '50%'", "Runner.num_iterations = 1")
    sampler = build("d3qn.gin", *bindings).agent.replay.sampler  # 9,000 updates, from a beta of 0
    sampler._updates = 2_250
    assert sampler.beta == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("files", "binding", "phrase"),
    [
        (["ppo.gin"], "linear_decay.decay_updates = 8", "falls to 0 well before"),
        (["ppo.gin"], "linear_decay.decay_updates = 'half'", "a share of the run"),
        (
            ["cartpole.gin", "variants/periodic_reset.gin"],
            "PeriodicResetAgent.period = 60_000",
            "too few for a reset",
        ),
    ],
)
def test_a_schedule_that_does_not_fit_the_run_is_refused(files, binding, phrase):
    with pytest.raises(ConfigError, match=phrase):
        build(files, binding)


def test_a_share_needs_a_length():
    with pytest.raises(ConfigError, match="planned_steps"):
        linear_agent(PeriodicResetAgent, [0], [0])
