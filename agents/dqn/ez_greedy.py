"""Temporally extended exploration (Dabney, Ostrovski and Barreto, 2021)."""

from typing import Any

import gin
import numpy as np

from agents.dqn.base import DQNAgent
from agents.settings import NonNegative, PositiveInt
from agents.task import Transitions
from agents.turns import Turn, random_actions


@gin.configurable
class EZGreedyAgent(DQNAgent):
    """With probability epsilon, takes a random action and holds it for a random number of steps.

    Args:
      exponent: a hold of n steps has a chance in proportion to n ** -exponent.
      longest_hold: the most steps of a hold.
    """

    def __init__(
        self,
        *args: Any,
        exponent: NonNegative = 2.0,
        longest_hold: PositiveInt = 100,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        chances = np.arange(1.0, longest_hold + 1) ** -exponent
        self._cumulative_chances = chances.cumsum() / chances.sum()
        self._holds: dict[int, tuple[int, int]] = {}  # by environment: the action, and steps left

    def _actions_for(self, turn: Turn) -> np.ndarray:
        if not turn.training:
            return super()._actions_for(turn)
        epsilon, turn.epsilon = turn.epsilon, 0.0
        actions = super()._actions_for(turn)
        for i, env_id in enumerate(turn.env_ids.tolist()):
            held = self._holds.get(env_id)
            if held and turn.legal is not None and not turn.legal[i, held[0]]:
                del self._holds[env_id]
            if env_id not in self._holds and turn.rng.random() < epsilon:
                steps = 1 + int(self._cumulative_chances.searchsorted(turn.rng.random()))
                self._holds[env_id] = (int(random_actions(turn, [i], self.num_actions)[0]), steps)
            if env_id in self._holds:
                actions[i], steps = self._holds.pop(env_id)
                if steps > 1:
                    self._holds[env_id] = (int(actions[i]), steps - 1)
        return actions

    def observe(self, transitions: Transitions) -> None:
        super().observe(transitions)
        for env_id in transitions.env_ids[transitions.episode_over].tolist():
            self._holds.pop(env_id, None)
