"""A running mean and variance for traced hooks."""

from collections.abc import Sequence

import keras
import tensorflow as tf


class Moments:
    """Of each element, over all the rows so far. It starts as Gymnasium's `RunningMeanStd` does."""

    def __init__(self, shape: Sequence[int]) -> None:
        self.mean = keras.Variable(tf.zeros(shape, tf.float64), trainable=False)
        self.var = keras.Variable(tf.ones(shape, tf.float64), trainable=False)
        self.count = keras.Variable(1e-4, dtype="float64", trainable=False)

    def update(self, rows: tf.Tensor) -> None:
        """Takes [N, *shape]."""
        mean, variance = tf.nn.moments(tf.cast(rows, tf.float64), axes=[0])
        count = tf.cast(tf.shape(rows)[0], tf.float64)
        share, shift = count / self.count.assign_add(count), mean - self.mean
        self.mean.assign_add(share * shift)
        self.var.assign((1 - share) * (self.var + share * shift**2) + share * variance)

    @property
    def deviation(self) -> tf.Tensor:
        return tf.cast(tf.sqrt(self.var + 1e-8), tf.float32)

    def z_scores(self, rows: tf.Tensor) -> tf.Tensor:
        return (tf.cast(rows, tf.float32) - tf.cast(self.mean, tf.float32)) / self.deviation
