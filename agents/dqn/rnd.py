"""Random network distillation (Burda et al., 2019)."""

from typing import Any

import gin
import keras
import tensorflow as tf

from agents.dqn.dc import DCAgent
from agents.moments import Moments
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

    fixed_settings = (*DCAgent.fixed_settings, "width")

    def __init__(
        self,
        *args: Any,
        bonus_weight: NonNegative = 0.1,
        width: PositiveInt = 64,
        learning_rate: Positive = 1e-3,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        shape = self.task.observation_space.shape
        self.bonus_weight = bonus_weight
        self.seen_moments, self.error_moments = Moments(shape), Moments(())
        self.predictor, self.random_network = _embedding(shape, width), _embedding(shape, width)
        self.random_network.trainable = False
        self.predictor_optimizer = FusedAdam(learning_rate, 0.9, 0.999, 1e-8, None, False, False)
        self.predictor_optimizer.build(self.predictor.trainable_variables)

    def _store_op(self, transitions: Transitions) -> Transitions:
        self.seen_moments.update(transitions.next_observations)
        seen = tf.clip_by_value(self.seen_moments.z_scores(transitions.next_observations), -5, 5)
        errors = self.predictor_optimizer.minimize(
            lambda: tf.reduce_mean(tf.square(self.predictor(seen) - self.random_network(seen)), 1),
            self.predictor.trainable_variables,
        )
        self.error_moments.update(errors)
        bonus = self.bonus_weight * errors / self.error_moments.deviation
        self.log("Train/Bonus", bonus)
        return super()._store_op(transitions._replace(rewards=transitions.rewards + bonus))


def _embedding(shape: tuple[int, ...], width: int) -> keras.Model:
    layers = [keras.layers.Flatten(), keras.layers.Dense(width, "relu"), keras.layers.Dense(width)]
    return keras.Sequential([keras.Input(shape), *layers])
