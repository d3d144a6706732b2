"""Traces a function once, and calls it with as little overhead as TensorFlow allows."""

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from agents.graph import internals
from agents.graph.randomness import HiddenRandomness, refuse_hidden_state, seeded_by

_SEED = tf.TensorSpec([2], tf.int32)
_CHECKS = {"Assert", "CheckNumerics", "CheckNumericsV2"}
_MOST_PACKED_VALUES = 2**15


def _draw_seed(rng: np.random.Generator) -> np.ndarray:
    return (rng.random(2) * 2**30).astype(np.int32)


class Compiled:
    """A function of NumPy arrays that runs as one TensorFlow graph.

    The Python body runs on `trace` or the first call. It takes one tensor for each of `specs`,
    and returns a tensor, a sequence of them or None. A call returns a list of arrays.
    `tf.random` in the body draws from `rng`, or from the generator that the call is given.
    With `tf.config.run_functions_eagerly`, the body runs on every call.
    """

    stateless = True  # tells checkpoints that there is nothing to save here
    calls = 0
    """Counts the calls of all compiled functions. While it stands still, none moved a weight."""
    graphs: weakref.WeakSet[tf.Graph] = weakref.WeakSet()

    def __init__(
        self,
        function: Callable[..., Any],
        specs: Sequence[tf.TensorSpec],
        rng: np.random.Generator,
        xla: bool = False,
        tracing: Callable[[str], contextlib.AbstractContextManager[Any]] = contextlib.nullcontext,
    ) -> None:
        self.name = getattr(function, "__name__", "function")
        self.concrete: Any = None
        self._function = function
        self._specs = list(specs)
        self._dtypes = [spec.dtype.as_numpy_dtype for spec in specs]
        self._rng = rng
        self._xla = xla
        self._tracing = tracing
        self.is_random = False
        self._unused_seed = np.zeros(2, np.int32)
        self._eager = tf.config.functions_run_eagerly()
        self._launchers: dict[bool, internals.Launcher] = {}

    def trace(self) -> None:
        if self.concrete is not None or self._eager:
            return
        with self._tracing(self.name):
            try:
                self.concrete = self._traced(inline=False)
            except HiddenRandomness as refusal:
                # A nested tf.function has one graph for all its calls. Inline, each draws anew.
                try:
                    self.concrete = self._traced(inline=True)
                except Exception:
                    raise refusal from None

    def _traced(self, inline: bool) -> Any:
        def body(seed: tf.Tensor, *tensors: tf.Tensor) -> list[tf.Tensor]:
            def use_seed() -> tf.Tensor:
                if not inline and internals.function_graph() is not graph:
                    raise HiddenRandomness(
                        f"{self.name} calls a tf.function that uses tf.random, where each call"
                        " would draw the same numbers. Remove that tf.function."
                    )
                self.is_random = True
                return seed

            graph = tf.compat.v1.get_default_graph()
            Compiled.graphs.add(graph)
            with seeded_by(use_seed), internals.ordered_sums(), _inlining(inline):
                return _as_list(self._function(*tensors))

        # AutoGraph adds two seconds to start-up, and only `if` or `for` on a tensor needs it.
        concrete = None
        with contextlib.suppress(Exception):
            concrete = tf.function(body, autograph=False).get_concrete_function(_SEED, *self._specs)
        if concrete is None:
            concrete = tf.function(body).get_concrete_function(_SEED, *self._specs)
        self._op_types = _op_types(concrete)
        refuse_hidden_state(self.name, self._op_types)
        return concrete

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
        seed = _draw_seed(rng) if self.is_random else self._unused_seed
        return self._launchers[xla]([seed, *arrays])

    def _launcher(self, xla: bool, arrays: Sequence[np.ndarray]) -> internals.Launcher:
        # XLA would drop a hook's checks in silence, and it lacks some ops, such as tf.print.
        if not xla or self._op_types & _CHECKS:
            return internals.launcher(self.concrete)
        concrete, specs = self.concrete, [_SEED, *self._specs]
        # Small arguments go over as one tensor, since each one costs about 15 microseconds.
        sizes = [spec.shape.num_elements() for spec in specs]
        packed = None not in sizes and sum(sizes) <= _MOST_PACKED_VALUES
        packed = packed and all(spec.dtype.size == 4 for spec in specs)

        def body(*tensors: tf.Tensor) -> Any:
            Compiled.graphs.add(tf.compat.v1.get_default_graph())
            if not packed:
                return concrete(*tensors)
            pairs = zip(tf.split(tensors[0], sizes), specs, strict=True)
            return concrete(*(tf.reshape(tf.bitcast(part, s.dtype), s.shape) for part, s in pairs))

        signature = [tf.TensorSpec([sum(sizes)], tf.int32)] if packed else specs
        wrapped = tf.function(body, jit_compile=True, autograph=False)
        examples = [tf.constant(array) for array in (_pack(arrays) if packed else arrays)]
        lowered = wrapped.experimental_get_compiler_ir
        try:
            by_value = lowered(*examples)("hlo")
            by_shape = lowered(*map(tf.TensorSpec.from_tensor, examples))("hlo")
        except (ValueError, tf.errors.OpError):
            return internals.launcher(concrete)
        if by_value != by_shape:  # XLA would compile anew for each value, as of a slice's index
            return internals.launcher(concrete)
        launch = internals.launcher(wrapped.get_concrete_function(*signature))
        return (lambda arrays: launch(_pack(arrays))) if packed else launch


@contextlib.contextmanager
def _inlining(wanted: bool) -> Iterator[None]:
    """If `wanted`, a `tf.function` that is called within this runs its Python on each call."""
    if wanted:
        tf.config.run_functions_eagerly(True)
    try:
        yield
    finally:
        if wanted:
            tf.config.run_functions_eagerly(False)


def _pack(arrays: Sequence[Any]) -> list[np.ndarray]:
    return [np.frombuffer(bytearray().join(arrays), np.int32)]


def _as_list(result: Any) -> list[tf.Tensor]:
    return [tf.convert_to_tensor(item) for item in tf.nest.flatten(result) if item is not None]


def _op_types(concrete: Any) -> set[str]:
    graph = concrete.graph.as_graph_def()
    nested = (node for inner in graph.library.function for node in inner.node_def)
    return {node.op for node in (*graph.node, *nested)}
