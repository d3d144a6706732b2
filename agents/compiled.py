"""Traces a function once, and calls it with as little overhead as TensorFlow allows."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context, execute
from tensorflow.python.framework import constant_op

from agents.randomness import refuse_hidden_state, seeded_by

_SEED = tf.TensorSpec([2], tf.int64)


def _draw_seed(rng: np.random.Generator) -> np.ndarray:
    return rng.integers(2**31, size=2)


class _Launcher:
    """Runs a concrete function straight through the eager runtime.

    `tf.function`'s own call binds and checks its arguments in Python, which takes several times
    longer than a small network's whole update.
    """

    def __init__(self, function: Any) -> None:
        self._function = function  # keeps it registered with the runtime
        self._name = function.name.decode()
        self._outputs = len(function.outputs)
        self._captures = list(function.captured_inputs)
        self._context = context.context()
        options = self._context.function_call_options.as_attrs()
        self._attrs = tuple(part for item in options.items() for part in item)

    def __call__(self, tensors: list[tf.Tensor]) -> list[np.ndarray]:
        outputs = execute.execute(
            self._name, self._outputs, tensors + self._captures, self._attrs, self._context
        )
        return [output.numpy() for output in outputs or ()]


class Compiled:
    """A function of NumPy arrays that runs as one TensorFlow graph.

    The Python body runs once, on `trace` or the first call. It takes one tensor for each of
    `specs`, and returns a tensor, a sequence of them or None. A call returns a list of arrays.
    `tf.random` in the body draws from `rng`, or from the generator that the call is given.
    With `tf.config.run_functions_eagerly`, the body runs on every call.
    """

    stateless = True  # tells checkpoints that there is nothing to save here

    def __init__(
        self,
        function: Callable[..., Any],
        specs: Sequence[tf.TensorSpec],
        rng: np.random.Generator,
        xla: bool = False,
        autograph: bool = False,
    ) -> None:
        self.name = getattr(function, "__name__", "function")
        self.traces = 0
        self._function = function
        self._specs = list(specs)
        self._rng = rng
        self._xla = xla
        self._autograph = autograph
        self._is_random = False
        self._eager = tf.config.functions_run_eagerly()
        self._launchers: dict[bool, _Launcher] = {}
        self._concrete: Any = None

    def trace(self) -> None:
        if self._concrete is not None or self._eager:
            return
        function = _converted(self._function) if self._autograph else self._function

        def body(seed: tf.Tensor, *tensors: tf.Tensor) -> list[tf.Tensor]:
            def use_seed() -> tf.Tensor:
                self._is_random = True
                return seed

            self.traces += 1
            with seeded_by(use_seed):
                return _as_list(function(*tensors))

        concrete = tf.function(body, autograph=False).get_concrete_function(_SEED, *self._specs)
        self._op_types = _op_types(concrete)
        refuse_hidden_state(self.name, self._op_types)
        self._concrete = concrete
        self._unused_seed = tf.zeros([2], tf.int64)
        self._context = context.context()

    def __call__(
        self, *arrays: Any, rng: np.random.Generator | None = None, xla: bool | None = None
    ) -> list[np.ndarray]:
        rng = rng or self._rng
        if self._eager:
            return self._run_eagerly(arrays, rng)
        if self._concrete is None:
            self.trace()
        convert = constant_op.convert_to_eager_tensor
        tensors = [
            convert(_draw_seed(rng), self._context) if self._is_random else self._unused_seed
        ]
        for array, spec in zip(arrays, self._specs, strict=True):
            tensors.append(convert(array, self._context, spec.dtype))
        xla = self._xla if xla is None else xla
        if xla not in self._launchers:
            self._launchers[xla] = self._launcher(xla, tensors)
        return self._launchers[xla](tensors)

    def _launcher(self, xla: bool, tensors: list[tf.Tensor]) -> _Launcher:
        # XLA would drop a hook's checks in silence, and it lacks some ops, such as tf.print.
        if xla and not self._op_types & {"Assert", "CheckNumerics", "CheckNumericsV2"}:
            concrete = self._concrete
            wrapped = tf.function(
                lambda *args: concrete(*args), [_SEED, *self._specs], jit_compile=True,
                autograph=False,
            )  # fmt: skip
            if _xla_can_compile(wrapped, tensors):
                return _Launcher(wrapped.get_concrete_function())
        return _Launcher(self._concrete)

    def _run_eagerly(self, arrays: Sequence[Any], rng: np.random.Generator) -> list[np.ndarray]:
        tensors = [
            tf.constant(array, spec.dtype) for array, spec in zip(arrays, self._specs, strict=True)
        ]
        with seeded_by(functools.cache(lambda: tf.constant(_draw_seed(rng)))):
            return [output.numpy() for output in _as_list(self._function(*tensors))]


def _converted(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` under AutoGraph, so that `if` and `for` work on tensors."""
    context_ = tf.__internal__.autograph.control_status_ctx()
    enabled = type(context_)(status=type(context_.status).ENABLED)
    return tf.__internal__.autograph.tf_convert(function, enabled)


def _as_list(result: Any) -> list[tf.Tensor]:
    return [tf.convert_to_tensor(item) for item in tf.nest.flatten(result) if item is not None]


def _xla_can_compile(function: Any, tensors: list[tf.Tensor]) -> bool:
    try:
        function.experimental_get_compiler_ir(*tensors)(stage="hlo_serialized")
    except (ValueError, tf.errors.OpError):
        return False
    return True


def _op_types(concrete: Any) -> set[str]:
    graph = concrete.graph.as_graph_def()
    nested = (node for inner in graph.library.function for node in inner.node_def)
    return {node.op for node in (*graph.node, *nested)}
