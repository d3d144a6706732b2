"""Optimizers that update each weight in one fused kernel, and an adapter for Keras' own."""

import abc
import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Annotated, Any, ClassVar, TypeAlias

import gin
import keras
import numpy as np
import tensorflow as tf

from agents.errors import ConfigError
from agents.settings import Changeable, Decay, NonNegative, Positive

LearningRate = NonNegative | Callable[[Annotated[tf.Tensor, "updates"]], tf.Tensor]
"""A constant, or a function of the number of updates so far."""
_SCHEDULE = keras.optimizers.schedules.LearningRateSchedule
_HUGE = 2.0**50
_NEGATIVE = ("learning_rate_power", "beta_2_decay", "muon_b")  # by Keras' own defaults


class Optimizer(abc.ABC):
    """Minimises over a fixed list of variables.

    Attributes:
      learning_rate: that of the next step. A number that is set holds from then on.
    """

    fixed_settings: ClassVar[tuple[str, ...]] = ()
    """Settings that its saved state depends on. No resume may change them."""

    @abc.abstractmethod
    def build(self, variables: Sequence[Any]) -> None:
        """Creates the optimizer's state."""

    @abc.abstractmethod
    def apply(self, gradients: Sequence[tf.Tensor | None], variables: Sequence[Any]) -> None:
        """Takes one step down the gradients."""

    def minimize(self, loss_fn: Callable[[], tf.Tensor], variables: Sequence[Any]) -> tf.Tensor:
        """Takes one step on the mean of what `loss_fn` gives, and returns that."""
        with tf.GradientTape() as tape:
            losses = loss_fn()
            loss = tf.reduce_mean(losses)
        self.apply(tape.gradient(loss, variables), variables)
        return losses

    def stops_before(self, updates: int) -> bool:
        """Whether a schedule brings the learning rate to 0 with a twentieth of those to go."""
        return False

    def clear(self, index: int, where: np.ndarray) -> None:
        """Puts the state of some entries of variable number `index` back to its start."""
        for slot, start in self._slots_of(index):
            slot.assign(np.where(where, np.float32(start), slot.numpy()))

    def restart_count(self, index: int) -> None:  # noqa: B027
        """Has the bias correction of variable number `index` start again."""

    def _slots_of(self, index: int) -> Iterable[tuple[Any, float]]:
        """That variable's state, each part with its starting value."""
        raise ConfigError(f"{type(self).__name__} cannot clear its state. Use @FusedAdam().")


AnyOptimizer: TypeAlias = Optimizer | keras.optimizers.Optimizer
OptimizerSetting: TypeAlias = AnyOptimizer | Callable[[], AnyOptimizer]


def _stops_before(schedule: Any, updates: int) -> bool:
    late = tf.constant(int(0.95 * updates), tf.int64)
    return callable(schedule) and not float(schedule(late))


class _Fused(Optimizer):
    def __init__(self, learning_rate: LearningRate, global_clipnorm: float | None) -> None:
        self._rate = learning_rate
        self._set_rate = keras.Variable(-1.0, trainable=False)  # from 0, it beats `_rate`
        self.global_clipnorm = global_clipnorm
        self.iterations = keras.Variable(0, dtype="int64", trainable=False)
        self.slots: list[list[keras.Variable]] = []

    @property
    def learning_rate(self) -> Any:
        bound = self._rate(tf.identity(self.iterations)) if callable(self._rate) else self._rate
        if tf.inside_function():
            return tf.where(self._set_rate < 0, tf.cast(bound, tf.float32), self._set_rate)
        return float(bound if self._set_rate < 0 else self._set_rate)

    @learning_rate.setter
    def learning_rate(self, rate: Any) -> None:
        if callable(rate):
            self._rate = rate
        elif not tf.is_symbolic_tensor(rate) and not 0 <= rate < math.inf:
            raise ConfigError(f"A hook sets the learning rate to {rate}. Keep it from 0 on.")
        else:
            self._set_rate.assign(tf.cast(rate, tf.float32))

    def build(self, variables: Sequence[Any]) -> None:
        starts = self._starts()
        self.slots = [
            [keras.Variable(tf.fill(variable.shape, start), trainable=False) for start in starts]
            for variable in variables
        ]
        self._restarted_at = keras.Variable(tf.zeros([len(variables)], tf.int64), trainable=False)

    def apply(self, gradients: Sequence[tf.Tensor | None], variables: Sequence[Any]) -> None:
        if gradients and all(gradient is None for gradient in gradients):
            raise ConfigError(
                "The loss has no gradient, so nothing would learn. Compute it within the tape, from"
                " the network's outputs, with no stop_gradient, argmax or .numpy() between."
            )
        if self.global_clipnorm is not None:
            gradients, _ = tf.clip_by_global_norm(list(gradients), self.global_clipnorm)
        rate = tf.cast(self.learning_rate, tf.float32)
        counts = tf.unstack(tf.cast(self.iterations + 1 - self._restarted_at, tf.float32))
        for gradient, variable, slots, count in zip(
            gradients, variables, self.slots, counts, strict=True
        ):
            if gradient is not None:
                handles = (slot.handle for slot in slots)
                self._step(rate, count)(variable.handle, tf.convert_to_tensor(gradient), *handles)
        self.iterations.assign_add(1)

    def stops_before(self, updates: int) -> bool:
        return _stops_before(self._rate, updates)

    def restart_count(self, index: int) -> None:
        restarted_at = self._restarted_at.numpy().copy()
        restarted_at[index] = self.iterations.numpy()
        self._restarted_at.assign(restarted_at)

    def _slots_of(self, index: int) -> Iterable[tuple[Any, float]]:
        return zip(self.slots[index], self._starts(), strict=True)

    @abc.abstractmethod
    def _starts(self) -> Sequence[float]:
        """The first value of each slot of a variable."""

    @abc.abstractmethod
    def _step(self, rate: tf.Tensor, count: tf.Tensor) -> Callable[..., Any]:
        """The kernel for update number `count`: (variable, gradient, *slots)."""


@gin.configurable
class FusedAdam(_Fused):
    """Adam. It adds epsilon before the bias correction, as TensorFlow 1 does.

    With `epsilon_after_correction`, it does as the paper, optax and PyTorch do. With `rectified`,
    it is RAdam (Liu et al., 2020), as PyTorch has it. The rate is a number, `@cosine_decay` or
    `@linear_decay`.
    """

    def __init__(
        self,
        learning_rate: Changeable[LearningRate] = 1e-3,
        beta1: Decay = 0.9,
        beta2: Decay = 0.999,
        epsilon: Positive = 1e-8,
        global_clipnorm: Positive | None = None,
        epsilon_after_correction: bool = False,
        rectified: bool = False,
    ) -> None:
        super().__init__(learning_rate, global_clipnorm)
        self.rectified = rectified
        self.epsilon_after_correction = epsilon_after_correction
        self.beta1 = float(beta1)
        self.beta2 = float(beta2)
        self.epsilon = float(epsilon)

    def _starts(self) -> Sequence[float]:
        return 0.0, 0.0

    def _step(self, rate: tf.Tensor, count: tf.Tensor) -> Callable[..., Any]:
        power1, power2 = self.beta1**count, self.beta2**count
        epsilon = self.epsilon * (tf.sqrt(1 - power2) if self.epsilon_after_correction else 1)
        if self.rectified:
            share, adaptive = _rectifier(self.beta2, count)
            # Until then it is momentum alone: a huge epsilon drowns the root.
            rate *= tf.where(adaptive, share, _HUGE / tf.sqrt(1 - power2))
            epsilon = tf.where(adaptive, epsilon, _HUGE)
        return lambda variable, gradient, m, v: tf.raw_ops.ResourceApplyAdam(
            var=variable, m=m, v=v, beta1_power=power1, beta2_power=power2, lr=rate,
            beta1=self.beta1, beta2=self.beta2, epsilon=epsilon, grad=gradient,
        )  # fmt: skip


def _rectifier(beta2: float, count: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """RAdam's share of the rate, and whether enough gradients have been seen to divide by them."""
    count, most = tf.cast(count, tf.float64), 2 / (1 - beta2) - 1
    seen = most - 2 * count * beta2**count / (1 - beta2**count)
    share = tf.sqrt((seen - 4) * (seen - 2) * most / ((most - 4) * (most - 2) * seen))
    return tf.cast(share, tf.float32), seen > 5


@gin.configurable
class FusedRMSProp(_Fused):
    """RMSProp as TensorFlow 1 has it: w -= rate * g / sqrt(ms - mg ** 2 + epsilon).

    The mean square starts at 1. Keras' and optax's start at 0, which makes their first steps far
    larger. With `epsilon_after_root`, epsilon is added to the root, as in PyTorch.
    """

    fixed_settings = ("centered", "initial_mean_square")

    def __init__(
        self,
        learning_rate: Changeable[LearningRate] = 2.5e-4,
        decay: Decay = 0.95,
        momentum: Decay = 0.0,
        epsilon: Positive = 1e-5,
        centered: bool = True,
        global_clipnorm: Positive | None = None,
        initial_mean_square: NonNegative = 1.0,
        epsilon_after_root: bool = False,
    ) -> None:
        super().__init__(learning_rate, global_clipnorm)
        self.epsilon_after_root = epsilon_after_root
        self.initial_mean_square = float(initial_mean_square)
        self.decay = float(decay)
        self.momentum = float(momentum)
        self.epsilon = float(epsilon)
        self.centered = centered

    def _starts(self) -> Sequence[float]:
        mean_square, momentum, mean = self.initial_mean_square, 0.0, 0.0
        return (mean_square, momentum, mean) if self.centered else (mean_square, momentum)

    def _step(self, rate: tf.Tensor, count: tf.Tensor) -> Callable[..., Any]:
        if self.epsilon_after_root:
            return partial(self._step_without_kernel, rate)
        shared = {"lr": rate, "rho": self.decay, "momentum": self.momentum, "epsilon": self.epsilon}
        if self.centered:
            return lambda variable, gradient, ms, mom, mg: tf.raw_ops.ResourceApplyCenteredRMSProp(
                var=variable, mg=mg, ms=ms, mom=mom, grad=gradient, **shared
            )
        return lambda variable, gradient, ms, mom: tf.raw_ops.ResourceApplyRMSProp(
            var=variable, ms=ms, mom=mom, grad=gradient, **shared
        )

    def _step_without_kernel(
        self, rate: tf.Tensor, variable: Any, gradient: tf.Tensor, ms: Any, mom: Any, mg: Any = None
    ) -> None:
        def decayed(slot: Any, kept: float, added: tf.Tensor) -> tf.Tensor:
            value = kept * tf.raw_ops.ReadVariableOp(resource=slot, dtype=tf.float32) + added
            tf.raw_ops.AssignVariableOp(resource=slot, value=value)
            return value

        variance = decayed(ms, self.decay, (1 - self.decay) * tf.square(gradient))
        if self.centered:
            variance -= tf.square(decayed(mg, self.decay, (1 - self.decay) * gradient))
        step = rate * gradient / (tf.sqrt(tf.maximum(variance, 0.0)) + self.epsilon)
        tf.raw_ops.AssignSubVariableOp(resource=variable, value=decayed(mom, self.momentum, step))


class _KerasOptimizer(Optimizer):
    """Stands for one of Keras', whose attributes are read and set through it."""

    transient = ("_slots",)

    def __init__(self, optimizer: keras.optimizers.Optimizer) -> None:
        self.keras_optimizer = optimizer

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("keras_optimizer"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("keras_optimizer", "_slots"):
            super().__setattr__(name, value)
        elif name == "learning_rate" and self._schedule() is not None:
            raise ConfigError(
                "A hook sets the learning rate of a Keras optimizer that has a schedule. Bind a"
                " number for its rate, or use @FusedAdam()."
            )
        else:
            setattr(self.keras_optimizer, name, value)

    def stops_before(self, updates: int) -> bool:
        return _stops_before(self._schedule(), updates)

    def restart_count(self, index: int) -> None:
        if self._schedule() is None:  # Keras has one count, for all variables and the schedule
            self.keras_optimizer.iterations.assign(0)

    def _schedule(self) -> Any:
        rate = self.keras_optimizer._learning_rate
        return rate if isinstance(rate, _SCHEDULE) else None

    def build(self, variables: Sequence[Any]) -> None:
        self.keras_optimizer.build(list(variables))
        # Keras keeps each kind of state in a list, in the order of the variables.
        lists = (each for each in vars(self.keras_optimizer).values() if isinstance(each, list))
        own = set(map(id, self.keras_optimizer.variables))
        kinds = [
            slots
            for slots in lists
            if all(id(slot) in own for slot in slots)
            and [slot.shape for slot in slots] == [variable.shape for variable in variables]
        ]
        self._slots = [[(slot, slot.numpy().flat[0]) for slot in kind] for kind in kinds]

    def _slots_of(self, index: int) -> Iterable[tuple[Any, float]]:
        return [kind[index] for kind in self._slots]

    def apply(self, gradients: Sequence[tf.Tensor | None], variables: Sequence[Any]) -> None:
        self.keras_optimizer.apply(list(gradients), list(variables))


def create_optimizer(setting: OptimizerSetting) -> Optimizer:
    """Accepts one of ours or one of Keras', bound with or without `()`. Call its `build` next.

    In a traced function, its `minimize(loss_fn, variables)` takes one step.
    """
    kinds = (Optimizer, keras.optimizers.Optimizer)
    optimizer = setting if isinstance(setting, kinds) else setting()
    if isinstance(optimizer, keras.optimizers.Optimizer):
        _check_keras_settings(type(optimizer).__name__, optimizer.get_config())
        return _KerasOptimizer(optimizer)
    if isinstance(rate := getattr(optimizer, "_rate", None), _SCHEDULE):
        _check_keras_settings(type(rate).__name__, rate.get_config())
    return optimizer


def _check_keras_settings(name: str, settings: dict[str, Any]) -> None:
    """Keras itself takes a negative rate, and a decay that makes its averages explode."""
    kind = "keras.optimizers" + ".schedules" * hasattr(keras.optimizers.schedules, name)
    for key, value in settings.items():
        if isinstance(value, dict) and "class_name" in value:
            _check_keras_settings(value["class_name"], value["config"])
        highest = 1 if key in ("beta_1", "beta_2", "rho", "momentum") else math.inf
        numbers = [each for each in tf.nest.flatten(value) if isinstance(each, int | float)]
        if key not in _NEGATIVE and not all(0 <= number < highest for number in numbers):
            raise ConfigError(
                f"{kind}.{name}.{key} is {', '.join(f'{n:g}' for n in numbers)}, but must be at"
                f" least 0 and {'below 1' if highest == 1 else 'finite'}."
            )


def _register_keras_classes(module: Any, base: type, name: str) -> None:
    """Lets gin files say `@keras.optimizers.Adam()`, with or without `tf.` before it."""
    for class_name, cls in vars(module).items():
        if isinstance(cls, type) and issubclass(cls, base) and class_name == cls.__name__:
            gin.external_configurable(cls, module=f"tf.keras.{name}")


_register_keras_classes(keras.optimizers, keras.optimizers.Optimizer, "optimizers")
_register_keras_classes(keras.optimizers.schedules, _SCHEDULE, "optimizers.schedules")
_register_keras_classes(keras.initializers, keras.initializers.Initializer, "initializers")
