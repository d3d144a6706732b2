"""Schedules for exploration and for learning rates."""

import math
from collections.abc import Callable

import gin
import tensorflow as tf

from agents.settings import Fraction, Positive, PositiveInt

EpsilonFn = Callable[[int, int, int, float], float]
"""(decay_period, step, warmup_steps, epsilon) -> the epsilon for that step."""

_EPSILON_ARGUMENTS = ["decay_period", "step", "warmup_steps", "epsilon"]


@gin.register(denylist=_EPSILON_ARGUMENTS)
def linearly_decaying_epsilon(
    decay_period: int, step: int, warmup_steps: int, epsilon: float
) -> float:
    """1 during the warm-up, then a straight line to `epsilon` over `decay_period` steps."""
    left = (decay_period + warmup_steps - step) / decay_period
    return epsilon + (1 - epsilon) * min(max(left, 0.0), 1.0)


@gin.register(denylist=_EPSILON_ARGUMENTS)
def constant_epsilon(decay_period: int, step: int, warmup_steps: int, epsilon: float) -> float:
    """`epsilon` from the first step on."""
    return epsilon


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
