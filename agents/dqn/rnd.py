"""Random network distillation (Burda et al., 2019)."""

from typing import Any

import gin
import keras
import numpy as np
import tensorflow as tf
from gymnasium.wrappers.utils import RunningMeanStd

from agents.dqn.dc import DCAgent
from agents.optimizers import FusedAdam
from agents.settings import NonNegative, Positive, PositiveInt
from agents.task import Transitions


@gin.configurable
class RNDAgent(DCAgent):
    """Adds to each reward how badly a learner predicts a fixed random network's view of its result.

    Args:
      bonus_weight: the bonus is this times the error, over the deviation of all errors so far.
      width: of the two layers of each network.
      learning_rate: the predictor's. It takes one step on each batch of new observations.
    """

    def __init__(
        self, *args: Any, bonus_weight: NonNegative = 0.1, width: PositiveInt = 64,
        learning_rate: Positive = 1e-3, **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(*args, **kwargs)
        shape = self.task.observation_space.shape
        self.bonus_weight = bonus_weight
        self.seen_moments, self.error_moments = RunningMeanStd(shape=shape), RunningMeanStd()
        self.predictor, self.random_network = _embedding(shape, width), _embedding(shape, width)
        self.random_network.trainable = False
        self.predictor_optimizer = FusedAdam(learning_rate, 0.9, 0.999, 1e-8, None, False, False)
        self.predictor_optimizer.build(self.predictor.trainable_variables)
        self.distil = self.compile(self._distil, tf.TensorSpec([None, *shape]), xla=True)

    def _prepare_transitions(self, transitions: Transitions) -> Transitions:
        seen, moments = transitions.next_observations, self.seen_moments
        moments.update(seen)
        (errors,) = self.distil(np.clip((seen - moments.mean) / np.sqrt(moments.var + 1e-8), -5, 5))
        self.error_moments.update(errors)
        bonus = self.bonus_weight * errors / np.sqrt(self.error_moments.var + 1e-8)
        self.log("Train/Bonus", bonus)
        return super()._prepare_transitions(
            transitions._replace(rewards=transitions.rewards + bonus)
        )

    def _distil(self, seen: tf.Tensor) -> tf.Tensor:
        """Each observation's error, [N], before the step that learns from it."""
        return self.predictor_optimizer.minimize(
            lambda: tf.reduce_mean(tf.square(self.predictor(seen) - self.random_network(seen)), 1),
            self.predictor.trainable_variables,
        )


def _embedding(shape: tuple[int, ...], width: int) -> keras.Model:
    layers = [keras.layers.Flatten(), keras.layers.Dense(width, "relu"), keras.layers.Dense(width)]
    return keras.Sequential([keras.Input(shape), *layers])
