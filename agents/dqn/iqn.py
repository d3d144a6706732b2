"""Implicit quantile networks (Dabney, Ostrovski, Silver and Munos, 2018)."""

from typing import Any, NamedTuple

import gin
import keras
import tensorflow as tf

from agents.distributions import quantile_huber_loss
from agents.dqn.base import Prediction
from agents.dqn.dc import DCAgent
from agents.losses import chosen
from agents.settings import NonNegative, PositiveInt
from replay import Batch


class Quantiles(NamedTuple):
    """Each action's return, [B, A, N], at some fractions of its distribution, [B, N]."""

    values: tf.Tensor
    fractions: tf.Tensor


@gin.configurable
class IQNAgent(DCAgent):
    """Learns the quantile function of each action's return, at fractions drawn afresh each time.

    Args:
      num_tau_samples: fractions of the online network in the loss.
      num_tau_prime_samples: fractions of the target.
      num_quantile_samples: fractions that an action's value is averaged over, to choose one.
      quantile_embedding_dim: cosines that a fraction is embedded in.
      kappa: where the loss turns from a square to a line.
    """

    loss_name = "QuantileLoss"
    fixed_settings = (*DCAgent.fixed_settings, "quantile_embedding_dim")

    def __init__(
        self,
        *args: Any,
        num_tau_samples: PositiveInt = 64,
        num_tau_prime_samples: PositiveInt = 64,
        num_quantile_samples: PositiveInt = 32,
        quantile_embedding_dim: PositiveInt = 64,
        kappa: NonNegative = 1.0,
        **kwargs: Any,
    ) -> None:
        self.num_tau_samples = num_tau_samples
        self.num_tau_prime_samples = num_tau_prime_samples
        self.num_quantile_samples = num_quantile_samples
        self.quantile_embedding_dim = quantile_embedding_dim
        self.kappa = kappa
        super().__init__(*args, **kwargs)

    def _network_arguments(self) -> dict[str, Any]:
        embedding = {"quantile_embedding_dim": self.quantile_embedding_dim}
        return {**super()._network_arguments(), **embedding}

    def _outputs(
        self, network: keras.Model, observations: tf.Tensor, training: bool = False, count: int = 0
    ) -> Quantiles:
        count = count or (self.num_tau_samples if training else self.num_quantile_samples)
        fractions = tf.random.uniform([tf.shape(observations)[0], count])
        return Quantiles(network((observations, fractions), training=training), fractions)

    def _q_values(self, outputs: Quantiles) -> tf.Tensor:
        return tf.reduce_mean(outputs.values, axis=2)

    def _deterministic_values(self, observations: tf.Tensor, state: Any) -> tuple[tf.Tensor, Any]:
        count = self.num_quantile_samples
        middles = (tf.range(count, dtype=tf.float32) + 0.5) / count
        fractions = tf.tile(middles[None], [tf.shape(observations)[0], 1])
        values = self.online_network((observations, fractions))
        return self._q_values(Quantiles(values, fractions)), state

    def _target(self, batch: Batch) -> tf.Tensor:
        # One pass through the torso serves both draws: that for the action, and the target's.
        counts = [self.num_quantile_samples, self.num_tau_prime_samples]
        both = self._outputs(self.target_network, batch.next_observations, count=sum(counts))
        choosing, target = map(Quantiles, *(tf.split(part, counts, axis=-1) for part in both))
        action = self._next_action(batch, self._q_values(choosing))
        return batch.rewards[:, None] + batch.discounts[:, None] * chosen(target.values, action)

    def _loss(self, batch: Batch, prediction: Prediction, targets: tf.Tensor) -> tf.Tensor:
        values, fractions = prediction.outputs
        return quantile_huber_loss(chosen(values, batch.actions), fractions, targets, self.kappa)
