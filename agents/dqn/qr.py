"""Quantile regression DQN (Dabney, Rowland, Bellemare and Munos, 2018)."""

from typing import Any

import gin
import tensorflow as tf

from agents.distributions import quantile_huber_loss
from agents.dqn.base import Prediction
from agents.dqn.dc import DCAgent
from agents.losses import chosen
from agents.settings import NonNegative, PositiveInt
from replay import Batch


@gin.configurable
class QRAgent(DCAgent):
    """Learns evenly spaced quantiles of each action's return: [B, A, num_quantiles].

    Args:
      num_quantiles: how many.
      kappa: where the loss turns from a square to a line.
    """

    loss_name = "QuantileLoss"
    fixed_settings = (*DCAgent.fixed_settings, "num_quantiles")

    def __init__(
        self, *args: Any, num_quantiles: PositiveInt = 200, kappa: NonNegative = 1.0, **kwargs: Any
    ) -> None:
        self.num_quantiles = num_quantiles
        self.kappa = kappa
        super().__init__(*args, **kwargs)

    def _network_arguments(self) -> dict[str, Any]:
        return {**super()._network_arguments(), "atoms": self.num_quantiles}

    def _q_values(self, outputs: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(outputs, axis=2)

    def _target(self, batch: Batch) -> tf.Tensor:
        quantiles = self._outputs(self.target_network, batch.next_observations)
        action = self._next_action(batch, self._q_values(quantiles))
        return batch.rewards[:, None] + batch.discounts[:, None] * chosen(quantiles, action)

    def _loss(self, batch: Batch, prediction: Prediction, targets: tf.Tensor) -> tf.Tensor:
        midpoints = (tf.range(self.num_quantiles, dtype=tf.float32) + 0.5) / self.num_quantiles
        quantiles = chosen(prediction.outputs, batch.actions)
        return quantile_huber_loss(quantiles, midpoints, targets, self.kappa)
