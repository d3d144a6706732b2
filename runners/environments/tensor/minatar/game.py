"""What the five games share: their actions, which may stick, and their spaces."""

import abc
from collections.abc import Sequence
from typing import Any, ClassVar

import gymnasium
import numpy as np
import tensorflow as tf

from runners.environments.tensor.base import TensorEnvironment
from runners.environments.tensor.minatar import bits

NOTHING, LEFT, UP, RIGHT, DOWN, FIRE = range(6)


class Game(TensorEnvironment):
    """Within a game, a single number is [N, 1], so that it broadcasts against a board.

    The last of a step's draws decides whether the action before it sticks.

    Attributes:
      channels: what the picture shows, by the package's names.
      constants: the package's, whose values are built into this design.
    """

    channels: ClassVar[tuple[str, ...]]
    constants: ClassVar[dict[str, int]] = {}
    draws = 1

    def __init__(self, keys: Sequence[int], sticky_action_prob: float, ramping: bool) -> None:
        """`keys` has, for each action, one of `NOTHING` to `FIRE`."""
        self._keys, self._stickiness, self.ramping = keys, sticky_action_prob, ramping
        self.action_space = gymnasium.spaces.Discrete(len(keys))
        shape = (bits.SIZE, bits.SIZE, len(self.channels))
        self.observation_space = gymnasium.spaces.Box(0, 1, shape, np.uint8)

    @abc.abstractmethod
    def _start(self, zero: tf.Tensor, random: tf.Tensor) -> Any:
        """The game's own state. `zero` is int32 [N, 1]."""

    @abc.abstractmethod
    def _play(self, s: Any, key: tf.Tensor, random: tf.Tensor) -> tuple[Any, tf.Tensor, tf.Tensor]:
        """The next state, the points won, and whether the game is over."""

    @abc.abstractmethod
    def _boards(self, s: Any) -> list[tf.Tensor]:
        """One for each channel."""

    def reset(self, random: tf.Tensor) -> Any:
        zero = tf.zeros([random.shape[0], 1], tf.int32)
        return self._start(zero, random), zero + NOTHING

    def step(
        self, state: Any, actions: tf.Tensor, random: tf.Tensor
    ) -> tuple[Any, tf.Tensor, tf.Tensor]:
        game, held = state
        key = tf.gather(self._keys, actions[:, None])
        key = tf.where(random[:, -1:] < self._stickiness, held, key)
        game, points, over = self._play(game, key, random)
        return (game, key), tf.cast(points[:, 0], tf.float32), over[:, 0]

    def observe(self, state: Any) -> tf.Tensor:
        return bits.picture(self._boards(state[0]))


def steer(
    place: tf.Tensor, key: tf.Tensor, keys: tuple[int, int], low: int, high: int
) -> tf.Tensor:
    """One less for the first of `keys`, and one more for the second, within the bounds."""
    change = bits.only(key == keys[1], 1) - bits.only(key == keys[0], 1)
    return tf.clip_by_value(place + change, low, high)


def pick(random: tf.Tensor, choices: tf.Tensor | int) -> tf.Tensor:
    """A whole number below `choices`, for each draw."""
    return tf.cast(random * tf.cast(choices, tf.float32), tf.int32)


def tick(wait: tf.Tensor, restart: tf.Tensor, steps: tf.Tensor | int) -> tf.Tensor:
    """Counts down to 0, where it stays. After `restart` it is there again in `steps` steps."""
    return tf.maximum(tf.where(restart, steps, wait) - 1, 0)
