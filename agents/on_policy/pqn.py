"""PQN (Gallici et al., 2025): Q-learning with no replay and no target network."""

from collections.abc import Callable
from typing import Any

import gin
import keras
import numpy as np
import tensorflow as tf
from gymnasium import spaces

from agents import losses
from agents.masks import among
from agents.on_policy.base import OnPolicyAgent
from agents.on_policy.returns import q_lambda
from agents.on_policy.rollout import Minibatch, Rollout
from agents.schedules import constant_epsilon, linearly_decaying_epsilon
from agents.settings import Fraction, Length
from agents.task import Turn
from agents.turns import epsilon_greedy, epsilon_greedy_op
from networks import q_network


@gin.configurable
class PQNAgent(OnPolicyAgent):
    """Acts epsilon-greedily, and regresses on Q(lambda). Its network should have layer norm.

    Args:
      network: returns a Keras model, as `DQNAgent.network` does.
      epsilon_train: the final chance of a random action in training.
      epsilon_eval: that chance in evaluation.
      epsilon_decay_period: steps from an epsilon of 1 to `epsilon_train`.
    """

    def __init__(
        self,
        *args: Any,
        network: Callable[..., keras.Model] = q_network,
        epsilon_train: Fraction = 0.05,
        epsilon_eval: Fraction = 0.0,
        epsilon_decay_period: Length = 250_000,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        if not isinstance(self.task.action_space, spaces.Discrete):
            raise self.task.mismatch("PQN needs discrete actions, and these are continuous")
        self.epsilon_train = epsilon_train
        self.epsilon_eval = epsilon_eval
        self.epsilon_decay_period = self.in_steps(epsilon_decay_period)
        self.network = self._create_network(network, "PQNAgent.network")

    def _epsilon_at(self, step: int) -> float:
        schedule = constant_epsilon if self.task.pretrained else linearly_decaying_epsilon
        return schedule(self.epsilon_decay_period, step, 0, self.epsilon_train)

    def _actions_for(self, turn: Turn) -> np.ndarray:
        if turn.training:
            self.log("Train/Epsilon", turn.epsilon)
        count = self.task.num_outputs
        return epsilon_greedy(turn, lambda *_: self.acting_outputs(turn), count)

    def _traced_turn(self, turn: Turn, has_values: tf.Tensor) -> tf.Tensor:
        turn.q_values = self._acting_outputs(turn.observations)
        return epsilon_greedy_op(turn)

    def _returns(self, rollout: Rollout, values: np.ndarray, next_values: np.ndarray) -> np.ndarray:
        ends = rollout.terminated, rollout.truncated
        return q_lambda(rollout.rewards, next_values, *ends, self.gamma, self.trace_decay)

    def _values(self, outputs: tf.Tensor, legal: tf.Tensor | None) -> tf.Tensor:
        return tf.reduce_max(among(outputs, legal), axis=1)

    def _loss(self, batch: Minibatch, outputs: tf.Tensor) -> tf.Tensor:
        self.log("Train/MeanQ", outputs)
        return tf.square(losses.td_errors(outputs, batch.actions, batch.returns))

    def _acting_outputs(self, observations: tf.Tensor) -> tf.Tensor:
        values = self.network(observations)
        losses.require_shape("The network's output", values, [None, self.task.num_outputs])
        return values

    def _deterministic_step(self, observations: tf.Tensor, state: Any, legal: Any) -> Any:
        return tf.argmax(among(self._acting_outputs(observations), legal), axis=1), state
