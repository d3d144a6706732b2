"""Makes `tf.random` inside a traced hook follow the run's seed.

TensorFlow's random ops keep their state inside the kernel, where no checkpoint reaches, and XLA
ignores their seeds. While a hook runs they are swapped for stateless ops, keyed by a seed that
each call draws from a NumPy generator.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf
from tensorflow.python.ops import gen_random_ops

from agents.errors import ConfigError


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


def _refuse_inside_a_loop() -> None:
    graph = tf.compat.v1.get_default_graph()
    while graph is not None:
        if type(graph).__name__.startswith("While"):
            raise ConfigError(
                "A traced hook calls tf.random inside a TensorFlow loop, where every pass would"
                " draw the same numbers. Draw them all before the loop."
            )
        graph = getattr(graph, "outer_graph", None)


@contextlib.contextmanager
def seeded_by(seed: Callable[[], tf.Tensor]) -> Iterator[None]:
    """Within this, the i-th random op is keyed by `seed()`, an int32 pair, plus i."""
    draws = 0

    def key() -> tf.Tensor:
        nonlocal draws
        _refuse_inside_a_loop()
        draws += 1
        return seed() + [0, draws]

    replacements = _stateless_ops(key)
    originals = {name: getattr(gen_random_ops, name) for name in replacements}
    vars(gen_random_ops).update(replacements)
    try:
        yield
    finally:
        vars(gen_random_ops).update(originals)


def refuse_hidden_state(name: str, op_types: set[str]) -> None:
    """Refuses the random ops that `seeded_by` does not cover."""
    for op_type in sorted(op_types):
        if op_type.startswith(("Random", "Multinomial", "TruncatedNormal", "ParameterizedTrunc")):
            raise ConfigError(
                f"{name} draws from the {op_type} op, whose state no checkpoint can save. Keep a"
                " tf.random.Generator on the agent, or use a tf.random.stateless_* function."
            )
