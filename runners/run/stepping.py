"""One step of training, the same in a run and in `gimlet check`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from agents import stopwatch
from agents.task import Transitions
from runners.environments.player import Episode
from runners.environments.pool import EnvironmentPool

if TYPE_CHECKING:  # it imports TensorFlow, which must wait until its logs are quiet
    from agents.protocol import Agent


def play(
    agent: "Agent",
    pool: EnvironmentPool,
    env_ids: Sequence[int],
    clip_rewards: bool,
    meanwhile: Callable[[], None] | None = None,
) -> tuple[Transitions, list[Episode]]:
    """Acts once in each of `env_ids`. Returns what the agent is to learn from, and what ended.

    The episodes keep their unclipped returns. `meanwhile` is called while the environments step.
    """
    stopwatch.switch("acting")
    observations = pool.observe(env_ids)
    actions = agent.act(observations)
    stopwatch.switch("environments")
    transitions, ended = pool.step(observations, actions, meanwhile)
    if clip_rewards:
        np.clip(transitions.rewards, -1.0, 1.0, out=transitions.rewards)
    return transitions, ended


def train_step(
    agent: "Agent",
    pool: EnvironmentPool,
    env_ids: Sequence[int],
    clip_rewards: bool = False,
    noise: Callable[[int], np.ndarray] | None = None,
) -> tuple[Transitions | None, list[Episode]]:
    """Plays one step, and learns.

    With overlap, the agent learns from the step before, while the environments take this one.
    `noise` gives that many numbers to add to the rewards. Offline, there is only the learning.
    """
    learn = partial(_learn, agent)
    if agent.task.offline:
        agent.add_offline_steps(len(env_ids))  # type: ignore[attr-defined]
        learn()
        return None, []
    overlap = agent.task.overlap
    transitions, ended = play(agent, pool, env_ids, clip_rewards, learn if overlap else None)
    if noise:
        transitions.rewards[:] += noise(len(env_ids))
    stopwatch.switch("replay")
    agent.observe(transitions)
    if not overlap:
        learn()
    return transitions, ended


def catch_up(agent: "Agent") -> None:
    """Learns from an iteration's last step, which has no next one to overlap with."""
    if agent.task.overlap:
        _learn(agent)


def _learn(agent: "Agent") -> None:
    before = stopwatch.switch("updates")
    agent.learn()
    stopwatch.switch(before)
