"""Packs the fields of a step into one row of 32-bit words, so that one op stores or fetches it."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

_PLACES = np.arange(32, dtype=np.uint32)
_BITS = np.uint32(1) << _PLACES


def apart(values: tf.Tensor) -> tf.Tensor:
    """Has XLA compute these whole. It would fuse their ops into a later loop, which is slower."""
    return xla.optimization_barrier(values)[0] if not tf.executing_eagerly() else values


class Field(NamedTuple):
    """One that is `binary` holds only 0 and 1, and takes a bit for each."""

    shape: tuple[int, ...]
    dtype: np.dtype
    binary: bool = False

    @property
    def words(self) -> int:
        size = math.prod(self.shape)
        return -(-size // 32) if self.binary else size * max(self.dtype.itemsize // 4, 1)

    def pack(self, values: tf.Tensor) -> tf.Tensor:
        """[N, *shape] -> [N, words]."""
        flat = tf.reshape(apart(tf.cast(values, self.dtype)), [-1, math.prod(self.shape)])
        if self.binary:
            bits = tf.pad(tf.cast(flat, tf.uint32), [(0, 0), (0, -flat.shape[1] % 32)])
            return tf.reduce_sum(apart(tf.reshape(bits, [-1, self.words, 32])) * _BITS, axis=2)
        wide = flat if self.dtype.itemsize >= 4 else tf.cast(flat, tf.float32)
        return tf.reshape(tf.bitcast(wide, tf.uint32), [-1, self.words])

    def unpack(self, words: tf.Tensor) -> tf.Tensor:
        """[N, words] -> [N, *shape]."""
        if self.binary:
            bits = apart(tf.bitwise.right_shift(apart(words)[:, :, None], _PLACES) & 1)
            values = tf.reshape(bits, [-1, 32 * self.words])[:, : math.prod(self.shape)]
        elif self.dtype.itemsize == 8:
            values = tf.bitcast(tf.reshape(words, [-1, 2]), self.dtype)
        else:
            values = tf.bitcast(words, self.dtype if self.dtype.itemsize == 4 else tf.float32)
        return tf.reshape(tf.cast(values, self.dtype), [-1, *self.shape])


class Layout:
    """Where each field lies in a row."""

    def __init__(self, fields: Mapping[str, Field]) -> None:
        self.fields = dict(fields)
        ends = np.cumsum([field.words for field in fields.values()]).tolist()
        self.starts = dict(zip(fields, [0, *ends], strict=False))
        self.width = ends[-1]

    def pack(self, values: Mapping[str, tf.Tensor]) -> tf.Tensor:
        return tf.concat([field.pack(values[name]) for name, field in self.fields.items()], axis=1)

    def unpack(self, rows: tf.Tensor, name: str) -> tf.Tensor:
        field, start = self.fields[name], self.starts[name]
        return field.unpack(rows[:, start : start + field.words])
