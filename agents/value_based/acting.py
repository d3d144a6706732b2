"""From action values to actions: in training, in evaluation and in an export."""

import abc
import contextlib
from typing import Any

import numpy as np
import tensorflow as tf

from agents import losses
from agents.errors import ConfigError
from agents.graph.acting import ActionValues
from agents.graph.turns import TurnGraph
from agents.turns import Turn, TurnTaker, epsilon_greedy
from agents.value_based.networks import Networks
from networks.layers import without_noise


class Acting(TurnTaker, Networks):
    """Runs `_act_op` as a graph if a variant extends it. Otherwise NumPy does the same, sooner."""

    transient = ("_traced_turns",)
    num_actions: int
    noise_in_evaluation: bool
    _action_values: ActionValues

    @abc.abstractmethod
    def _q_values(self, outputs: Any) -> tf.Tensor: ...

    @abc.abstractmethod
    def _act_op(self, turn: Turn) -> tf.Tensor: ...

    def q_values(
        self, observations: np.ndarray, rng: np.random.Generator | None = None
    ) -> np.ndarray:
        """The online network's action values, as in evaluation. [N, *shape] -> [N, A]."""
        self.build()
        return self._evaluation_values(observations, rng)

    def expected_returns(
        self, observations: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray | None:
        return None if self._needs_context else self.q_values(observations, rng).max(axis=1)

    def _actions_for(self, turn: Turn) -> np.ndarray:
        """Runs in Python: an action for each environment, [N], in training and in evaluation."""
        if self._traced_turns:
            return self._traced_turns[turn.training](turn)
        values = self._action_values.in_training if turn.training else self.q_values
        return epsilon_greedy(turn, values, self.num_actions)

    def _traced_turn(self, turn: Turn, has_values: tf.Tensor) -> tf.Tensor:
        """`has_values` says whether a Python hook has set those of the turn."""
        with self._noise(turn.training):
            values = self._online_values(turn.observations)
            turn.q_values = tf.where(has_values, turn.q_values, values)
            return self._act_op(turn)

    def _deterministic_values(self, observations: tf.Tensor, state: Any) -> tuple[tf.Tensor, Any]:
        """Action values that draw nothing, [N, A], and the state after them. For `export`."""
        return self._online_values(observations), state

    def _deterministic_step(self, observations: tf.Tensor, state: Any, legal: Any) -> Any:
        values, state = self._deterministic_values(observations, state)
        first = tf.zeros(tf.shape(observations)[:1], tf.bool)
        turn = Turn(None, observations, first, (), legal, False, 0.0, None, state, {}, values)
        actions = self._act_op(turn)
        if tf.is_symbolic_tensor(first) and first.consumers():
            raise ConfigError(
                f"{type(self).__name__} reads turn.first in evaluation, which a graph is not told."
                " Keep that in a state: add_state gives its value at an episode's start."
            )
        return tf.cast(actions, tf.int64), turn.state

    def _online_values(self, observations: tf.Tensor) -> tf.Tensor:
        values = self._q_values(self._outputs(self.online_network, observations))
        losses.require_shape("The network's output", values, [None, self.num_actions])
        return tf.cast(values, tf.float32)

    def _noise(self, training: bool) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext() if training or self.noise_in_evaluation else without_noise()

    @property
    def _needs_context(self) -> bool:
        """Whether an observation alone is too little to act on."""
        return bool(self._initial_state()) or self.task.action_mask is not None

    def _build(self) -> None:
        if self._needs_context and type(self).policy is not TurnTaker.policy:
            raise ConfigError(
                f"{type(self).__name__} overrides policy, which gets no action mask and no state."
                " Override _actions_for instead: turn.training is False in evaluation."
            )

        def _q_values(observations: tf.Tensor) -> tf.Tensor:
            with self._noise(training=False):
                return self._online_values(observations)

        self._evaluation_values = self._action_values
        spec, images = self._observation_spec(), self.task.has_images
        if self.noise_in_evaluation:
            self._action_values.build(self.compile(_q_values, spec), self.compile)
        else:
            self._action_values.build(self.compile(self._online_values, spec), self.compile)
            self._evaluation_values = ActionValues([], images)
            self._evaluation_values.build(self.compile(_q_values, spec), self.compile)
        modes = (True, False) if self._extends("_act_op") else ()
        self._traced_turns = {training: TurnGraph(self, training) for training in modes}
        super()._build()
