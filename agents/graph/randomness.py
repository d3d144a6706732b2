"""Makes `tf.random` inside a traced hook follow the run's seed.

TensorFlow's random ops keep their state inside the kernel, where no checkpoint reaches, and XLA
ignores their seeds. While a hook runs they are swapped for stateless ops, keyed by a seed that
each call draws from a NumPy generator.
"""

import contextlib
import itertools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from agents.errors import ConfigError
from agents.graph import internals


class HiddenRandomness(ConfigError):
    """A traced hook draws numbers that would not follow the seed of each call."""


def _stateless_ops(key: Callable[[], tf.Tensor]) -> dict[str, Callable[..., Any]]:
    random = tf.random
    return {
        "random_uniform": lambda shape, dtype, **_: random.stateless_uniform(
            shape, key(), dtype=dtype
        ),
        "random_uniform_int": lambda shape, low, high, **_: random.stateless_uniform(
            shape, key(), low, high, low.dtype
        ),
        "random_standard_normal": lambda shape, dtype, **_: random.stateless_normal(
            shape, key(), dtype=dtype
        ),
        "truncated_normal": lambda shape, dtype, **_: random.stateless_truncated_normal(
            shape, key(), dtype=dtype
        ),
        "multinomial": lambda logits, count, output_dtype, **_: random.stateless_categorical(
            logits, count, key(), output_dtype
        ),
        "random_shuffle": lambda value, **_: tf.gather(
            value, tf.argsort(random.stateless_uniform(tf.shape(value)[:1], key()))
        ),
    }


def seeded_by(seed: Callable[[], tf.Tensor]) -> contextlib.AbstractContextManager[None]:
    """Within this, the i-th random op is keyed by `seed()`, an int32 pair, plus i."""
    draws = itertools.count(1)

    def key() -> tf.Tensor:
        if internals.inside_loop():
            raise ConfigError(
                "A traced hook calls tf.random inside a TensorFlow loop, where every pass would"
                " draw the same numbers. Draw them all before the loop."
            )
        return seed() + [0, next(draws)]

    return internals.replacing(internals.RANDOM_OPS, **_stateless_ops(key))


def refuse_hidden_state(name: str, op_types: set[str]) -> None:
    """Refuses the random ops that `seeded_by` does not cover."""
    for op_type in sorted(op_types) if internals.RANDOM_OPS else ():
        if op_type.startswith(("Random", "Multinomial", "TruncatedNormal", "ParameterizedTrunc")):
            raise HiddenRandomness(
                f"{name} draws from the {op_type} op, whose state no checkpoint can save. Keep a"
                " tf.random.Generator on the agent, or use a tf.random.stateless_* function."
            )
