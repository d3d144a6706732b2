"""Schedules for exploration and for learning rates."""

import inspect
import math
from collections.abc import Callable

import gin
import tensorflow as tf

from agents.settings import Fraction, Positive, PositiveInt

EpsilonFn = Callable[[int, int, int, float], float]
"""(decay_period, step, warmup_steps, epsilon) -> the epsilon for that step."""

_with_no_settings = gin.register(denylist=["decay_period", "step", "warmup_steps", "epsilon"])


@_with_no_settings
def linearly_decaying_epsilon(
    decay_period: int, step: int, warmup_steps: int, epsilon: float
) -> float:
    """1 during the warm-up, then a straight line to `epsilon` over `decay_period` steps."""
    left = (decay_period + warmup_steps - step) / decay_period
    return epsilon + (1 - epsilon) * min(max(left, 0.0), 1.0)


@_with_no_settings
def constant_epsilon(decay_period: int, step: int, warmup_steps: int, epsilon: float) -> float:
    """`epsilon` from the first step on."""
    return epsilon


def without_gin(function: EpsilonFn) -> EpsilonFn:
    """Unwraps the two schedules above: gin's wrapper would cost as much as a whole step."""
    inner = inspect.unwrap(function)
    return inner if inner in (linearly_decaying_epsilon, constant_epsilon) else function


@gin.configurable(denylist=["updates"])
def cosine_decay(
    updates: tf.Tensor,
    initial: Positive = 1e-3,
    decay_updates: PositiveInt = 100_000,
    final_fraction: Fraction = 0.1,
) -> tf.Tensor:
    """A learning rate that falls along half a cosine, then stays at its final value."""
    progress = tf.minimum(tf.cast(updates, tf.float32) / decay_updates, 1.0)
    return initial * (final_fraction + (1 - final_fraction) * (1 + tf.cos(math.pi * progress)) / 2)


@gin.configurable(denylist=["updates"])
def linear_decay(
    updates: tf.Tensor,
    initial: Positive = 1e-3,
    decay_updates: PositiveInt = 100_000,
    final_fraction: Fraction = 0.0,
) -> tf.Tensor:
    """A learning rate that falls in a straight line, then stays at its final value."""
    left = tf.maximum(1 - tf.cast(updates, tf.float32) / decay_updates, 0.0)
    return initial * (final_fraction + (1 - final_fraction) * left)
