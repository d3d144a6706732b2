"""A discount that starts low and rises (François-Lavet et al., 2015; Schwarzer et al., 2023)."""

import math
from typing import Any

import gin
import tensorflow as tf

from agents.dqn.dc import DCAgent
from agents.errors import ConfigError
from agents.settings import Length, Positive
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
        rise_period: Length = "25%",
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        if not 0 < self.gamma < 1:
            raise ConfigError(
                f"DQNAgent.gamma is {self.gamma}, but a rising discount needs one between 0 and 1."
            )
        if initial_gamma >= self.gamma:
            self.refuse(
                f"The discount would stay at DQNAgent.gamma, {self.gamma}. For it to rise, set"
                f" RisingDiscountAgent.initial_gamma, {initial_gamma}, below that."
            )
        self.initial_gamma = min(initial_gamma, self.gamma)
        self.rise_period = self.in_steps(rise_period)

    def _train_op(self, batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
        done = tf.minimum(tf.cast(self.steps, tf.float32) / self.rise_period, 1.0)
        gamma = 1 - (1 - self.initial_gamma) ** (1 - done) * (1 - self.gamma) ** done
        self.log("Train/Discount", gamma)
        power = tf.math.log(gamma) / math.log(self.gamma)  # turns each gamma ** n into the new one
        if batch.sequence:
            steps = batch.sequence
            batch = batch._replace(sequence=steps._replace(discounts=steps.discounts**power))
        return super()._train_op(batch._replace(discounts=batch.discounts**power))
