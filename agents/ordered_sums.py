"""Keeps a graph's results the same when its ops run side by side.

TensorFlow's AddN starts its sum from whichever input no other op still holds. With ops in
parallel that depends on timing, and so does the rounding of three or more terms.
"""

import contextlib
import functools
from collections.abc import Iterator

import tensorflow as tf
from tensorflow.python.ops import gen_math_ops


def run_ops_side_by_side(count: int) -> None:
    """Sets how many independent ops run at once. Call it before TensorFlow starts."""
    tf.config.threading.set_inter_op_parallelism_threads(count)
    if count > 1:  # this pass would merge a + b + c into an AddN
        tf.config.optimizer.set_experimental_options({"arithmetic_optimization": False})


@contextlib.contextmanager
def ordered_sums() -> Iterator[None]:
    """Within this, a sum of tensors, such as of a tensor's gradients, goes from left to right."""
    original = gen_math_ops.add_n
    if tf.config.threading.get_inter_op_parallelism_threads() != 1:
        gen_math_ops.add_n = lambda inputs, name=None: functools.reduce(tf.add, inputs)
    try:
        yield
    finally:
        gen_math_ops.add_n = original
