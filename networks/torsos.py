"""Torsos turn a batch of observations into features: [B, *shape] -> [B, F]."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any, Literal, TypeAlias

import gin
import keras
import numpy as np
from annotated_types import Ge, Gt

from networks.images import Images
from networks.layers import MotionConv2D, Scale, Standardize

Torso = Callable[[Any], Any]
Size = Annotated[int, Ge(1)]
Activation = Literal["relu", "tanh", "elu", "gelu", "silu", "sigmoid", "leaky_relu", "linear"]
InitializerName = Literal[
    "glorot_uniform", "glorot_normal", "he_uniform", "he_normal", "lecun_uniform", "lecun_normal",
    "orthogonal", "variance_scaling", "random_uniform", "random_normal",
    "truncated_normal", "zeros",
]  # fmt: skip
Initializer: TypeAlias = InitializerName | Callable[..., keras.initializers.Initializer]

_LARGEST_FLAT_IMAGE = 5000  # values; a small grid world still suits an MLP
_MOST_FOURIER_FEATURES = 1_000_000


class ObservationError(ValueError):
    """A torso does not suit the observations that it is given."""


def fresh(initializer: Initializer) -> Any:
    """A new initializer: one object used for two layers would give both the same weights."""
    made = keras.initializers.get(initializer)
    if not isinstance(made, keras.initializers.Initializer):
        return made
    return type(made).from_config(made.get_config())


def _dense_stack(
    x: Any, sizes: Sequence[int], activation: str, layer_norm: bool, initializer: Initializer
) -> Any:
    for size in sizes:
        x = keras.layers.Dense(size, kernel_initializer=fresh(initializer))(x)
        if layer_norm:
            x = keras.layers.LayerNormalization()(x)
        x = keras.layers.Activation(activation)(x)
    return x


def _scaled(images: Any) -> Any:
    return Scale(1 / Images().white(images))(images)


def _conv_stack(
    x: Any,
    layers: Sequence[tuple[int, int, int]],
    padding: str,
    initializer: Initializer,
    first: Callable[..., keras.Layer] = keras.layers.Conv2D,
    layer_norm: bool = False,
) -> Any:
    x = Images().with_channels_last(x)
    for position, (filters, kernel, stride) in enumerate(layers):
        if padding == "valid" and min(x.shape[1:3]) < kernel:
            raise ObservationError(
                f"conv_torso.layers has a {kernel}x{kernel} kernel where only"
                f" {x.shape[1]}x{x.shape[2]} of the image is left"
            )
        x = (keras.layers.Conv2D if position else first)(
            filters, kernel, stride, padding, activation=None if layer_norm else "relu",
            kernel_initializer=fresh(initializer),
        )(x)  # fmt: skip
        if layer_norm:
            x = keras.layers.Activation("relu")(keras.layers.LayerNormalization()(x))
    return keras.layers.Flatten()(x)


def adaptive_max_pool(x: Any, side: int) -> Any:
    """[B, H, W, C] -> [B, side, side, C], with PyTorch's windows."""
    for _ in range(2):
        size = x.shape[1]
        windows = (x[:, i * size // side : math.ceil((i + 1) * size / side)] for i in range(side))
        x = keras.ops.stack([keras.ops.max(window, axis=1) for window in windows], axis=2)
    return x


def require_images(name: str, observations: Any) -> None:
    shape = tuple(observations.shape[1:])
    if len(shape) not in (2, 3):
        raise ObservationError(f"{name} needs images, but the observations have shape {shape}")


@gin.configurable(denylist=["observations"])
def nature_torso(
    observations: Any,
    initializer: Initializer = "glorot_uniform",
    hidden: Sequence[Size] = (512,),
    layer_norm: bool = False,
) -> Any:
    """The torso of Mnih et al. (2015), with Dopamine's SAME padding, and `hidden` dense layers.

    `layer_norm` normalises every layer before its ReLU, a convolution over its channels.
    """
    require_images("nature_torso", observations)
    layers = ((32, 8, 4), (64, 4, 2), (64, 3, 1))
    x = _conv_stack(_scaled(observations), layers, "same", initializer, layer_norm=layer_norm)
    return _dense_stack(x, hidden, "relu", layer_norm, initializer)


@gin.configurable(denylist=["observations"])
def impala_torso(
    observations: Any,
    channels: Sequence[Size] = (16, 32, 32),
    hidden: Sequence[Size] = (256,),
    initializer: Initializer = "glorot_uniform",
    spectral_norm: bool = False,
    pool_to: Size | None = None,
) -> Any:
    """The deep residual torso of Espeholt et al. (2018).

    Args:
      channels: the filters of each stage: a convolution, a pooling and two residual blocks.
      hidden: the sizes of the dense layers after them.
      initializer: a Keras initializer, or its name.
      spectral_norm: whether each update scales the blocks' kernels to a spectral norm of 1.
      pool_to: the side to which the last stage is max-pooled. Both are from Clark et al. (2024).
    """
    require_images("impala_torso", observations)

    def convolve(x: Any, filters: int, normed: bool = spectral_norm) -> Any:
        layer = keras.layers.Conv2D(filters, 3, 1, "same", kernel_initializer=fresh(initializer))
        return (keras.layers.SpectralNormalization(layer) if normed else layer)(x)

    x = Images().with_channels_last(_scaled(observations))
    for filters in channels:
        x = keras.layers.MaxPooling2D(3, 2, "same")(convolve(x, filters, normed=False))
        for _ in range(2):
            x += convolve(keras.ops.relu(convolve(keras.ops.relu(x), filters)), filters)
    x = keras.layers.Flatten()(keras.ops.relu(adaptive_max_pool(x, pool_to) if pool_to else x))
    return _dense_stack(x, hidden, "relu", False, initializer)


@gin.configurable(denylist=["observations"])
def conv_torso(
    observations: Any,
    layers: Sequence[tuple[Size, Size, Size]] = ((16, 4, 4), (32, 3, 2), (32, 4, 2)),
    hidden: Sequence[Size] = (256,),
    layer_norm: bool = True,
    deviation: Annotated[float, Gt(0)] = 32.0,
    initializer: Initializer = "glorot_uniform",
    still_gain: Annotated[float, Gt(0)] = 1.0,
) -> Any:
    """A small convolutional torso that sees each image less the mean image of the warm-up.

    Args:
      layers: (filters, kernel, stride) of each unpadded convolution.
      hidden: the sizes of the dense layers after them.
      layer_norm: whether each dense layer is normalised before its ReLU.
      deviation: the centred pixels are divided by this many grey levels, of 255.
      initializer: a Keras initializer, or its name.
      still_gain: scales what stacked frames have in common. Below 1, motion stands out.
    """
    require_images("conv_torso", observations)
    deviation *= Images().white(observations) / 255
    first = keras.layers.Conv2D if still_gain == 1 else partial(MotionConv2D, still_gain=still_gain)
    x = _conv_stack(Standardize(deviation)(observations), layers, "valid", initializer, first)
    return _dense_stack(x, hidden, "relu", layer_norm, initializer)


@gin.configurable(denylist=["observations"])
def minatar_torso(
    observations: Any,
    filters: Size = 16,
    hidden: Sequence[Size] = (128,),
    layer_norm: bool = False,
    initializer: Initializer = "glorot_uniform",
) -> Any:
    """The torso of Young and Tian (2019), for small boards.

    Args:
      filters: those of its one convolution, which is 3x3 and unpadded.
      hidden: the sizes of the dense layers after it.
      layer_norm: whether each dense layer is normalised before its ReLU.
      initializer: a Keras initializer, or its name.
    """
    require_images("minatar_torso", observations)
    x = _conv_stack(_scaled(observations), [(filters, 3, 1)], "valid", initializer)
    return _dense_stack(x, hidden, "relu", layer_norm, initializer)


@gin.configurable(denylist=["observations"])
def pooled_torso(
    observations: Any,
    filters: Size = 32,
    kernel: Size = 3,
    whole_board: Size = 64,
    hidden: Sequence[Size] = (64,),
) -> Any:
    """For small boards: whether each pattern is anywhere, beside a view of the whole board.

    What it learns about a pattern in one place holds in every other.

    Args:
      filters: how many patterns. Each gives its maximum over the board.
      kernel: the side of a pattern.
      whole_board: the size of a dense layer on the flattened board.
      hidden: the sizes of the normalised dense layers that take both.
    """
    require_images("pooled_torso", observations)
    board = Images().with_channels_last(_scaled(observations))
    found = keras.layers.Conv2D(filters, kernel, 1, "same")(board)
    anywhere = keras.layers.Flatten()(keras.layers.MaxPooling2D(found.shape[1:3])(found))
    anywhere = keras.layers.Activation("relu")(anywhere)  # as before the maximum, but cheaper
    whole = keras.layers.Dense(whole_board, "relu")(keras.layers.Flatten()(board))
    x = keras.ops.concatenate([anywhere, whole], axis=1)
    return _dense_stack(x, hidden, "relu", True, "glorot_uniform")


@gin.configurable(denylist=["observations"])
def mlp_torso(
    observations: Any,
    hidden: Sequence[Size] = (64, 64),
    activation: Activation = "relu",
    layer_norm: bool = False,
    standardize: bool = False,
    initializer: Initializer = "glorot_uniform",
    bounds: Sequence[tuple[float, float]] | None = None,
) -> Any:
    """Dense layers on the flattened observation.

    Args:
      hidden: the size of each layer.
      activation: follows each layer.
      layer_norm: whether each layer is normalised before its activation.
      standardize: whether inputs are scaled by the mean and deviation of the warm-up.
      initializer: a Keras initializer, or its name.
      bounds: (low, high) for each input, which is rescaled from there to [-1, 1].
    """
    shape = tuple(observations.shape[1:])
    if len(shape) == 3 and math.prod(shape) > _LARGEST_FLAT_IMAGE:
        raise ObservationError(f"mlp_torso needs vectors, but the observations are {shape} images")
    x = Standardize()(observations) if standardize else observations
    if not keras.backend.is_float_dtype(x.dtype):
        x = Scale(1.0)(x)
    if len(shape) != 1:
        x = keras.layers.Flatten()(x)
    return _dense_stack(
        _rescaled("mlp_torso", x, bounds), hidden, activation, layer_norm, initializer
    )


@gin.configurable(denylist=["observations"])
def fourier_torso(
    observations: Any, order: Size = 3, bounds: Sequence[tuple[float, float]] | None = None
) -> Any:
    """The Fourier basis of Konidaris et al. (2011), without its constant. It has no weights.

    Args:
      order: the highest multiple of each input.
      bounds: (low, high) for each input, which is rescaled from there to [0, 1].
    """
    x = keras.layers.Flatten()(Scale(1.0)(observations))
    if x.shape[1] * math.log(order + 1) > math.log(_MOST_FOURIER_FEATURES):
        raise ObservationError(
            f"fourier_torso.order gives over {_MOST_FOURIER_FEATURES:,} features here"
        )
    x = x if bounds is None else (_rescaled("fourier_torso", x, bounds) + 1) / 2
    multiples = np.indices([order + 1] * x.shape[1], np.float32).reshape(x.shape[1], -1)
    return keras.ops.cos(keras.ops.matmul(x, np.pi * multiples[:, 1:]))


def _rescaled(torso: str, x: Any, bounds: Sequence[tuple[float, float]] | None) -> Any:
    """From `bounds`, if there are any, to [-1, 1]."""
    if bounds is None:
        return x
    if len(bounds) != x.shape[1] or not all(low < high for low, high in bounds):
        raise ObservationError(
            f"{torso}.bounds needs a low below a high for each of the {x.shape[1]} inputs"
        )
    low, high = np.array(bounds, np.float32).T
    return (x - (high + low) / 2) * (2 / (high - low))
