"""Layers that Keras lacks."""

import contextlib
import contextvars
import math
import weakref
from collections.abc import Iterator
from typing import Annotated, Any

import gin
import keras
import numpy as np
import tensorflow as tf
from annotated_types import Ge
from keras import ops

_LEAST_VARIANCE = 1e-8


class Scale(keras.layers.Layer):
    """Casts to float and multiplies: one pass over the pixels fewer than Keras' Rescaling."""

    def __init__(self, factor: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.factor = factor

    def call(self, inputs: Any) -> Any:
        return ops.cast(inputs, self.compute_dtype) * self.factor


class Part(keras.layers.Layer):
    """The values of the `Box` `space` that lie from `start` on in a flat observation."""

    def __init__(self, start: int, space: Any) -> None:
        super().__init__(dtype="float32")
        self.start = start
        self.space = space

    def call(self, flat: Any) -> Any:
        values = flat[:, self.start : self.start + self.space.low.size]
        dtype = "uint8" if self.space.dtype == np.uint8 else "float32"
        return ops.cast(ops.reshape(values, (-1, *self.space.shape)), dtype)


class Core(keras.layers.Layer):
    """A GRU over T steps of B sequences, which holds its state through the steps that are not real.

    Features, [B * T, F], the state, [B, size], and `real`, [B, T] -> [B * T, size], and the state.
    """

    def __init__(self, size: int) -> None:
        super().__init__(dtype="float32")
        self.cell = keras.layers.GRUCell(size, dtype="float32")

    def build(self, features_shape: Any) -> None:
        self.cell.build(features_shape)

    def call(self, features: Any, state: Any, real: Any) -> Any:
        steps = tf.unstack(tf.reshape(features, (-1, real.shape[1], features.shape[1])), axis=1)
        states = []
        for step, counts in zip(steps, tf.unstack(real[..., None], axis=1), strict=True):
            state = tf.where(counts, self.cell.call(step, [state])[0], state)
            states.append(state)
        return tf.reshape(tf.stack(states, axis=1), (-1, self.cell.units)), state

    def compute_output_shape(self, features_shape: Any) -> Any:
        return (None, self.cell.units), (None, self.cell.units)


class MotionConv2D(keras.layers.Conv2D):
    """A convolution of stacked frames that sees what they have in common at `still_gain`.

    It scales the kernel's mean over the channels, which is cheaper than scaling each pixel's.
    """

    def __init__(self, *args: Any, still_gain: float, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.still_gain = still_gain

    def convolution_op(self, inputs: Any, kernel: Any) -> Any:
        still = ops.mean(kernel, axis=2, keepdims=True)
        return super().convolution_op(inputs, ops.subtract(kernel, (1 - self.still_gain) * still))


class Standardize(keras.layers.Layer):
    """(x - mean) / deviation for each input element. An agent with a replay calls `fit` once, after
    its warm-up, and an on-policy one calls `follow` with each rollout.

    Both are weights, so they are saved with the policy. A given `deviation` is kept as it is,
    and only the mean is fitted. With a `bound`, the result is clipped to that size.
    """

    instances: weakref.WeakSet["Standardize"] = weakref.WeakSet()

    def __init__(self, deviation: float | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        Standardize.instances.add(self)
        self.fixed_deviation = deviation
        self.bound: float | None = None
        self.start: int | None = None  # in a flat observation, if it is given a `Part` of one

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        if keras.backend.is_keras_tensor(inputs):
            source = inputs._keras_history.operation
            self.start = source.start if isinstance(source, Part) else self.start
        return super().__call__(inputs, *args, **kwargs)

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        shape = input_shape[1:]
        self.mean = self.add_weight(shape=shape, initializer="zeros", trainable=False)
        self.fitted = self.add_weight(shape=(), initializer="zeros", trainable=False)
        if self.fixed_deviation is None:
            self.deviation = self.add_weight(shape=shape, initializer="ones", trainable=False)

    def fit(self, observations: np.ndarray) -> None:
        """Fits to [N, *shape], unless that was done before, as in weights from another run."""
        if self.fitted.numpy():
            return
        observations = self._inputs_in(observations)
        self.fitted.assign(1.0)
        self.mean.assign(observations.mean(axis=0, dtype=np.float64))
        if self.fixed_deviation is None:
            deviation = observations.std(axis=0, dtype=np.float64)
            self.deviation.assign(np.where(deviation > 1e-6, deviation, 1.0))

    def follow(self, observations: np.ndarray) -> None:
        """Fits to [N, *shape] and all that it has followed before, which `fitted` counts."""
        observations = self._inputs_in(observations)
        seen = float(self.fitted.numpy())
        count = len(observations) + (seen if seen > 1 else 0)  # `fit` leaves a mark, not a count
        share, before = len(observations) / count, self.mean.numpy()
        shift = observations.mean(axis=0, dtype=np.float64) - before
        self.fitted.assign(count)
        self.mean.assign(before + share * shift)
        if self.fixed_deviation is None:
            old = np.maximum(np.float64(self.deviation.numpy()) ** 2 - _LEAST_VARIANCE, 0)
            new = observations.var(axis=0, dtype=np.float64)
            variance = (1 - share) * (old + share * shift**2) + share * new
            self.deviation.assign(np.sqrt(variance + _LEAST_VARIANCE))

    def _inputs_in(self, observations: np.ndarray) -> np.ndarray:
        if self.start is None:
            return observations
        part = observations[:, self.start : self.start + math.prod(self.mean.shape)]
        return part.reshape(-1, *self.mean.shape)

    def call(self, inputs: Any) -> Any:
        centred = ops.cast(inputs, self.compute_dtype) - self.mean
        if self.fixed_deviation is None:
            scaled = centred / self.deviation
        else:
            scaled = centred * (1 / self.fixed_deviation)
        return scaled if self.bound is None else tf.clip_by_value(scaled, -self.bound, self.bound)


def standardizers(network: keras.Layer) -> list[Standardize]:
    """Every `Standardize` layer inside a network."""
    weights = set(map(id, network.weights))
    return [layer for layer in Standardize.instances if layer.built and id(layer.mean) in weights]


class LogDeviation(keras.layers.Layer):
    """Puts D learned log deviations, the same for every row, behind D means. [B, D] -> [B, 2D]."""

    def __init__(self, initial: float) -> None:
        super().__init__(dtype="float32")
        self.initial = initial

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        self.logs = self.add_weight(input_shape[1:], keras.initializers.Constant(self.initial))

    def call(self, means: Any) -> Any:
        return ops.concatenate([means, 0.0 * means + self.logs], axis=1)


_noise = contextvars.ContextVar("noise", default=True)


@contextlib.contextmanager
def without_noise() -> Iterator[None]:
    """Noisy layers that are called within this use their mean weights."""
    token = _noise.set(False)
    try:
        yield
    finally:
        _noise.reset(token)


class NoisyDense(keras.layers.Layer):
    """A dense layer with learned, factorised Gaussian noise (Fortunato et al., 2018).

    Each call draws one noise for its whole batch, whether or not it is in training mode.
    """

    def __init__(self, units: int, initial_noise: float = 0.5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = units
        self.initial_noise = initial_noise

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        bound = (input_shape[-1] or 1) ** -0.5

        def mean_and_deviation(*shape: int | None) -> tuple[Any, Any]:
            uniform = keras.initializers.RandomUniform(-bound, bound)
            constant = keras.initializers.Constant(self.initial_noise * bound)
            return self.add_weight(shape, uniform), self.add_weight(shape, constant)

        self.kernel, self.kernel_deviation = mean_and_deviation(input_shape[-1], self.units)
        self.bias, self.bias_deviation = mean_and_deviation(self.units)

    def call(self, inputs: Any) -> Any:
        if not _noise.get():
            return ops.matmul(inputs, self.kernel) + self.bias
        # tf.random follows the run's seed in a traced hook. Keras' generators keep their state
        # in a variable, which evaluation would then move.
        draws = tf.random.normal([inputs.shape[-1] + self.units])
        noise = tf.sign(draws) * tf.sqrt(tf.abs(draws))
        noise_in, noise_out = noise[: -self.units], noise[-self.units :]
        # The noise of the kernel is an outer product, so it can scale the input and the output.
        spread = ops.matmul(inputs * noise_in, self.kernel_deviation) + self.bias_deviation
        return ops.matmul(inputs, self.kernel) + self.bias + spread * noise_out

    def compute_output_shape(self, input_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return (*input_shape[:-1], self.units)


class Decorrelation(keras.layers.Layer):
    """Passes features F through, and adds weight * mean(off-diagonal(F'F) ** 2) as a loss."""

    def __init__(self, weight: float, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.weight = weight

    def call(self, features: Any) -> Any:
        size = features.shape[-1]
        gram = ops.matmul(ops.transpose(features), features)
        off_diagonal = gram * (1 - np.eye(size, dtype=np.float32))
        self.add_loss(self.weight * ops.sum(ops.square(off_diagonal)) / max(size * (size - 1), 1))
        return features

    def compute_output_shape(self, input_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return input_shape


@gin.configurable(denylist=["features"])
def decorrelation(features: Any, weight: Annotated[float, Ge(0), "changeable"] = 0.01) -> Any:
    """Penalises correlated features (after Mavrin, Yao and Kong, 2019). `weight` is lambda."""
    return Decorrelation(weight)(features)
