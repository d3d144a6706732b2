"""Pure, unreduced losses. B is the batch size and A the number of actions."""

import math
from collections.abc import Sequence

import gin
import tensorflow as tf

from agents.errors import ConfigError
from agents.settings import Positive


def chosen(values: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
    """Each row's entry for its action. [B, A, ...], [B] -> [B, ...]."""
    # A mask has a dense gradient, where tf.gather's is sparse and not deterministic on a GPU.
    mask = tf.one_hot(actions, values.shape[1], on_value=True, off_value=False, dtype=tf.bool)
    mask = tf.reshape(mask, [-1, values.shape[1], *[1] * (len(values.shape) - 2)])
    return tf.reduce_sum(tf.where(mask, values, tf.zeros([], values.dtype)), axis=1)


def td_errors(q: tf.Tensor, actions: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """How far each chosen action's value is from its target. [B, A], [B], [B] -> [B]."""
    values = chosen(q, actions)
    require_shape("The target", targets, values.shape)
    return tf.stop_gradient(targets) - values


@gin.configurable(denylist=["errors"])
def huber_loss(errors: tf.Tensor, delta: Positive = 1.0) -> tf.Tensor:
    """Half the square up to `delta`, and linear beyond. Keeps the shape."""
    size = tf.abs(errors)
    inner = tf.minimum(size, delta)
    return 0.5 * inner * inner + delta * (size - inner)


@gin.configurable(denylist=["errors"])
def squared_error(errors: tf.Tensor) -> tf.Tensor:
    """The square. Keeps the shape."""
    return tf.square(errors)


def gaussian_log_density(x: tf.Tensor, mean: tf.Tensor, deviation: tf.Tensor | float) -> tf.Tensor:
    """The log density of a diagonal Gaussian. [..., D] -> [...]."""
    z = (x - mean) / deviation
    return tf.reduce_sum(-0.5 * z * z - tf.math.log(deviation) - 0.5 * math.log(2 * math.pi), -1)


def tanh_log_slope(x: tf.Tensor) -> tf.Tensor:
    """log(1 - tanh(x) ** 2), summed over the last axis and stable for large x."""
    return tf.reduce_sum(2.0 * (math.log(2.0) - x - tf.nn.softplus(-2.0 * x)), -1)


def z_scores(values: tf.Tensor) -> tf.Tensor:
    """Less their mean, and over their sample deviation. [B] -> [B]."""
    centred = values - tf.reduce_mean(values)
    return centred / (tf.sqrt(tf.reduce_sum(centred * centred) / (values.shape[0] - 1)) + 1e-8)


def require_shape(what: str, tensor: tf.Tensor, shape: Sequence[int | None]) -> None:
    """Stops [B] and [B, 1] from broadcasting in silence."""
    if not tensor.shape.is_compatible_with(shape):
        raise ConfigError(f"{what} has shape {tensor.shape}, but must have shape {tuple(shape)}.")


def mean_of_added(added: Sequence[tf.Tensor]) -> tf.Tensor:
    """One scalar for what a network's regularizers and `add_loss` gave."""
    return tf.reduce_mean([tf.cast(tf.reduce_mean(each), tf.float32) for each in added])
