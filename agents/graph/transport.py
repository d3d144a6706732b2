"""Carries batches and transitions from Python to the traced hooks, and their results back."""

import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from agents.errors import ConfigError, NonFiniteError
from agents.graph.acting import ActionValues, on_host
from agents.task import Transitions
from replay import Batch


def specs_of(blanks: Any) -> list[tf.TensorSpec]:
    return [tf.TensorSpec(blank.shape, blank.dtype) for blank in tf.nest.flatten(blanks)]


def any_number_of(blanks: Any) -> list[tf.TensorSpec]:
    """The specs of a structure of single rows, for any number of them."""
    return [tf.TensorSpec((None, *row.shape), row.dtype) for row in tf.nest.flatten(blanks)]


class Update:
    """An off-policy agent's `_train_op`, on a batch of arrays.

    The same call brings back the weights that `acting` keeps a copy of, which saves it one.
    """

    stateless = True

    def __init__(self, agent: Any, xla: bool, acting: ActionValues | None = None) -> None:
        self._agent, self._acting = agent, acting
        self._blank = blank = agent.replay.blank_batch()
        self._bad_losses = keras.Variable(0.0, trainable=False)  # of those that no call returned
        uses_priorities = any(sampler.uses_priorities for sampler in agent.replay.samplers)
        # To read anything back from an accelerator is to wait for it.
        reads_back = uses_priorities or on_host(agent.policy_network.weights)

        def _train_op(*fields: tf.Tensor) -> Any:
            agent.replay.batch_size  # noqa: B018  # it is in the graph's shapes, so this freezes it
            agent._before_train_op()
            loss, errors = agent._train_op(tf.nest.pack_sequence_as(blank, fields))
            if agent.task.diagnostics:
                agent.log("Train/TDError", errors)
            if not reads_back:
                self._bad_losses.assign_add(tf.cast(~tf.math.is_finite(loss), tf.float32))
                return None
            results = tf.concat([[loss], errors], axis=0) if uses_priorities else [loss]
            return tf.convert_to_tensor(results), acting.weights() if acting else []

        self.function = agent.compile(_train_op, *specs_of(blank), xla=xla)

    def __call__(self, batch: Batch) -> np.ndarray:
        """Returns each sample's error, or none at all if no sampler wants them."""
        outputs = self.function(*tf.nest.flatten(batch))
        if not outputs:
            return np.zeros(0)
        if not math.isfinite(outputs[0][0]):
            raise NonFiniteError("The loss", self._agent.steps)
        if self._acting:
            self._acting.take_weights(outputs[1:])
        return outputs[0][1:]

    def in_loop(self, header: tf.Tensor, batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
        """Traced: the loss, and the errors."""
        outputs = self.function.in_loop(header, *tf.nest.flatten(batch)) or [tf.zeros([1])]
        return outputs[0][0], outputs[0][1:]

    def require_finite(self) -> None:
        if self._bad_losses.numpy():
            raise NonFiniteError("A recent loss", self._agent.steps)

    def conform(self, batch: Any, source: str) -> Batch:
        """A user's batch, held to the shapes that the update was traced for."""
        if not isinstance(batch, Batch):
            raise ConfigError(f"{source} no Batch. Make one as in batch._replace(...).")
        return _conformed(batch, self._blank, f"{source} ")


def _conformed(batch: Batch, blank: Batch, within: str) -> Batch:
    def array(name: str, value: Any, like: np.ndarray) -> np.ndarray:
        value = np.asarray(value)
        if value.shape != like.shape or (value.dtype.kind == "f" != like.dtype.kind):
            raise ConfigError(
                f"{within}{name} as {value.dtype} {value.shape}, but the"
                f" update takes {like.dtype} {like.shape}. Change those in _train_op instead."
            )
        return value

    if unknown := sorted(batch.extras.keys() - blank.extras.keys()):
        raise ConfigError(f"{within}extras.{unknown[0]}, which the replay does not have.")
    if blank.extras.keys() - batch.extras.keys() or bool(blank.sequence) != bool(batch.sequence):
        raise ConfigError(
            f"{within}a batch without the replay's extras and sequence. Use batch._replace(...)."
        )
    extras = {n: array(f"extras.{n}", batch.extras[n], like) for n, like in blank.extras.items()}
    sequence = (
        _conformed(batch.sequence, blank.sequence, f"{within}sequence.") if blank.sequence else ()
    )
    return Batch._make([*map(array, Batch._fields, batch[:6], blank[:6]), extras, sequence])


class Storing:
    """An off-policy agent's `_store_op`, on transitions of arrays."""

    stateless = True

    def __init__(self, agent: Any) -> None:
        row = agent.replay.blank_batch().map(lambda values: values[0])
        index, no = np.zeros((), np.int32), np.zeros((), bool)
        seen, extras = row.observations, row.extras
        self._row = Transitions(index, seen, row.actions, row.rewards, seen, no, no, no, (), extras)
        self._set: set[str] = set()  # the extras that the hook gives
        self.function = agent.compile(self._traced(agent), *any_number_of(self._row), xla=True)

    def __call__(self, transitions: Transitions) -> Transitions:
        return self._through(self.function, transitions)

    def in_loop(self, header: tf.Tensor, transitions: Transitions) -> Transitions:
        def call(*fields: Any) -> list[tf.Tensor]:
            outputs = self.function.in_loop(header, *fields)
            return [tf.reshape(new, old.shape) for new, old in zip(outputs, fields, strict=True)]

        return self._through(call, transitions)

    def _through(self, call: Callable[..., Any], transitions: Transitions) -> Transitions:
        count, given = transitions.env_ids.shape[0], transitions.extras
        extras = {
            name: given[name] if name in given else np.zeros((count, *row.shape), row.dtype)
            for name, row in self._row.extras.items()
        }
        outputs = call(*tf.nest.flatten(transitions._replace(infos=(), extras=extras)))
        stored = tf.nest.pack_sequence_as(self._row, outputs)
        extras = given | {name: stored.extras[name] for name in self._set}
        return stored._replace(infos=transitions.infos, extras=extras)

    def _traced(self, agent: Any) -> Callable[..., Any]:
        def _store_op(*fields: tf.Tensor) -> Transitions:
            given = tf.nest.pack_sequence_as(self._row, fields)
            stored = agent._store_op(given._replace(extras=dict(given.extras)))
            if not isinstance(stored, Transitions):
                raise ConfigError("_store_op must return them, as in transitions._replace(...).")
            unknown = sorted(stored.extras.keys() - given.extras.keys())
            if unknown:
                raise ConfigError(
                    f"_store_op sets the extra {unknown[0]!r}, which the replay does not know. Call"
                    " self.replay.add_extra in the constructor."
                )
            stored = stored._replace(infos=(), extras=given.extras | stored.extras)
            self._set = {n for n in given.extras if stored.extras[n] is not given.extras[n]}
            return tf.nest.map_structure(_like, stored, given)

        return _store_op


def _like(value: tf.Tensor, given: tf.Tensor) -> tf.Tensor:
    value = tf.convert_to_tensor(value)
    if not value.shape.is_compatible_with(given.shape):
        raise ConfigError(
            f"_store_op returned a field of shape {value.shape} in place of {given.shape}. Give it"
            " a row for each environment."
        )
    return tf.cast(value, given.dtype)
