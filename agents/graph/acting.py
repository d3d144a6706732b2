"""Action values for acting, by the quickest route for the network and the batch."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from agents.graph.compiled import Compiled
from agents.graph.host_copy import HostCopy
from agents.graph.internals import OWN_GRAPHS, function_graph


def pad_batch(values: np.ndarray) -> np.ndarray:
    """Pads a batch to a power of two, since XLA compiles anew for each size that it meets."""
    size = 1 << (len(values) - 1).bit_length()
    return values if size == len(values) else np.resize(values, (size, *values.shape[1:]))


def on_host(weights: Sequence[Any]) -> bool:
    """Whether these Keras weights live where NumPy does, and not on an accelerator."""
    return all(weight.value.device.endswith("/device:CPU:0") for weight in weights)


class ActionValues:
    """Evaluates a traced function from observations to values, [N, *shape] -> [N, A].

    A small network on the host also runs in NumPy, on a copy of its `weights`. Whatever uses a
    variable must ask for its `handle`, so watching that tells when the copy may be stale.
    """

    stateless = True

    def __init__(self, weights: Sequence[Any], sees_images: bool) -> None:
        self._sees_images = sees_images
        self._on_host = on_host(weights)
        self._watched = {id(weight.value) for weight in weights}
        self._copied_at: int | None = None
        self._shared = False  # with a graph whose calls go unseen

        def handle(cls: Any, variable: Any) -> tf.Tensor:
            self._copied_at = None
            if tf.inside_function() and function_graph() not in OWN_GRAPHS:
                self._shared = True
            return cls.handle.fget(variable)

        for variable in (weight.value for weight in weights):
            cls = type(variable)
            watching = {"handle": property(partial(handle, cls))}
            variable.__class__ = type(cls.__name__, (cls,), watching)

    def build(self, function: Compiled, compile: Callable[..., Compiled]) -> None:
        """`compile` is the agent's."""
        function.trace()
        self.function = function
        self._copy = HostCopy.of(function.concrete) if function.concrete and self._on_host else None
        if self._copy:
            self._shared |= not self._watched.issuperset(map(id, self._copy.variables))
            self._read_weights = compile(self._copy.read_weights, xla=True)

    def __call__(self, observations: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        # XLA is much faster for an image or two, and oneDNN for many.
        xla = not self._sees_images or len(observations) <= 2
        return self.function(pad_batch(observations), rng=rng, xla=xla)[0][: len(observations)]

    def in_training(self, observations: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        """The same, up to rounding, and without a call into TensorFlow if the network is small."""
        if not self._copy:
            return self(observations, rng)
        if self._copied_at != Compiled.calls or self._shared:
            self.take_weights(self._read_weights())
        return self._copy(observations)

    def weights(self) -> list[tf.Tensor]:
        """Traced: what an update should bring along for `take_weights`, which saves a call."""
        return [self._copy.read_weights()] if self._copy else []

    def take_weights(self, weights: list[np.ndarray]) -> None:
        if self._copy:
            self._copy.load(weights[0])
            self._copied_at = Compiled.calls
