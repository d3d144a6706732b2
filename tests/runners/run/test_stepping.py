import multiprocessing
from contextlib import closing
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest

from runners.environments.pool import EnvironmentPool
from runners.run.stepping import catch_up, train_step
from tests.support import TINY_DQN, build, run_steps, train_here, vector_task


def scribe(overlap, calls):
    return SimpleNamespace(
        task=vector_task(overlap=overlap),
        act=lambda observations: calls.append("act") or np.zeros(1, int),
        observe=lambda transitions: calls.append("observe"),
        learn=lambda: calls.append("learn"),
    )


@pytest.mark.parametrize(
    ("overlap", "order"),
    [
        (False, "act observe learn act observe learn"),
        (True, "act learn observe act learn observe learn"),
    ],
)
def test_overlap_learns_one_step_late(overlap, order):
    agent, pool = (
        scribe(overlap, calls := []),
        EnvironmentPool(lambda: gymnasium.make("CartPole-v1"), 1, (0,), 9),
    )
    pool.reset()
    for _ in range(2):
        train_step(agent, pool, [0])
    catch_up(agent)
    assert calls == order.split()


def test_an_environment_steps_while_the_agent_learns():
    both = multiprocessing.get_context("fork").Barrier(2, timeout=60)

    def make():
        env = gymnasium.make("CartPole-v1")
        return gymnasium.wrappers.TransformReward(env, lambda reward: reward + 0 * both.wait())

    agent = scribe(True, [])
    agent.learn = both.wait
    with closing(EnvironmentPool(make, 1, (0,), 9, overlap=True)) as pool:
        pool.reset()
        assert train_step(agent, pool, [0])[0].rewards.tolist() == [1.0]


def test_overlap_loses_no_update(tmp_path):
    bindings = ("Runner.overlap = True", "Runner.num_envs = 2", "Runner.evaluation_episodes = 0")
    agent = train_here(tmp_path, "cartpole.gin", *TINY_DQN, *bindings).agent
    # Steps 52, 56, ... 400 update, and 80, 120, ... 400 sync.
    assert (agent.steps, agent.updates, agent.syncs) == (400, 88, 9)


def test_an_overwritten_slot_keeps_the_priority_of_its_new_transition():
    experiment = build(
        "d3qn.gin", "Runner.overlap = True", "ReplayBuffer.replay_capacity = 4",
        "ReplayBuffer.batch_size = 4", "DQNAgent.min_replay_history = 4",
    )  # fmt: skip
    agent, told = experiment.agent, []
    agent.replay.sampler.update = lambda slots, errors: told.append((slots.tolist(), len(errors)))
    run_steps(experiment, 8).close()
    # Equal priorities draw each slot once. Steps 6 and 7 then land in slots 1 and 2.
    assert told == [([0, 1, 2, 3], 4), ([0, 2, 3], 3), ([0, 1, 3], 3)]
