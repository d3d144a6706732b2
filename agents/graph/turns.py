"""Carries a turn from Python to the traced `_act_op`, and its results back."""

from typing import Any

import numpy as np
import tensorflow as tf

from agents.errors import ConfigError
from agents.graph.acting import pad_batch
from agents.graph.transport import any_number_of
from agents.task import Turn


class TracedTurns:
    """One graph for training, and one for evaluation."""

    stateless = True

    def __init__(self, agent: Any) -> None:
        self._graphs = {training: _Graph(agent, training) for training in (True, False)}

    def __call__(self, turn: Turn) -> np.ndarray:
        return self._graphs[turn.training](turn)


class _Graph:
    def __init__(self, agent: Any, training: bool) -> None:
        self._agent, self._training = agent, training
        space, count = agent.task.observation_space, agent.num_actions
        self._row = {
            "env_ids": np.int32(0),
            "first": np.False_,
            "legal": np.ones(count, bool),
            "observations": np.zeros(space.shape, space.dtype),
            "q_values": np.zeros(count, np.float32),
            "state": agent._env_memory.initial if training else agent._initial_state(),
        }
        self._extras: list[str] = []
        specs = [tf.TensorSpec([3]), *any_number_of(self._row)]
        self._run = agent.compile(self._act_op, *specs, xla=not agent.task.has_images)

    def __call__(self, turn: Turn) -> np.ndarray:
        count, states = len(turn.env_ids), sorted(self._row["state"])
        blank = np.zeros((count, self._agent.num_actions), np.float32)
        q_values = blank if turn.q_values is None else np.asarray(turn.q_values)
        if q_values.shape != blank.shape:
            raise ConfigError(f"turn.q_values has shape {q_values.shape}, not {blank.shape}.")
        legal = blank == 0 if turn.legal is None else turn.legal
        rows = [turn.env_ids, turn.first, legal, turn.observations, q_values]  # as nest sorts them
        rows += [turn.state[name] for name in states]
        if not self._training:  # where the number of environments varies
            rows = [pad_batch(np.asarray(each)) for each in rows]
        scalars = turn.epsilon, turn.q_values is not None, turn.temperature or 0
        actions, *others = (each[:count] for each in self._run(scalars, *rows, rng=turn.rng))
        turn.state |= zip(states, others, strict=False)
        turn.extras |= zip(self._extras, others[len(states) :], strict=True)
        return actions

    def _act_op(self, scalars: tf.Tensor, *fields: tf.Tensor) -> list[tf.Tensor]:
        agent, given = self._agent, tf.nest.pack_sequence_as(self._row, fields)
        epsilon, has_values, temperature = tf.unstack(scalars)
        before = given.pop("state")
        if agent.task.action_mask is None:
            given["legal"] = None
        with agent._noise(self._training):
            values = agent._online_values(given["observations"])
            given["q_values"] = tf.where(has_values > 0, given["q_values"], values)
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
            actions = agent._act_op(turn)
        if unknown := sorted(turn.state.keys() ^ before.keys()):
            raise ConfigError(
                f"_act_op adds or removes turn.state[{unknown[0]!r}]. Declare it with"
                " self.add_state in the constructor. A state that is only for training is not there"
                " unless turn.training."
            )
        if not tf.is_tensor(actions) or not actions.dtype.is_integer or len(actions.shape) != 1:
            raise ConfigError(f"_act_op returned {actions!r:.80}. Return [N] integers.")
        self._extras = sorted(turn.extras)
        after = [tf.cast(turn.state[name], before[name].dtype) for name in sorted(before)]
        return [actions, *after, *(turn.extras[name] for name in self._extras)]
