"""What the agents that learn from replay have in common."""

import abc
from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

import keras
import numpy as np
import tensorflow as tf
from gymnasium import spaces

from agents.building import fit_observation_scalers
from agents.errors import ConfigError
from agents.graph.acting import ActionValues
from agents.graph.transport import Storing, Update
from agents.protocol import Agent
from agents.task import Stream, Task, Transitions
from replay import Batch, ReplayBuffer, ReplayError
from replay.drawing import DrawAhead


class OffPolicyAgent(Agent):
    """Stores every transition, and ticks `_train_step` once for each."""

    transient: ClassVar[tuple[str, ...]] = ("_run_store_op", "_changes_batches")
    replay: ReplayBuffer
    min_replay_history: int
    update_period: int
    gradient_steps: int

    def __init__(
        self, task: Task, gamma: float, update_horizon: int, bootstrap_on_time_limit: bool
    ) -> None:
        super().__init__(task)
        self.gamma = gamma
        self.update_horizon = update_horizon
        self.bootstrap_on_time_limit = bootstrap_on_time_limit
        self.updates = 0
        self._unscheduled = 0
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
        self.build()
        transitions = Transitions(*transitions[:-1], self._extras_of(transitions))  # type: ignore[call-arg]
        transitions = _checked(self._prepare_transitions(transitions))
        if self._run_store_op:
            transitions = self._run_store_op(transitions)
        try:
            self._add_to_replay(transitions)
        except ReplayError as error:
            raise ConfigError(str(error)) from None

    def learn(self) -> None:
        self.build()
        ticks, self._unscheduled = self._unscheduled, 0
        try:
            for _ in range(ticks):
                self.steps += 1
                self._train_step()
        except ReplayError as error:
            raise ConfigError(str(error)) from None

    def run_update(self) -> None:
        """Draws a batch and learns from it."""
        if not len(self.replay):  # no n-step return is complete yet
            return
        self.build()
        self.replay.set_returns(self.gamma, self.update_horizon)
        if not self.updates:
            fit_observation_scalers(self._networks(), self.task, self.replay.observations)
        if self.task.overlap:
            slots, batch, held = self._ahead.take(self.replay)
            update = partial(self._run_train_op, self._prepared(batch))
            errors = self._ahead.during(self.replay, update)
            if len(errors):  # a slot that was overwritten since keeps its new priority
                slots, errors = slots[held], errors[held]
        else:
            slots, batch = self.replay.sample()
            errors = self._run_train_op(self._prepared(batch))
        if len(errors):
            self.replay.update_priorities(slots, errors)
        self.updates += 1
        self._after_each_update()

    # Hooks that run in Python.

    @abc.abstractmethod
    def _train_step(self) -> None:
        """The schedule. Runs once for each transition, with `self.steps` counting it."""

    def _prepare_transitions(self, transitions: Transitions) -> Transitions:
        """The steps that the replay is about to store. It may set their extras."""
        return transitions

    def _prepare_batch(self, batch: Batch) -> Batch:
        """Each batch of NumPy arrays. Shapes and dtypes must stay as they are."""
        return batch

    def _after_each_update(self) -> None:
        """`self.updates` counts the update already."""

    # Hooks that are traced.

    def _store_op(self, transitions: Transitions) -> Transitions:
        """The steps that the replay is about to store. It may set their extras."""
        return transitions

    def _before_train_op(self) -> None:
        """What comes before each update and needs no batch."""

    @abc.abstractmethod
    def _train_op(self, batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
        """One gradient update. Returns the loss, [], and each sample's error, [B]."""

    # What the runner asks.

    def add_offline_steps(self, count: int) -> None:
        """Has the next `learn` go on by that many steps, on the transitions that it has."""
        self._unscheduled += count

    def abandon_episode(self, env_id: int) -> None:
        self.replay.end_episode(env_id)

    def metrics(self) -> dict[str, float | np.ndarray]:
        self.build()
        self._run_train_op.require_finite()
        return super().metrics()

    def _large_arrays(self) -> dict[str, int]:
        floats = 4 * self.task.observation_space.low.size  # as the network sees an observation
        return {"ReplayBuffer.batch_size": 2 * self.replay.batch_size * floats}

    @abc.abstractmethod
    def _networks(self) -> Sequence[keras.Model]:
        """Every network that takes raw observations."""

    def _updates_after(self, step: int) -> int | None:
        """The updates that the run has from that step on, one `update_period` apart."""
        if self.task.planned_steps is None:
            return None
        periods = self.task.planned_steps // self.update_period - step // self.update_period
        return max(periods, 0) * self.gradient_steps

    def _compile_update(self, xla: bool, acting: ActionValues | None = None) -> None:
        for sampler in self.replay.samplers:
            sampler.plan(self.planned_updates)
        self._run_store_op = Storing(self) if self._extends("_store_op") else None
        self._run_train_op = Update(self, xla, acting)
        self._changes_batches = self._extends("_prepare_batch")

    def _prepared(self, batch: Batch) -> Batch:
        if not self._changes_batches:
            return batch
        return self._run_train_op.conform(self._prepare_batch(batch))

    def _add_to_replay(self, transitions: Transitions) -> None:
        self.replay.set_returns(self.gamma, self.update_horizon)
        terminated, extras = transitions.terminated, transitions.extras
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


def _checked(transitions: Any) -> Transitions:
    """What `_prepare_transitions` returned."""
    if not isinstance(transitions, Transitions):
        raise ConfigError("_prepare_transitions must return them, as in transitions._replace(...).")
    count = len(transitions.env_ids)
    for name, rows in (("rewards", transitions.rewards), *transitions.extras.items()):
        if np.shape(rows)[:1] != (count,):
            raise ConfigError(
                f"{name!r} of the transitions has shape {np.shape(rows)}. Give it a row for each"
                f" of the {count} environments."
            )
    return transitions
