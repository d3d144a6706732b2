"""Traces a function once, and calls it with as little overhead as TensorFlow allows."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context, execute
from tensorflow.python.framework.ops import EagerTensor

from agents.ordered_sums import ordered_sums
from agents.randomness import refuse_hidden_state, seeded_by

_SEED = tf.TensorSpec([2], tf.int32)
_CHECKS = {"Assert", "CheckNumerics", "CheckNumericsV2"}
_MOST_PACKED_VALUES = 2**15


def _draw_seed(rng: np.random.Generator) -> np.ndarray:
    return (rng.random(2) * 2**30).astype(np.int32)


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

    def __call__(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        tensors = [EagerTensor(array, self._context.device_name) for array in arrays]
        outputs = execute.execute(
            self._name, self._outputs, tensors + self._captures, self._attrs, self._context
        )
        return [output._numpy().copy() for output in outputs or ()]


class _PackedLauncher(_Launcher):
    """Hands all arguments over as one tensor, since each one costs about 15 microseconds."""

    def __call__(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        return super().__call__([np.frombuffer(bytearray().join(arrays), np.int32)])  # type: ignore[arg-type]

    @staticmethod
    def size(specs: Sequence[tf.TensorSpec]) -> int | None:
        """The length of that tensor, or None if these arguments are not worth packing."""
        sizes = [spec.shape.num_elements() for spec in specs]
        if None in sizes or any(spec.dtype.size != 4 for spec in specs):
            return None
        return sum(sizes) if sum(sizes) <= _MOST_PACKED_VALUES else None

    @staticmethod
    def unpack(packed: tf.Tensor, specs: Sequence[tf.TensorSpec]) -> list[tf.Tensor]:
        parts = tf.split(packed, [spec.shape.num_elements() for spec in specs])
        pairs = zip(parts, specs, strict=True)
        return [tf.reshape(tf.bitcast(part, spec.dtype), spec.shape) for part, spec in pairs]


class Compiled:
    """A function of NumPy arrays that runs as one TensorFlow graph.

    The Python body runs once, on `trace` or the first call. It takes one tensor for each of
    `specs`, and returns a tensor, a sequence of them or None. A call returns a list of arrays.
    `tf.random` in the body draws from `rng`, or from the generator that the call is given.
    With `tf.config.run_functions_eagerly`, the body runs on every call.
    """

    stateless = True  # tells checkpoints that there is nothing to save here
    calls = 0
    """Counts the calls of all compiled functions. While it stands still, none moved a weight."""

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
        self.concrete: Any = None
        self._function = function
        self._specs = list(specs)
        self._dtypes = [spec.dtype.as_numpy_dtype for spec in specs]
        self._rng = rng
        self._xla = xla
        self._autograph = autograph
        self._is_random = False
        self._unused_seed = np.zeros(2, np.int32)
        self._eager = tf.config.functions_run_eagerly()
        self._launchers: dict[bool, _Launcher] = {}

    def trace(self) -> None:
        if self.concrete is not None or self._eager:
            return
        function = _converted(self._function) if self._autograph else self._function

        def body(seed: tf.Tensor, *tensors: tf.Tensor) -> list[tf.Tensor]:
            def use_seed() -> tf.Tensor:
                self._is_random = True
                return seed

            self.traces += 1
            with seeded_by(use_seed), ordered_sums():
                return _as_list(function(*tensors))

        concrete = tf.function(body, autograph=False).get_concrete_function(_SEED, *self._specs)
        self._op_types = _op_types(concrete)
        refuse_hidden_state(self.name, self._op_types)
        self.concrete = concrete

    def __call__(
        self, *arguments: Any, rng: np.random.Generator | None = None, xla: bool | None = None
    ) -> list[np.ndarray]:
        Compiled.calls += 1
        rng = rng or self._rng
        arrays = [
            np.asarray(a, dtype, "C") for a, dtype in zip(arguments, self._dtypes, strict=True)
        ]
        if self._eager:
            with seeded_by(functools.cache(lambda: tf.constant(_draw_seed(rng)))):
                outputs = _as_list(self._function(*map(tf.constant, arrays)))
            return [np.asarray(output) for output in outputs]
        xla = self._xla if xla is None else xla
        if xla not in self._launchers:
            self.trace()
            self._launchers[xla] = self._launcher(xla, [self._unused_seed, *arrays])
        seed = _draw_seed(rng) if self._is_random else self._unused_seed
        return self._launchers[xla]([seed, *arrays])

    def _launcher(self, xla: bool, arrays: Sequence[np.ndarray]) -> _Launcher:
        # XLA would drop a hook's checks in silence, and it lacks some ops, such as tf.print.
        if not xla or self._op_types & _CHECKS:
            return _Launcher(self.concrete)
        concrete, specs = self.concrete, [_SEED, *self._specs]
        size = _PackedLauncher.size(specs)

        def body(*tensors: tf.Tensor) -> Any:
            return concrete(*(_PackedLauncher.unpack(tensors[0], specs) if size else tensors))

        signature = [tf.TensorSpec([size], tf.int32)] if size else specs
        wrapped = tf.function(body, signature, jit_compile=True, autograph=False)
        examples = [tf.zeros([size], tf.int32)] if size else map(tf.constant, arrays)
        try:
            wrapped.experimental_get_compiler_ir(*examples)(stage="hlo_serialized")
        except (ValueError, tf.errors.OpError):
            return _Launcher(concrete)
        return (_PackedLauncher if size else _Launcher)(wrapped.get_concrete_function())


def _converted(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` under AutoGraph, so that `if` and `for` work on tensors."""
    status = tf.__internal__.autograph.control_status_ctx()
    enabled = type(status)(status=type(status.status).ENABLED)
    return tf.__internal__.autograph.tf_convert(function, enabled)


def _as_list(result: Any) -> list[tf.Tensor]:
    return [tf.convert_to_tensor(item) for item in tf.nest.flatten(result) if item is not None]


def _op_types(concrete: Any) -> set[str]:
    graph = concrete.graph.as_graph_def()
    nested = (node for inner in graph.library.function for node in inner.node_def)
    return {node.op for node in (*graph.node, *nested)}
