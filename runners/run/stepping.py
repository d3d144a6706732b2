"""One step of training, the same in a run and in `gimlet check`."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from agents.task import Transitions
from runners.environments.player import Episode
from runners.environments.pool import EnvironmentPool

if TYPE_CHECKING:  # it imports TensorFlow, which must wait until its logs are quiet
    from agents.protocol import Agent


def train_step(
    agent: "Agent",
    pool: EnvironmentPool,
    env_ids: Sequence[int],
    clip_rewards: bool = False,
    noise: Callable[[int], np.ndarray] | None = None,
) -> tuple[Transitions, list[Episode]]:
    """Acts once in each of `env_ids`, and learns. The episodes that ended have unclipped returns.

    With overlap, the agent learns from the step before, while the environments take this one.
    `noise` gives that many numbers to add to the rewards.
    """
    overlap, observations = agent.task.overlap, pool.observe(env_ids)
    actions = agent.act(observations)
    transitions, ended = pool.step(observations, actions, agent.learn if overlap else None)
    if clip_rewards:
        np.clip(transitions.rewards, -1.0, 1.0, out=transitions.rewards)
    if noise:
        transitions.rewards[:] += noise(len(env_ids))
    agent.observe(transitions)
    if not overlap:
        agent.learn()
    return transitions, ended


def catch_up(agent: "Agent") -> None:
    """Learns from an iteration's last step, which has no next one to overlap with."""
    if agent.task.overlap:
        agent.learn()
