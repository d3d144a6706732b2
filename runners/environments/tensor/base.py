"""What a tensor environment is."""

import abc
from typing import Any

import gymnasium
import tensorflow as tf


class TensorEnvironment(abc.ABC):
    """N copies of a game, as three pure functions that XLA can compile.

    A state is any `tf.nest` of tensors, each [N, ...]. N is known while tracing. The caller
    resets a copy whose episode has ended, and applies any time limit.

    Attributes:
      observation_space: of float32 or uint8.
      action_space: from 0.
      draws: how many random numbers `reset` and `step` are each given, for each copy.
    """

    observation_space: gymnasium.spaces.Box
    action_space: gymnasium.spaces.Discrete
    draws: int = 0

    @abc.abstractmethod
    def reset(self, random: tf.Tensor) -> Any:
        """The first state. `random` is float32 [N, draws], uniform in [0, 1)."""

    @abc.abstractmethod
    def step(
        self, state: Any, actions: tf.Tensor, random: tf.Tensor
    ) -> tuple[Any, tf.Tensor, tf.Tensor]:
        """The next state, float32 [N] rewards and bool [N] terminated, for int32 [N] actions."""

    @abc.abstractmethod
    def observe(self, state: Any) -> tf.Tensor:
        """[N, *shape], in the space's dtype."""
