"""Periodic resets, with the schedules of BBF (Schwarzer et al., 2023)."""

import math
from typing import Any

import gin

from agents.dqn.dc import DCAgent
from agents.settings import Decay, Fraction, Length, PositiveInt
from networks import encoder_weights


@gin.configurable
class PeriodicResetAgent(DCAgent):
    """Resets the network, but for part of its encoder. Then n and gamma move back to `DQNAgent`'s.

    n, and gamma's distance from 1, each change by the same factor at every update. As in BBF, a
    reset is skipped if the run has no whole period left to recover in.

    Args:
      period: updates between resets.
      keep: the share that stays of each weight before the hidden dense layer.
      initial_horizon: n at the start and after a reset.
      initial_gamma: the discount then, unless `DQNAgent.gamma` is lower.
      recovery: the updates until both are back.
    """

    def __init__(
        self,
        *args: Any,
        period: Length = "20%",
        keep: Fraction = 0.5,
        initial_horizon: PositiveInt = 10,
        initial_gamma: Decay = 0.97,
        recovery: Length = "5%",
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self.reset_period, self.recovery = self.in_updates(period), self.in_updates(recovery)
        self.encoder_share, self.encoder_weights = keep, encoder_weights(self.online_network)
        self.horizons = initial_horizon, self.update_horizon
        self.gamma_gaps = 1 - min(initial_gamma, self.gamma), 1 - self.gamma
        if self._last_reset() <= 0:
            self.refuse(
                f"PeriodicResetAgent.period is {self.reset_period:,} updates, and the run has"
                f" {self.planned_updates:,}: too few for a reset and a period to recover. Bind a"
                " share of the run, such as '20%'."
            )
        self._follow_schedules()

    def _after_each_update(self) -> None:
        super()._after_each_update()
        if self.updates % self.reset_period == 0 and self.updates <= self._last_reset():
            encoder = set(map(id, self.encoder_weights))
            rest = [w for w in self.online_network.trainable_weights if id(w) not in encoder]
            self.reset_weights(self.encoder_weights, self.encoder_share, in_target=True)
            self.reset_weights(rest, in_target=True)
        self._follow_schedules()
        self.log("Train/UpdateHorizon", self.update_horizon)
        self.log("Train/Discount", self.gamma)

    def _last_reset(self) -> float:
        """The update that has it. The last period may be 1% short, as a rounded share's is."""
        if self.planned_updates is None:
            return math.inf
        return (self.planned_updates / self.reset_period - 0.99) // 1 * self.reset_period

    def _follow_schedules(self) -> None:
        since = max(self.updates % self.reset_period, self.updates - max(self._last_reset(), 0))
        done = min(since / self.recovery, 1.0)
        self.update_horizon = round(self.horizons[0] ** (1 - done) * self.horizons[1] ** done)
        self.gamma = 1 - self.gamma_gaps[0] ** (1 - done) * self.gamma_gaps[1] ** done
