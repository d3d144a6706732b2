"""Recurrent DQN (Hausknecht and Stone, 2015), with R2D2's replay (Kapturowski et al., 2019)."""

from typing import Any, NamedTuple

import gin
import keras
import numpy as np
import tensorflow as tf

from agents.dqn.dc import DCAgent
from agents.errors import ConfigError
from agents.settings import Count, PositiveInt
from agents.task import Turn
from replay import Batch


class History(NamedTuple):
    """The stored state, [B, H], the burn-in with its real steps, and the steps to learn from."""

    memory: tf.Tensor
    burn_in: tf.Tensor
    real: tf.Tensor
    observations: tf.Tensor


@gin.configurable
class RecurrentAgent(DCAgent):
    """Has a GRU before the head. It learns from sequences, which start from their stored state.

    Args:
      memory_size: H, the GRU's units.
      length: the steps of a sequence that are learned from.
      burn_in: the steps before those, which only refresh the state.
    """

    exclusive_hooks = ("_prepare_batch", "_train_op", "_create_network")
    fixed_settings = (*DCAgent.fixed_settings, "memory_size", "length", "burn_in")
    update_with_xla = False  # the unrolled steps would take half a minute to compile, for no gain

    def __init__(
        self,
        *args: Any,
        memory_size: PositiveInt = 32,
        length: PositiveInt = 12,
        burn_in: Count = 4,
        **kwargs: Any,
    ) -> None:
        self.memory_size, self.burn_in = memory_size, burn_in
        super().__init__(*args, **kwargs)
        if self.update_horizon != 1:
            raise ConfigError("RecurrentAgent needs DQNAgent.update_horizon = 1. Bind that.")
        self.add_state("memory", np.zeros(memory_size, np.float32))
        self.replay.add_extra("memory", [memory_size])
        self.replay.draw_sequences(length, before=burn_in)

    def _network_arguments(self) -> dict[str, Any]:
        return {**super()._network_arguments(), "memory_size": self.memory_size}

    def _act_op(self, turn: Turn) -> tf.Tensor:
        before = turn.extras["memory"] = turn.state["memory"]
        outputs, after = _unroll(self.online_network, turn.observations[:, None], before)
        turn.q_values, turn.state["memory"] = self._q_values(outputs), after
        return super()._act_op(turn)

    def _train_op(self, batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
        steps, k = batch.sequence, self.burn_in
        memory, seen, real = steps.extras["memory"][:, 0], steps.observations, steps.weights > 0
        now = History(memory, seen[:, :k], real[:, :k], seen[:, k:])
        then = History(memory, seen[:, : k + 1], real[:, : k + 1], steps.next_observations[:, k:])
        rows = steps.map(lambda values: _rows(values[:, k:]))
        loss, errors = super()._train_op(rows._replace(observations=now, next_observations=then))
        return loss, tf.reduce_max(
            tf.where(real[:, k:], tf.reshape(errors, real[:, k:].shape), 0), 1
        )

    def _outputs(self, network: keras.Model, observations: Any, training: bool = False) -> Any:
        if not isinstance(observations, History):  # as at an episode's start
            blank = tf.zeros([tf.shape(observations)[0], self.memory_size])
            return _unroll(network, observations[:, None], blank)[0]
        memory, burn_in, real, observations = observations
        if real.shape[1]:
            memory = tf.stop_gradient(network((_rows(burn_in), memory, real))[1])
        return _unroll(network, observations, memory, training)[0]


def _rows(values: tf.Tensor) -> tf.Tensor:
    """[B, T, ...] -> [B * T, ...]."""
    return tf.reshape(values, [-1, *values.shape[2:]])


def _unroll(
    network: keras.Model, steps: tf.Tensor, memory: tf.Tensor, training: bool = False
) -> Any:
    real = tf.ones([tf.shape(steps)[0], steps.shape[1]], tf.bool)
    return network((_rows(steps), memory, real), training=training)
