"""Keeps a graph's sums in one order, so that its results repeat.

TensorFlow's AddN starts its sum from whichever input no other op still holds. That depends on the
order in which ops happen to run, even on one thread, and so does the rounding of three or more
terms.
"""

import contextlib
import functools
from collections.abc import Iterator

import tensorflow as tf
from tensorflow.python.ops import gen_math_ops


def keep_sums_apart() -> None:
    """Turns off the graph optimization that would merge a + b + c into an AddN."""
    tf.config.optimizer.set_experimental_options({"arithmetic_optimization": False})


@contextlib.contextmanager
def ordered_sums() -> Iterator[None]:
    """Within this, a sum of tensors, such as of a tensor's gradients, goes from left to right."""
    original = gen_math_ops.add_n
    gen_math_ops.add_n = lambda inputs, name=None: functools.reduce(tf.add, inputs)
    try:
        yield
    finally:
        gen_math_ops.add_n = original
