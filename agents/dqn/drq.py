"""Data-regularised Q-learning (Kostrikov, Yarats and Fergus, 2020)."""

from typing import Any

import gin
import tensorflow as tf

from agents.dqn.dc import DCAgent
from agents.settings import Count, NonNegative
from networks import Images
from replay import Batch


@tf.function(jit_compile=True, autograph=False)  # TensorFlow's own gather is five times slower
def shift(images: tf.Tensor, offsets: tf.Tensor, rows: int = 1) -> tf.Tensor:
    """Moves each image's window by its `offsets`, [B, 2], repeating its edge. `rows` is an axis."""
    for axis in (rows, rows + 1):
        size = images.shape[axis]
        indices = tf.clip_by_value(tf.range(size) + offsets[:, axis - rows, None], 0, size - 1)
        images = tf.gather(images, indices, axis=axis, batch_dims=1)
    return images


@gin.configurable
class DrQAgent(DCAgent):
    """Learns from images that are each shifted and brightened at random. It acts on plain ones.

    Args:
      max_shift: the most pixels that an image moves in each direction.
      intensity_noise: each image is multiplied by 1 + this * a normal draw, clipped to [-2, 2].
    """

    def __init__(
        self, *args: Any, max_shift: Count = 4, intensity_noise: NonNegative = 0.05, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        if len(self.task.observation_space.shape) < 2:
            raise self.task.mismatch("DrQAgent needs images, and the observations are vectors")
        self._rows = 1 + Images().channels_first(self.task.observation_space.shape)
        self.max_shift = max_shift
        self.intensity_noise = intensity_noise

    def _network_arguments(self) -> dict[str, Any]:
        # A uint8 input would round the brightened pixels, and wrap those above 255.
        return {**super()._network_arguments(), "observation_dtype": "float32"}

    def _train_op(self, batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
        now, then = self._augment(batch.observations), self._augment(batch.next_observations)
        return super()._train_op(batch._replace(observations=now, next_observations=then))

    def _augment(self, images: tf.Tensor) -> tf.Tensor:
        size, rank = images.shape[0], len(images.shape)
        offsets = tf.random.uniform([size, 2], -self.max_shift, self.max_shift + 1, tf.int32)
        noise = tf.clip_by_value(tf.random.normal([size, *[1] * (rank - 1)]), -2.0, 2.0)
        return tf.cast(shift(images, offsets, self._rows), tf.float32) * (
            1 + self.intensity_noise * noise
        )
