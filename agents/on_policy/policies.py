"""PPO's kinds of policy. Each reads a network's outputs, [N, K]: NumPy acts, and tensors learn."""

import itertools
import math
from typing import Any

import numpy as np
import tensorflow as tf
from gymnasium import spaces

from agents.losses import chosen, gaussian_log_density
from agents.masks import among
from agents.settings import NO_BOUND


class Categorical:
    """The outputs are logits. An illegal action has no probability."""

    stateless = True
    shape: tuple[int, ...] = ()
    dtype: Any = np.int32

    def __init__(self, space: spaces.Discrete) -> None:
        self.size = int(space.n)

    def draw(self, outputs: np.ndarray, legal: Any, rng: np.random.Generator | None) -> np.ndarray:
        """With no `rng`, the most likely."""
        scores = outputs if rng is None else outputs + rng.gumbel(size=outputs.shape)
        return (scores if legal is None else np.where(legal, scores, -np.inf)).argmax(axis=1)

    def action(self, drawn: np.ndarray) -> np.ndarray:
        return drawn

    def mode(self, outputs: tf.Tensor, legal: Any) -> tf.Tensor:
        return tf.argmax(among(outputs, legal), axis=1)

    def log_probability(self, outputs: tf.Tensor, legal: Any, drawn: tf.Tensor) -> tf.Tensor:
        return chosen(tf.nn.log_softmax(among(outputs, legal)), drawn)

    def entropy(self, outputs: tf.Tensor, legal: Any) -> tf.Tensor:
        logs = tf.nn.log_softmax(among(outputs, legal))
        return -tf.reduce_sum(tf.exp(logs) * logs, axis=1)


class Categoricals:
    """Independent choices. The outputs are the logits of one after those of another."""

    stateless = True
    dtype: Any = np.int32

    def __init__(self, space: spaces.MultiDiscrete) -> None:
        self.shape, self.size = space.shape, int(space.nvec.sum())
        self._parts = [Categorical(spaces.Discrete(count)) for count in space.nvec]

    def draw(self, outputs: np.ndarray, legal: Any, rng: np.random.Generator | None) -> np.ndarray:
        return np.stack([part.draw(own, None, rng) for part, own in self._split(outputs)], axis=1)

    def action(self, drawn: np.ndarray) -> np.ndarray:
        return drawn

    def mode(self, outputs: tf.Tensor, legal: Any) -> tf.Tensor:
        return tf.stack([part.mode(own, None) for part, own in self._split(outputs)], axis=1)

    def log_probability(self, outputs: tf.Tensor, legal: Any, drawn: tf.Tensor) -> tf.Tensor:
        parts = enumerate(self._split(outputs))
        return tf.add_n([part.log_probability(own, None, drawn[:, i]) for i, (part, own) in parts])

    def entropy(self, outputs: tf.Tensor, legal: Any) -> tf.Tensor:
        return tf.add_n([part.entropy(own, None) for part, own in self._split(outputs)])

    def _split(self, outputs: Any) -> list[tuple[Categorical, Any]]:
        ends = zip(self._parts, itertools.accumulate(p.size for p in self._parts), strict=True)
        return [(part, outputs[:, end - part.size : end]) for part, end in ends]


class Gaussian:
    """The outputs are D means, then D log deviations, in units where the bounds are -1 and 1.

    The environment gets a draw clipped to its bounds. The probability is the unclipped draw's.
    """

    stateless = True
    dtype: Any = np.float32

    def __init__(self, space: spaces.Box) -> None:
        self.shape, self.size = space.shape, 2 * space.shape[0]
        self._low, self._high = space.low, space.high
        bounded = (np.abs([space.low, space.high]) < NO_BOUND).all(axis=0)
        low, high = np.where(bounded, space.low, -1), np.where(bounded, space.high, 1)
        self._middle, self._reach = (high + low) / 2, (high - low) / 2

    def draw(self, outputs: np.ndarray, legal: Any, rng: np.random.Generator | None) -> np.ndarray:
        mean, log_deviation = outputs[:, : self.shape[0]], outputs[:, self.shape[0] :]
        if rng is None:
            return mean
        return mean + np.exp(log_deviation) * rng.standard_normal(mean.shape, np.float32)

    def action(self, drawn: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum(self._middle + self._reach * drawn, self._low), self._high)

    def mode(self, outputs: tf.Tensor, legal: Any) -> tf.Tensor:
        return self._middle + self._reach * outputs[:, : self.shape[0]]

    def log_probability(self, outputs: tf.Tensor, legal: Any, drawn: tf.Tensor) -> tf.Tensor:
        mean, log_deviation = tf.split(outputs, 2, axis=1)
        return gaussian_log_density(drawn, mean, tf.exp(log_deviation))

    def entropy(self, outputs: tf.Tensor, legal: Any) -> tf.Tensor:
        log_deviation = outputs[:, self.shape[0] :]
        return tf.reduce_sum(log_deviation + 0.5 * math.log(2 * math.pi * math.e), axis=1)


def policy_for(space: Any) -> Categorical | Categoricals | Gaussian:
    if isinstance(space, spaces.MultiDiscrete):
        return Categoricals(space)
    return Gaussian(space) if isinstance(space, spaces.Box) else Categorical(space)
