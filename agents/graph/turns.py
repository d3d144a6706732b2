"""Carries a turn to the traced `_act_op` in either loop, and its results back."""

from typing import Any

import numpy as np
import tensorflow as tf

from agents.errors import ConfigError
from agents.graph.acting import pad_batch
from agents.graph.transport import any_number_of
from agents.task import State, Turn


class TurnGraph:
    """The agent's `_traced_turn`, for training or for evaluation."""

    stateless = True

    def __init__(self, agent: Any, training: bool) -> None:
        self._agent, self._training = agent, training
        space, count = agent.task.observation_space, agent.task.num_outputs
        self._row = {
            "env_ids": np.int32(0),
            "first": np.False_,
            "legal": np.ones(count, bool),
            "observations": np.zeros(space.shape, space.dtype),
            "q_values": np.zeros(count, np.float32),
            "state": agent._env_memory.initial if training else agent._initial_state(),
        }
        self._states = sorted(self._row["state"])
        self._extras: list[str] = []
        specs = [tf.TensorSpec([3]), *any_number_of(self._row)]
        self.function = agent.compile(self._act_op, *specs, xla=not agent.task.has_images)

    def __call__(self, turn: Turn) -> np.ndarray:
        count = len(turn.env_ids)
        blank = np.zeros((count, self._agent.task.num_outputs), np.float32)
        q_values = blank if turn.q_values is None else np.asarray(turn.q_values)
        if q_values.shape != blank.shape:
            raise ConfigError(f"turn.q_values has shape {q_values.shape}, not {blank.shape}.")
        legal = blank == 0 if turn.legal is None else turn.legal
        rows = [turn.env_ids, turn.first, legal, turn.observations, q_values]  # as nest sorts them
        rows += [turn.state[name] for name in self._states]
        if not self._training:  # where the number of environments varies
            rows = [pad_batch(np.asarray(each)) for each in rows]
        scalars = turn.epsilon, turn.q_values is not None, turn.temperature or 0
        outputs = self.function(scalars, *rows, rng=turn.rng)
        actions, state, extras = self._named([each[:count] for each in outputs])
        turn.state |= state
        turn.extras |= extras
        return actions

    def in_loop(
        self,
        header: tf.Tensor,
        epsilon: tf.Tensor,
        first: tf.Tensor,
        observations: tf.Tensor,
        state: State,
    ) -> tuple[tf.Tensor, State, dict[str, tf.Tensor]]:
        """Traced: the actions, the next state, and the extras."""
        shape = first.shape[0], self._agent.task.num_outputs
        scalars = tf.stack([epsilon, 0.0, float(self._agent.softmax_temperature or 0)])
        rows = [tf.range(shape[0]), first, tf.ones(shape, tf.bool), observations, tf.zeros(shape)]
        outputs = self.function.in_loop(header, scalars, *rows, *map(state.get, self._states))
        return self._named([tf.reshape(each, [shape[0], *each.shape[1:]]) for each in outputs])

    def _named(self, outputs: list[Any]) -> tuple[Any, State, dict[str, Any]]:
        actions, *others = outputs
        extras = dict(zip(self._extras, others[len(self._states) :], strict=True))
        return actions, dict(zip(self._states, others, strict=False)), extras

    def _act_op(self, scalars: tf.Tensor, *fields: tf.Tensor) -> list[tf.Tensor]:
        agent, given = self._agent, tf.nest.pack_sequence_as(self._row, fields)
        epsilon, has_values, temperature = tf.unstack(scalars)
        before = given.pop("state")
        if agent.task.action_mask is None:
            given["legal"] = None
        turn = Turn(
            **given,
            infos=(),
            training=self._training,
            epsilon=epsilon,
            rng=None,
            state=dict(before),
            extras={},
            temperature=None if agent.softmax_temperature is None else temperature,
        )
        actions = agent._traced_turn(turn, has_values > 0)
        unknown = sorted(turn.state.keys() ^ before.keys())  # AutoGraph cannot convert a :=
        if unknown:
            raise ConfigError(
                f"_act_op adds or removes turn.state[{unknown[0]!r}]. Declare it with"
                " self.add_state in the constructor. A state that is only for training is not there"
                " unless turn.training."
            )
        if not tf.is_tensor(actions) or not actions.dtype.is_integer or len(actions.shape) != 1:
            raise ConfigError(f"_act_op returned {actions!r:.80}. Return [N] integers.")
        self._extras = sorted(turn.extras)
        after = [tf.cast(turn.state[name], before[name].dtype) for name in self._states]
        return [tf.cast(actions, tf.int32), *after, *(turn.extras[name] for name in self._extras)]
