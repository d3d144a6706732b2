"""Optimizers that update each weight in one fused kernel, and an adapter for Keras' own."""

import abc
from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeAlias

import gin
import keras
import tensorflow as tf

from agents.settings import Decay, NonNegative, Positive

LearningRate = NonNegative | Callable[[Annotated[tf.Tensor, "updates"]], tf.Tensor]
"""A constant, or a function of the number of updates so far."""


class Optimizer(abc.ABC):
    """Minimises over a fixed list of variables."""

    @abc.abstractmethod
    def build(self, variables: Sequence[Any]) -> None:
        """Creates the optimizer's state."""

    @abc.abstractmethod
    def apply(self, gradients: Sequence[tf.Tensor | None], variables: Sequence[Any]) -> None:
        """Takes one step down the gradients."""


AnyOptimizer: TypeAlias = Optimizer | keras.optimizers.Optimizer
OptimizerSetting: TypeAlias = AnyOptimizer | Callable[[], AnyOptimizer]


class _Fused(Optimizer):
    def __init__(self, learning_rate: LearningRate, global_clipnorm: float | None) -> None:
        self.learning_rate = learning_rate
        self.global_clipnorm = global_clipnorm
        self.iterations = tf.Variable(0, dtype=tf.int64, trainable=False)
        self.slots: list[list[tf.Variable]] = []

    def _create_slots(self, variables: Sequence[Any], *initial_values: float) -> None:
        self.slots = [
            [tf.Variable(tf.fill(variable.shape, value), False) for value in initial_values]
            for variable in variables
        ]

    def apply(self, gradients: Sequence[tf.Tensor | None], variables: Sequence[Any]) -> None:
        if self.global_clipnorm is not None:
            gradients, _ = tf.clip_by_global_norm(list(gradients), self.global_clipnorm)
        done = self.iterations.read_value()
        rate = self.learning_rate(done) if callable(self.learning_rate) else self.learning_rate
        step = self._step(tf.cast(rate, tf.float32), tf.cast(done + 1, tf.float32))
        for gradient, variable, slots in zip(gradients, variables, self.slots, strict=True):
            if gradient is not None:
                step(variable.handle, tf.convert_to_tensor(gradient), *(s.handle for s in slots))
        self.iterations.assign_add(1, read_value=False)

    @abc.abstractmethod
    def _step(self, rate: tf.Tensor, count: tf.Tensor) -> Callable[..., Any]:
        """The kernel for update number `count`: (variable, gradient, *slots)."""


@gin.configurable
class FusedAdam(_Fused):
    """Adam with TensorFlow 1's arithmetic: epsilon is added before the bias correction."""

    def __init__(
        self,
        learning_rate: LearningRate = 1e-3,
        beta1: Decay = 0.9,
        beta2: Decay = 0.999,
        epsilon: Positive = 1e-8,
        global_clipnorm: Positive | None = None,
    ) -> None:
        super().__init__(learning_rate, global_clipnorm)
        self.beta1 = float(beta1)
        self.beta2 = float(beta2)
        self.epsilon = float(epsilon)

    def build(self, variables: Sequence[Any]) -> None:
        self._create_slots(variables, 0.0, 0.0)

    def _step(self, rate: tf.Tensor, count: tf.Tensor) -> Callable[..., Any]:
        power1, power2 = self.beta1**count, self.beta2**count
        return lambda variable, gradient, m, v: tf.raw_ops.ResourceApplyAdam(
            var=variable, m=m, v=v, beta1_power=power1, beta2_power=power2, lr=rate,
            beta1=self.beta1, beta2=self.beta2, epsilon=self.epsilon, grad=gradient,
        )  # fmt: skip


@gin.configurable
class FusedRMSProp(_Fused):
    """RMSProp as TensorFlow 1 has it: w -= rate * g / sqrt(ms - mg ** 2 + epsilon).

    The mean square starts at 1. Keras' starts at 0, which makes its first steps far larger.
    """

    def __init__(
        self,
        learning_rate: LearningRate = 2.5e-4,
        decay: Decay = 0.95,
        momentum: Decay = 0.0,
        epsilon: Positive = 1e-5,
        centered: bool = True,
        global_clipnorm: Positive | None = None,
    ) -> None:
        super().__init__(learning_rate, global_clipnorm)
        self.decay = float(decay)
        self.momentum = float(momentum)
        self.epsilon = float(epsilon)
        self.centered = centered

    def build(self, variables: Sequence[Any]) -> None:
        self._create_slots(variables, *((1.0, 0.0, 0.0) if self.centered else (1.0, 0.0)))

    def _step(self, rate: tf.Tensor, count: tf.Tensor) -> Callable[..., Any]:
        shared = {"lr": rate, "rho": self.decay, "momentum": self.momentum, "epsilon": self.epsilon}
        if self.centered:
            return lambda variable, gradient, ms, mom, mg: tf.raw_ops.ResourceApplyCenteredRMSProp(
                var=variable, mg=mg, ms=ms, mom=mom, grad=gradient, **shared
            )
        return lambda variable, gradient, ms, mom: tf.raw_ops.ResourceApplyRMSProp(
            var=variable, ms=ms, mom=mom, grad=gradient, **shared
        )


class _KerasOptimizer(Optimizer):
    def __init__(self, optimizer: keras.optimizers.Optimizer) -> None:
        self.keras_optimizer = optimizer

    def build(self, variables: Sequence[Any]) -> None:
        self.keras_optimizer.build(list(variables))

    def apply(self, gradients: Sequence[tf.Tensor | None], variables: Sequence[Any]) -> None:
        self.keras_optimizer.apply(list(gradients), list(variables))


def create_optimizer(setting: OptimizerSetting) -> Optimizer:
    """Accepts one of ours or one of Keras', bound with or without `()`."""
    kinds = (Optimizer, keras.optimizers.Optimizer)
    optimizer = setting if isinstance(setting, kinds) else setting()
    return optimizer if isinstance(optimizer, Optimizer) else _KerasOptimizer(optimizer)


def _register_keras_classes(module: Any, base: type, name: str) -> None:
    """Lets gin files say `@keras.optimizers.Adam()`, with or without `tf.` before it."""
    for class_name, cls in vars(module).items():
        if isinstance(cls, type) and issubclass(cls, base) and class_name == cls.__name__:
            gin.external_configurable(cls, module=f"tf.keras.{name}")


_register_keras_classes(keras.optimizers, keras.optimizers.Optimizer, "optimizers")
_register_keras_classes(
    keras.optimizers.schedules,
    keras.optimizers.schedules.LearningRateSchedule,
    "optimizers.schedules",
)
_register_keras_classes(keras.initializers, keras.initializers.Initializer, "initializers")
