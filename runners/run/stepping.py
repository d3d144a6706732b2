"""One step of training, the same in a run and in `gimlet check`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from agents.task import Transitions
from runners.environments.player import Episode
from runners.environments.pool import EnvironmentPool

if TYPE_CHECKING:  # it imports TensorFlow, which must wait until its logs are quiet
    from agents.protocol import Agent


def play(
    agent: "Agent", pool: EnvironmentPool, env_ids: Sequence[int], clip_rewards: bool
) -> tuple[Transitions, list[Episode]]:
    """Acts once in each of `env_ids`. Returns what the agent is to learn from, and what ended.

    The episodes keep their unclipped returns.
    """
    observations = pool.observe(env_ids)
    transitions, ended = pool.step(observations, agent.act(observations))
    if clip_rewards:
        np.clip(transitions.rewards, -1.0, 1.0, out=transitions.rewards)
    return transitions, ended
