"""What the agents that learn from replay have in common."""

import abc
import math
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, ClassVar

import keras
import numpy as np
import tensorflow as tf
from gymnasium import spaces

from agents import masks
from agents.building import observation_scalers
from agents.errors import ConfigError, NonFiniteError
from agents.graph.acting import on_host
from agents.protocol import Agent
from agents.task import Stream, Task, Transitions
from replay import Batch, ReplayBuffer, ReplayError
from replay.drawing import DrawAhead

_FITTING_BYTES = 2**26  # observations beyond this add nothing to a mean and a deviation
_ALL: Any = slice(None)


class OffPolicyAgent(Agent):
    """Stores every transition, ticks `_train_step` once for each, and runs `_train_op` compiled."""

    transient: ClassVar[tuple[str, ...]] = ("_bad_losses", "_acted_extras", "_blanks")
    replay: ReplayBuffer

    def __init__(
        self, task: Task, gamma: float, update_horizon: int, bootstrap_on_time_limit: bool
    ) -> None:
        super().__init__(task)
        self.gamma = gamma
        self.update_horizon = update_horizon
        self.bootstrap_on_time_limit = bootstrap_on_time_limit
        self.updates = 0
        self._unscheduled = 0
        self._acted_extras: dict[str, Any] = {}  # from `act`, for the `observe` that follows
        self._bad_losses = tf.Variable(0.0, trainable=False)  # of those that no update returned
        discrete = isinstance(task.action_space, spaces.Discrete)
        self.replay = ReplayBuffer(
            task.observation_space.shape,
            task.observation_space.dtype,
            task.rng(Stream.REPLAY),
            stack_size=task.stack_size,
            action_shape=task.action_space.shape or (),
            action_dtype=np.int32 if discrete else np.float32,
            update_horizon=update_horizon,
            gamma=gamma,
        )
        if task.overlap:
            self._ahead = DrawAhead()

    def observe(self, transitions: Transitions) -> None:
        extras, self._acted_extras = {**self._acted_extras, **transitions.extras}, {}
        if self.task.action_mask is not None:
            extras[masks.NEXT_LEGAL] = masks.of_next_observations(self.task, transitions)
        transitions = self._prepare_transitions(transitions._replace(extras=extras))
        try:
            self._add_to_replay(transitions)
        except ReplayError as error:
            raise ConfigError(str(error)) from None

    def _add_to_replay(self, transitions: Transitions) -> None:
        extras = _with_rows(transitions)
        self.replay.set_returns(self.gamma, self.update_horizon)
        terminated = transitions.terminated
        if not self.bootstrap_on_time_limit:
            terminated = terminated | transitions.truncated
        for i, env_id in enumerate(transitions.env_ids.tolist()):
            self.replay.add(
                env_id,
                transitions.observations[i],
                transitions.actions[i].tolist(),
                float(transitions.rewards[i]),
                transitions.next_observations[i],
                bool(terminated[i]),
                bool(transitions.truncated[i]),
                extras and {name: rows[i] for name, rows in extras.items()},
            )
        self._unscheduled += 0 if self.task.offline else len(transitions.env_ids)

    def add_offline_steps(self, count: int) -> None:
        """Has the next `learn` go on by that many steps, on the transitions that it has."""
        self._unscheduled += count

    def learn(self) -> None:
        self.build()
        while self._unscheduled:
            self._unscheduled -= 1
            self.steps += 1
            try:
                self._train_step()
            except ReplayError as error:
                raise ConfigError(str(error)) from None

    def run_update(self) -> None:
        """Draws a batch and learns from it, for a schedule of one's own."""
        self._update()

    def abandon_episode(self, env_id: int) -> None:
        self.replay.end_episode(env_id)

    def metrics(self) -> dict[str, float | np.ndarray]:
        if self._bad_losses.numpy():
            raise NonFiniteError("A recent loss", self.steps)
        return super().metrics()

    @abc.abstractmethod
    def _train_step(self) -> None:
        """The schedule. Runs in Python once for each transition, with `self.steps` counting it."""

    def _prepare_transitions(self, transitions: Transitions) -> Transitions:
        """Runs in Python on steps that the replay is about to store. It may set their extras."""
        return transitions

    def _after_each_update(self) -> None:
        """Runs in Python, with `self.updates` counting the update."""

    def _prepare_batch(self, batch: Batch) -> Batch:
        """Runs in Python on each batch of NumPy arrays. Shapes and dtypes must stay as they are."""
        return batch

    @abc.abstractmethod
    def _train_op(self, batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
        """One gradient update, traced. Returns the loss, [], and each sample's error, [B]."""

    @abc.abstractmethod
    def _networks(self) -> Sequence[keras.Model]:
        """Every network that takes raw observations."""

    def _large_arrays(self) -> dict[str, int]:
        floats = 4 * self.task.observation_space.low.size  # as the network sees an observation
        return {"ReplayBuffer.batch_size": 2 * self.replay.batch_size * floats}

    @staticmethod
    def _multiple_after(step: int, period: int) -> int:
        return (max(step, 0) // period + 1) * period

    def _compile_update(self, xla: bool) -> None:
        self._blanks = self.replay.blank_batch().leaves()
        uses_priorities = any(sampler.uses_priorities for sampler in self.replay.samplers)
        # To read anything back from an accelerator is to wait for it.
        reads_back = uses_priorities or on_host(self.policy_network.weights)

        def train_op(*fields: tf.Tensor) -> Any:
            batch = Batch.from_leaves(dict(zip(self._blanks, fields, strict=True)))
            loss, errors = self._train_op(batch)
            if self.task.diagnostics:
                self.log("Train/TDError", errors)
            if not reads_back:
                self._bad_losses.assign_add(tf.cast(~tf.math.is_finite(loss), tf.float32))
                return None
            errors = [errors] if uses_priorities else []
            return tf.concat([[loss], *errors], axis=0), self._passengers()

        specs = (tf.TensorSpec(blank.shape, blank.dtype) for blank in self._blanks.values())
        self._run_train_op = self.compile(train_op, *specs, xla=xla)

    def _update(self) -> None:
        """Samples a batch and learns from it."""
        if not len(self.replay):  # no n-step return is complete yet
            return
        self.replay.set_returns(self.gamma, self.update_horizon)
        if not self.updates:
            self._fit_standardizers()
        if self.task.overlap:
            slots, batch, held = self._ahead.take(self.replay)
            update = partial(self._run_train_op, *self._prepared(batch))
            outputs = self._ahead.during(self.replay, update)
        else:
            (slots, batch), held = self.replay.sample(), _ALL
            outputs = self._run_train_op(*self._prepared(batch))
        if outputs:
            results, *passengers = outputs
            if not math.isfinite(results[0]):
                raise NonFiniteError("The loss", self.steps)
            # A slot that was overwritten since keeps the priority of its new transition.
            if len(results) > 1 and len(slots := slots[held]):
                for sampler in self.replay.samplers:
                    if sampler.uses_priorities:
                        sampler.update(slots, results[1:][held])
            self._receive(passengers)
        self.updates += 1
        self._after_each_update()

    def _passengers(self) -> list[tf.Tensor]:
        """Traced after `_train_op`: tensors that the same call brings back for `_receive`."""
        return []

    def _receive(self, passengers: list[np.ndarray]) -> None:
        pass

    def _prepared(self, drawn: Batch) -> Iterable[np.ndarray]:
        """What `_prepare_batch` makes of it, held to the shapes that the update was traced for."""
        batch = self._prepare_batch(drawn)
        if not isinstance(batch, Batch):
            raise ConfigError("_prepare_batch must return a Batch, such as batch._replace(...).")
        leaves = drawn.leaves()
        changed = {} if batch is drawn else batch.leaves()
        for name, value in changed.items():
            if name not in self._blanks:
                raise ConfigError(
                    f"_prepare_batch returned {name}, which the replay does not have."
                )
            value, blank = np.asarray(value), self._blanks[name]
            if value.shape != blank.shape or (value.dtype.kind == "f" != blank.dtype.kind):
                raise ConfigError(
                    f"_prepare_batch returned {name} as {value.dtype} {value.shape}, but the update"
                    f" takes {blank.dtype} {blank.shape}. Change those in _train_op instead."
                )
            leaves[name] = value
        return [leaves[name] for name in self._blanks]

    def _fit_standardizers(self) -> None:
        layers = observation_scalers(self._networks(), self.task)
        if not layers:
            return
        space = self.task.observation_space
        count = min(len(self.replay), max(_FITTING_BYTES // space.low.nbytes, 2))
        slots = np.linspace(0, len(self.replay) - 1, count).round().astype(np.int64)
        observations = self.replay.gather(slots).observations
        for layer in layers:
            layer.fit(observations)


def _with_rows(transitions: Any) -> Any:
    """The extras of what `_prepare_transitions` returned, once that proves sound."""
    if not isinstance(transitions, Transitions):
        raise ConfigError("_prepare_transitions must return them, as in transitions._replace(...).")
    count = len(transitions.env_ids)
    for name, rows in (("rewards", transitions.rewards), *transitions.extras.items()):
        if np.shape(rows)[:1] != (count,):
            raise ConfigError(
                f"{name!r} of the transitions has shape {np.shape(rows)}. Give it a row for each"
                f" of the {count} environments."
            )
    return transitions.extras
