"""Self-predictive representations (Schwarzer et al., 2021)."""

from typing import Any

import gin
import keras
import tensorflow as tf

from agents.dqn.base import Prediction
from agents.dqn.dc import DCAgent
from agents.settings import NonNegative, PositiveInt
from networks import torso_of
from replay import Batch


@gin.configurable
class SPRAgent(DCAgent):
    """Also learns to predict, from the actions, the target torso's features of the next steps.

    Args:
      jumps: how many steps ahead.
      weight: of the loss, which is 1 minus the cosine of each prediction, summed over the steps.
      width: of the projection in which they are compared, and of the model's hidden layer.
    """

    fixed_settings = (*DCAgent.fixed_settings, "jumps", "width")

    def __init__(
        self,
        *args: Any,
        jumps: PositiveInt = 5,
        weight: NonNegative = 2.0,
        width: PositiveInt = 64,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self.spr_weight = weight
        self.replay.draw_sequences(1 + jumps)
        self.encoder, self.target_encoder = map(
            torso_of, (self.online_network, self.target_network)
        )
        size = self.encoder.output.shape[-1]
        self.transition = _dense(size + self.num_actions, width, size)
        self.projection, self.target_projection = _dense(size, width), _dense(size, width)
        self.spr_head = _dense(width, width)
        self.add_target(self.projection, self.target_projection)

    @property
    def trainable_variables(self) -> list[Any]:
        own = (self.transition, self.projection, self.spr_head)
        return super().trainable_variables + [w for net in own for w in net.trainable_variables]

    def _auxiliary_loss(self, batch: Batch, prediction: Prediction) -> tf.Tensor:
        steps, latents = batch.sequence, [tf.cast(self.encoder(batch.observations), tf.float32)]
        for actions in tf.unstack(tf.one_hot(steps.actions[:, :-1], self.num_actions), axis=1):
            latents.append(self.transition(tf.concat([latents[-1], actions], axis=1)))
        ahead = tf.concat(tf.unstack(steps.observations[:, 1:], axis=1), axis=0)  # step by step
        wanted = tf.stop_gradient(self.target_projection(self.target_encoder(ahead)))
        predicted = self.spr_head(self.projection(tf.concat(latents[1:], axis=0)))
        cosines = tf.reduce_sum(tf.nn.l2_normalize(predicted, 1) * tf.nn.l2_normalize(wanted, 1), 1)
        weights = tf.reshape(tf.transpose(steps.weights[:, 1:]), [-1])
        loss = tf.reduce_sum(weights * (1 - cosines)) / batch.weights.shape[0]
        self.log("Losses/SPRLoss", loss)
        return super()._auxiliary_loss(batch, prediction) + self.spr_weight * loss


def _dense(inputs: int, *sizes: int) -> keras.Model:
    """Dense layers with a ReLU between them."""
    hidden = [keras.layers.Dense(size, "relu") for size in sizes[:-1]]
    return keras.Sequential([keras.Input((inputs,)), *hidden, keras.layers.Dense(sizes[-1])])
