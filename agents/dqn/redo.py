"""ReDo: recycling dormant units (Sokar et al., 2023)."""

from typing import Any

import gin
import keras
import numpy as np
import tensorflow as tf

from agents.dqn.dc import DCAgent
from agents.settings import Length, NonNegative
from networks import hidden_layers

_SAMPLES = 256


@gin.configurable
class ReDoAgent(DCAgent):
    """Now and then gives each dormant unit new inputs, outputs of 0, and a new optimizer state.

    Args:
      period: updates between those times.
      threshold: a unit is dormant if its mean activity is at most this share of its layer's.
      recycle: False only logs the share of dormant units.
    """

    def __init__(
        self,
        *args: Any,
        period: Length = 1000,
        threshold: NonNegative = 0.1,
        recycle: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self.recycling_period = self.in_updates(period)
        self.dormancy_threshold, self.recycle = threshold, recycle
        hidden = hidden_layers(self.online_network)
        self.recycled_layers = [each.layer for each in hidden]
        self.probe = keras.Model(self.online_network.inputs[0], [each.activity for each in hidden])
        self.activities = self.compile(self._activities, self._observation_spec())

    def _after_each_update(self) -> None:
        super()._after_each_update()
        if self.updates % self.recycling_period == 0:
            batch = self.replay.gather(self.rng.integers(len(self.replay), size=_SAMPLES))
            activities = self.activities(batch.observations)
            dormant = [each <= self.dormancy_threshold * each.mean() for each in activities]
            self.log("Train/DormantShare", np.concatenate(dormant).mean())
            if self.recycle:
                self.reset_units(dict(zip(self.recycled_layers, dormant, strict=True)))

    def _activities(self, observations: tf.Tensor) -> list[tf.Tensor]:
        """For each layer, each unit's mean absolute output."""
        layers = [tf.cast(each, tf.float32) for each in tf.nest.flatten(self.probe(observations))]
        return [tf.reduce_mean(tf.abs(each), range(len(each.shape) - 1)) for each in layers]
