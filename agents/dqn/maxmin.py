"""Maxmin Q-learning (Lan et al., 2020)."""

from collections.abc import Callable
from typing import Any

import gin
import keras
import tensorflow as tf

from agents.dqn.base import Prediction
from agents.dqn.dc import DCAgent
from agents.losses import chosen
from agents.settings import PositiveInt
from replay import Batch


@gin.configurable
class MaxminAgent(DCAgent):
    """N networks, [B, A, N]. It acts on their minimum, and bootstraps from it.

    Each sample trains one of them, picked at random, so that each has a batch of its own.

    Args:
      num_networks: N.
    """

    fixed_settings = (*DCAgent.fixed_settings, "num_networks")

    def __init__(self, *args: Any, num_networks: PositiveInt = 2, **kwargs: Any) -> None:
        self.num_networks = num_networks
        super().__init__(*args, **kwargs)

    def _create_network(self, factory: Callable[..., keras.Model]) -> keras.Model:
        create, seen = super()._create_network, self._observation_input()
        members = [create(factory)(seen) for _ in range(self.num_networks)]
        return keras.Model(seen, keras.ops.stack(members, axis=2))

    def _q_values(self, outputs: tf.Tensor) -> tf.Tensor:
        return tf.reduce_min(outputs, axis=2)

    def _loss(self, batch: Batch, prediction: Prediction, targets: tf.Tensor) -> tf.Tensor:
        members = tf.random.uniform(targets.shape, 0, self.num_networks, tf.int32)
        return self.loss(targets - chosen(chosen(prediction.outputs, batch.actions), members))
