"""Bootstrapped DQN (Osband et al., 2016), with randomised priors (Osband et al., 2018)."""

from collections.abc import Callable
from typing import Any

import gin
import keras
import numpy as np
import tensorflow as tf

from agents.dqn.base import Prediction
from agents.dqn.dc import DCAgent
from agents.losses import chosen
from agents.masks import legal_only
from agents.settings import Fraction, NonNegative, PositiveInt
from agents.task import Turn
from replay import Batch


@gin.configurable
class BootstrappedAgent(DCAgent):
    """K heads, [B, A, K], of which one acts for a whole episode. Evaluation goes by their mean.

    Args:
      num_heads: K.
      prior_scale: the weight of a fixed random network that is added to the trained one.
      share: the chance that a head learns from a transition.
    """

    fixed_settings = (*DCAgent.fixed_settings, "num_heads", "prior_scale")

    def __init__(
        self,
        *args: Any,
        num_heads: PositiveInt = 10,
        prior_scale: NonNegative = 3.0,
        share: Fraction = 0.5,
        **kwargs: Any,
    ) -> None:
        self.num_heads, self.prior_scale, self.head_share = num_heads, prior_scale, share
        super().__init__(*args, **kwargs)
        self.add_state("head", np.int32(0), in_evaluation=False)
        self.replay.add_extra("learners", [num_heads])

    def _network_arguments(self) -> dict[str, Any]:
        return {**super()._network_arguments(), "atoms": self.num_heads}

    def _create_network(self, factory: Callable[..., keras.Model]) -> keras.Model:
        trained, prior = super()._create_network(factory), super()._create_network(factory)
        prior.trainable, seen = False, self._observation_input()
        return keras.Model(seen, trained(seen) + self.prior_scale * prior(seen))

    def _act_op(self, turn: Turn) -> tf.Tensor:
        if turn.training:
            count = tf.shape(turn.first)[0]
            drawn = tf.random.uniform([count], 0, self.num_heads, tf.int32)
            heads = turn.state["head"] = tf.where(turn.first, drawn, turn.state["head"])
            values = self._outputs(self.online_network, turn.observations)
            turn.q_values = chosen(tf.transpose(values, [0, 2, 1]), heads)
            turn.extras["learners"] = tf.random.uniform([count, self.num_heads]) < self.head_share
        return super()._act_op(turn)

    def _q_values(self, outputs: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(outputs, axis=2)

    def _target(self, batch: Batch) -> tf.Tensor:
        values = self._outputs(self.target_network, batch.next_observations)
        judge = (
            self._outputs(self.online_network, batch.next_observations) if self.double else values
        )
        best = tf.one_hot(tf.argmax(legal_only(judge, batch), axis=1), self.num_actions, axis=1)
        return batch.rewards[:, None] + batch.discounts[:, None] * tf.reduce_sum(best * values, 1)

    def _loss(self, batch: Batch, prediction: Prediction, targets: tf.Tensor) -> tf.Tensor:
        losses = self.loss(targets - chosen(prediction.outputs, batch.actions))
        return tf.reduce_mean(batch.extras["learners"] * losses, axis=1)
