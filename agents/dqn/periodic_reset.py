"""Periodic resets, with the schedules of BBF (Schwarzer et al., 2023)."""

from typing import Any

import gin

from agents.dqn.dc import DCAgent
from agents.settings import Decay, Fraction, PositiveInt
from networks import torso_of


@gin.configurable
class PeriodicResetAgent(DCAgent):
    """Resets the head and part of the torso. Then n and gamma move back to `DQNAgent`'s.

    n, and gamma's distance from 1, each change by the same factor at every update.

    Args:
      period: updates between resets.
      keep: the share of each weight of the torso that stays.
      initial_horizon: n at the start and after a reset.
      initial_gamma: the discount then, unless `DQNAgent.gamma` is lower.
      recovery: the updates until both are back.
    """

    def __init__(
        self, *args: Any, period: PositiveInt = 40_000, keep: Fraction = 0.5,
        initial_horizon: PositiveInt = 10, initial_gamma: Decay = 0.97,
        recovery: PositiveInt = 10_000, **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(*args, **kwargs)
        self.reset_period, self.torso_share, self.recovery = period, keep, recovery
        self.horizons = initial_horizon, self.update_horizon
        self.gamma_gaps = 1 - min(initial_gamma, self.gamma), 1 - self.gamma
        self.torso_weights = torso_of(self.online_network).trainable_weights
        self._follow_schedules()

    def _after_each_update(self) -> None:
        super()._after_each_update()
        if self.updates % self.reset_period == 0:
            torso = set(map(id, self.torso_weights))
            head = [w for w in self.online_network.trainable_weights if id(w) not in torso]
            self.reset_weights(self.torso_weights, self.torso_share, in_target=True)
            self.reset_weights(head, in_target=True)
        self._follow_schedules()
        self.log("Train/UpdateHorizon", self.update_horizon)
        self.log("Train/Discount", self.gamma)

    def _follow_schedules(self) -> None:
        done = min(self.updates % self.reset_period / self.recovery, 1.0)
        self.update_horizon = round(self.horizons[0] ** (1 - done) * self.horizons[1] ** done)
        self.gamma = 1 - self.gamma_gaps[0] ** (1 - done) * self.gamma_gaps[1] ** done
