"""The original work's name for a DQN that minimises the losses which its network adds."""

import gin

from agents.dqn.base import DQNAgent


@gin.configurable
class DCAgent(DQNAgent):
    """The same as `DQNAgent`, which minimises them too."""
