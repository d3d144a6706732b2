"""Traces a function once, and calls it with as little overhead as TensorFlow allows."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from agents.graph import internals, lowering, xla
from agents.graph.origins import is_users
from agents.graph.randomness import HiddenRandomness, refuse_hidden_state, seeded_by
from agents.graph.tracer import COUNTS, Tracer

# A seed, then each of the tracer's int64 counts in two halves. One tensor is quicker to hand over.
_HEADER = tf.TensorSpec([2 + 4 * len(COUNTS)], tf.int32)


def _draw_seed(rng: np.random.Generator) -> np.ndarray:
    return (rng.random(2) * 2**30).astype(np.int32)


class Compiled:
    """A function of NumPy arrays that runs as one TensorFlow graph.

    The Python body runs on `trace` or the first call. It takes one tensor for each of `specs`,
    and returns a tensor, a sequence of them or None. A call returns a list of arrays.
    `tf.random` in the body draws from `rng`, or from the generator that the call is given.
    With `tf.config.run_functions_eagerly`, the body runs on every call.

    Attributes:
      xla: whether it is to run as an XLA program.
      without_xla: why it does not after all, once `prepare` or a call has found that out.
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
        tracer: Tracer | None = None,
    ) -> None:
        self.name = getattr(function, "__name__", "function")
        self.concrete: Any = None
        self.xla = xla
        self.without_xla: str | None = None
        self.is_random = False
        self._function = function
        self._for_loop: Any = None
        self._specs = [_HEADER, *specs]
        self._dtypes = [spec.dtype.as_numpy_dtype for spec in specs]
        self._rng = rng
        self._tracer = tracer
        self._blank_header = np.zeros(_HEADER.shape, np.int32)
        self._eager = tf.config.functions_run_eagerly()
        self._launchers: dict[bool, internals.Launcher] = {}

    def trace(self) -> None:
        if self.concrete is None and not self._eager:
            self.concrete = self._traced_inline_if_needed()

    def prepare(self) -> None:
        """Finds out now, and not at the first call, whether XLA can take it."""
        if not self._eager and True not in self._launchers:
            shapes = ([size or 2 for size in spec.shape] for spec in self._specs)
            dtypes = (spec.dtype.as_numpy_dtype for spec in self._specs)
            self._launchers[True] = self._launcher(True, list(map(np.ones, shapes, dtypes)))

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
        xla = self.xla if xla is None else xla
        if xla not in self._launchers:
            self._launchers[xla] = self._launcher(xla, [self._blank_header, *arrays])
        header, counts = self._blank_header, self._tracer and self._tracer.counts(self.name)
        if self.is_random or counts:
            header = header.copy()
            if self.is_random:
                header[:2] = _draw_seed(rng)
            if counts:
                header[2:].view(np.int64)[:] = counts
        return self._launchers[xla]([header, *arrays])

    def headers(self, counts: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        """For `in_loop`: the header of each of several calls, given the `COUNTS` at each."""
        self.trace()
        if self._for_loop is None:
            self._for_loop = self.concrete
            if xla.op_types(self.concrete) & lowering.SLOW_OPS:
                with lowering.as_matrix_products():
                    self._for_loop = self._traced_inline_if_needed()
        headers = np.zeros((len(counts), *_HEADER.shape), np.int32)
        if self.is_random:
            headers[:, :2] = (rng or self._rng).random((len(counts), 2)) * 2**30
        if self._tracer and (both := self._tracer.many_counts(self.name, counts)) is not None:
            headers[:, 2:] = both.view(np.int32)
        return headers

    def in_loop(self, header: tf.Tensor, *tensors: tf.Tensor) -> list[tf.Tensor]:
        """Traced: a call within a larger XLA program."""
        pairs = zip(tensors, self._specs[1:], strict=True)
        return self._for_loop(header, *(tf.cast(tensor, spec.dtype) for tensor, spec in pairs))

    def _traced_inline_if_needed(self) -> Any:
        try:
            return self._traced(inline=False)
        except HiddenRandomness as refusal:
            # A nested tf.function has one graph for all its calls. Inline, each draws anew.
            try:
                return self._traced(inline=True)
            except Exception:
                raise refusal from None

    def _traced(self, inline: bool) -> Any:
        def body(header: tf.Tensor, *tensors: tf.Tensor) -> list[tf.Tensor]:
            def use_seed() -> tf.Tensor:
                if not inline and internals.function_graph() is not graph:
                    raise HiddenRandomness(
                        f"{self.name} calls a tf.function that uses tf.random, where each call"
                        " would draw the same numbers. Remove that tf.function."
                    )
                self.is_random = True
                return seed

            graph, seed = tf.compat.v1.get_default_graph(), header[:2]
            internals.OWN_GRAPHS.add(graph)
            with seeded_by(use_seed), internals.ordered_sums(), self._tracing(header, inline):
                return _as_list(self._function(*tensors))

        # AutoGraph adds to start-up, and only a user's `if` or `for` on a tensor needs it.
        autograph = is_users(self._function) or not self._tracer or self._tracer.meets_users_code
        concrete = tf.function(body, autograph=autograph).get_concrete_function(*self._specs)
        refuse_hidden_state(self.name, xla.op_types(concrete))
        return concrete

    @contextlib.contextmanager
    def _tracing(self, header: tf.Tensor, inline: bool) -> Iterator[None]:
        """With `inline`, a `tf.function` that is called within this runs its Python each time."""
        counts = tf.unstack(tf.bitcast(tf.reshape(header[2:], [-1, 2]), tf.int64))
        with contextlib.ExitStack() as stack:
            if inline:
                tf.config.run_functions_eagerly(True)
                stack.callback(tf.config.run_functions_eagerly, False)
            if self._tracer:
                stack.enter_context(self._tracer.tracing(self._function, self.name, counts))
            yield

    def _launcher(self, with_xla: bool, examples: Sequence[np.ndarray]) -> internals.Launcher:
        self.trace()
        if self._tracer:
            self._tracer.freezer.freeze()
        if with_xla:
            try:
                return xla.launcher(self.concrete, self._specs, examples)
            except xla.Obstacle as obstacle:
                self.without_xla = str(obstacle)
        return internals.launcher(self.concrete)


def _as_list(result: Any) -> list[tf.Tensor]:
    return [tf.convert_to_tensor(item) for item in tf.nest.flatten(result) if item is not None]
