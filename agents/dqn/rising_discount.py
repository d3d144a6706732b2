"""A discount that starts low and rises (François-Lavet et al., 2015; Schwarzer et al., 2023)."""

import math
from typing import Any

import gin

from agents.dqn.dc import DCAgent
from agents.errors import ConfigError
from agents.settings import Positive, PositiveInt
from replay import Batch


@gin.configurable
class RisingDiscountAgent(DCAgent):
    """Bootstraps with a discount whose distance from 1 shrinks exponentially, up to `gamma`.

    The rewards within an n-step return are always discounted by `gamma`.

    Args:
      initial_gamma: the discount at step 0.
      rise_period: steps until it reaches `DQNAgent.gamma`.
    """

    def __init__(
        self,
        *args: Any,
        initial_gamma: Positive = 0.97,
        rise_period: PositiveInt = 100_000,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        if not 0 < self.gamma < 1:
            raise ConfigError(
                f"DQNAgent.gamma is {self.gamma}, but a rising discount needs one between 0 and 1."
            )
        if initial_gamma > self.gamma:
            self.warn(
                f"The discount stays at DQNAgent.gamma, {self.gamma}. For it to rise, set"
                f" RisingDiscountAgent.initial_gamma, {initial_gamma}, below that."
            )
        self.initial_gamma = min(initial_gamma, self.gamma)
        self.rise_period = rise_period

    def _prepare_batch(self, batch: Batch) -> Batch:
        done = min(self.steps / self.rise_period, 1.0)
        gamma = 1 - (1 - self.initial_gamma) ** (1 - done) * (1 - self.gamma) ** done
        self.log("Train/Discount", gamma)
        discounts = batch.discounts ** math.log(gamma, self.gamma)
        return super()._prepare_batch(batch._replace(discounts=discounts))
