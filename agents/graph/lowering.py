"""Convolutions and pooling in ops that XLA runs well on a CPU. Its own are several times slower."""

import contextlib
import itertools
from typing import Any

import tensorflow as tf

from agents.graph.internals import replacing

SLOW_OPS = {"Conv2D", "MaxPool"}
_CONVOLUTION, _MAX_POOL = tf.nn.convolution, tf.nn.max_pool


def as_matrix_products() -> contextlib.AbstractContextManager[None]:
    """Within this, Keras' layers are traced to the same values by other ops."""
    return replacing(tf.nn, convolution=_convolution, max_pool=_max_pool)


def _convolution(
    images: tf.Tensor, kernel: tf.Tensor, strides: Any, padding: str, **options: Any
) -> tf.Tensor:
    """A product of the kernel with each window of the images."""
    plain = options.get("data_format") == "NHWC" and set(options.get("dilations", [1])) == {1}
    if not plain or set(strides) != {1} or images.shape[3] != kernel.shape[2]:
        return _CONVOLUTION(images, kernel, strides, padding, **options)
    height, width, _, filters = kernel.shape
    if padding == "SAME":
        margins = [((size - 1) // 2, size // 2) for size in (height, width)]
        images = tf.pad(images, [(0, 0), *margins, (0, 0)])
    rows, columns = images.shape[1] - height + 1, images.shape[2] - width + 1
    corners = itertools.product(range(height), range(width))
    windows = tf.concat([images[:, i : i + rows, j : j + columns] for i, j in corners], axis=3)
    products = tf.reshape(windows, [-1, windows.shape[3]]) @ tf.reshape(kernel, [-1, filters])
    return tf.reshape(products, [-1, rows, columns, filters])


def _max_pool(images: tf.Tensor, size: Any, strides: Any, padding: str, layout: str) -> tf.Tensor:
    """A window that is the whole image is a maximum. Ties share its gradient."""
    if layout == "NHWC" and padding == "VALID" and tuple(size) == tuple(images.shape[1:3]):
        return tf.reduce_max(images, axis=[1, 2], keepdims=True)
    return _MAX_POOL(images, size, strides, padding, layout)
