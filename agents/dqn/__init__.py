"""DQN in `base`, then one file for each idea."""

from agents.dqn.base import DQNAgent, Prediction

__all__ = ["DQNAgent", "Prediction"]
