"""Action values for acting, by the quickest route for the network and the batch."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from agents.compiled import Compiled
from agents.host_copy import HostCopy
from agents.protocol import pad_batch


class ActionValues:
    """Evaluates a traced function from observations to values, [N, *shape] -> [N, A].

    Args:
      function: that function.
      compile: the agent's `compile`.
      sees_images: whether the network is likely to be convolutional.
      python_moves_weights: whether anything but a compiled function might change a weight.
    """

    stateless = True

    def __init__(
        self,
        function: Compiled,
        compile: Callable[..., Compiled],
        sees_images: bool,
        python_moves_weights: bool,
    ) -> None:
        function.trace()
        self._function = function
        self._sees_images = sees_images
        self._trust_copy = not python_moves_weights
        self._copy = function.concrete and HostCopy.of(function.concrete)
        self._copied_at = -1
        if self._copy:
            self._read_weights = compile(self._copy.read_weights, xla=True)

    def __call__(self, observations: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        # XLA is much faster for an image or two, and oneDNN for many.
        xla = not self._sees_images or len(observations) <= 2
        return self._function(pad_batch(observations), rng=rng, xla=xla)[0][: len(observations)]

    def in_training(self, observations: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        """The same, up to rounding, and without a call into TensorFlow if the network is small."""
        if not self._copy:
            return self(observations, rng)
        if self._copied_at != Compiled.calls or not self._trust_copy:
            self.take_weights(self._read_weights())
        return self._copy(observations)

    def weights(self) -> list[tf.Tensor]:
        """Traced: what an update should bring along for `take_weights`."""
        return [self._copy.read_weights()] if self._copy else []

    def take_weights(self, weights: list[np.ndarray]) -> None:
        if self._copy:
            self._copy.load(weights[0])
            self._copied_at = Compiled.calls
