"""The screen of 10 by 10 cells, as bits.

A *line* is an int32 whose bit x stands for column x. A thing that has left the screen is the line
0, so it needs no flag. A *board* is [N, 10]: a line for each row, from the top.
"""

import numpy as np
import tensorflow as tf

SIZE = 10
FULL = 2**SIZE - 1
LEFTMOST, RIGHTMOST = 1, 2 ** (SIZE - 1)
PLACES = np.arange(SIZE, dtype=np.int32)
"""The numbers of the rows, or of the columns."""


def line(x: tf.Tensor) -> tf.Tensor:
    """The line that has only column x."""
    return tf.bitwise.left_shift(1, x)


def edge(rightward: tf.Tensor) -> tf.Tensor:
    """Where a thing that goes that way comes in."""
    return tf.where(rightward, LEFTMOST, RIGHTMOST)


def ahead(lines: tf.Tensor, rightward: tf.Tensor) -> tf.Tensor:
    """The lines, one column on."""
    return tf.where(rightward, lines * 2 & FULL, tf.bitwise.right_shift(lines, 1))


def meet(lines: tf.Tensor, others: tf.Tensor | int) -> tf.Tensor:
    return tf.not_equal(lines & others, 0)


def only(condition: tf.Tensor, values: tf.Tensor | int) -> tf.Tensor:
    """The values where the condition holds, and 0 elsewhere."""
    return tf.where(condition, values, 0)


def count(conditions: tf.Tensor) -> tf.Tensor:
    """[N, K] -> [N, 1]."""
    return tf.reduce_sum(only(conditions, 1), axis=1, keepdims=True)


def some(conditions: tf.Tensor) -> tf.Tensor:
    """[N, K] -> [N, 1]."""
    return tf.reduce_any(conditions, axis=1, keepdims=True)


def union(lines: tf.Tensor) -> tf.Tensor:
    """[N, K, ...] -> [N, 1, ...]. TensorFlow has no reduction by `|`, so this folds in halves."""
    while (size := lines.shape[1]) > 1:
        lines = lines[:, : (size + 1) // 2] | lines[:, size // 2 :]
    return lines


def board(lines: tf.Tensor, rows: tf.Tensor | int) -> tf.Tensor:
    """Draws K things, each in its row. [N, K], [N, K] -> [N, 10]."""
    return union(only(tf.equal(tf.expand_dims(rows, -1), PLACES), lines[..., None]))[:, 0]


def picture(boards: list[tf.Tensor]) -> tf.Tensor:
    """A channel for each board. -> uint8 [N, 10, 10, channels]."""
    lines = tf.stack(boards, axis=-1)[:, :, None]
    return tf.cast(tf.bitwise.right_shift(lines, PLACES[:, None]) & 1, tf.uint8)
