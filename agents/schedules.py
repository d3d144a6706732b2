"""Schedules for exploration and for learning rates."""

import contextvars
import inspect
from collections.abc import Callable

import gin
import tensorflow as tf
from keras.optimizers import schedules

from agents.errors import ConfigError
from agents.settings import Fraction, Length, Positive
from replay.shares import is_share, share_of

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


def epsilon_schedule(function: EpsilonFn, pretrained: bool) -> EpsilonFn:
    """Unwraps the two schedules above, since gin's wrapper would cost as much as a whole step.

    A trained policy has had its decay. A user's own schedule stays as it is.
    """
    inner = inspect.unwrap(function)
    if inner not in (linearly_decaying_epsilon, constant_epsilon):
        return function
    return constant_epsilon if pretrained else inner


planned_updates = contextvars.ContextVar[int | None]("planned_updates", default=None)
"""Those of the latest agent. Like gin's bindings, a schedule reads this when it is called."""


def count_of(length: int | str, total: int | None) -> int:
    """A `Length` as a number, given the run's."""
    if not isinstance(length, str):
        return length
    if not is_share(length):
        raise ConfigError(f"{length!r} is no length. Give a number, or a share such as '20%'.")
    if total is None:
        raise ConfigError(
            f"{length!r} is a share of the run, whose length this agent does not know. Bind a"
            " number in its place, or give the Task its planned_steps."
        )
    return share_of(length, total)


@gin.configurable(denylist=["updates"])
def cosine_decay(
    updates: tf.Tensor,
    initial: Positive = 1e-3,
    decay_updates: Length = 100_000,
    final_fraction: Fraction = 0.1,
) -> tf.Tensor:
    """A learning rate that falls along half a cosine, then stays at its final value."""
    progress = tf.cast(updates, tf.float32) / count_of(decay_updates, planned_updates.get())
    return schedules.CosineDecay(float(initial), 1, final_fraction)(progress)


@gin.configurable(denylist=["updates"])
def linear_decay(
    updates: tf.Tensor,
    initial: Positive = 1e-3,
    decay_updates: Length = 100_000,
    final_fraction: Fraction = 0.0,
) -> tf.Tensor:
    """A learning rate that falls in a straight line, then stays at its final value."""
    length = count_of(decay_updates, planned_updates.get())
    return schedules.PolynomialDecay(float(initial), length, initial * final_fraction)(updates)
