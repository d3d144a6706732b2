"""What the agents that learn from replay have in common."""

import abc
from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

import keras
import numpy as np
import tensorflow as tf
from gymnasium import spaces

from agents import stopwatch
from agents.building import fit_observation_scalers
from agents.episodes import Episodes
from agents.errors import ConfigError
from agents.graph.acting import ActionValues
from agents.graph.transport import Storing, Update
from agents.protocol import Agent
from agents.task import Stream, Task, Transitions
from replay import Batch, ReplayBuffer, ReplayError
from replay.drawing import DrawAhead

_OWN_STEPS = -1
"""The environment that the steps of `add_transitions` count as."""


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
        self._episodes = Episodes() if self._extends("_after_episode") else None

    def observe(self, transitions: Transitions) -> None:
        self.build()
        transitions = Transitions(*transitions[:-1], self._extras_of(transitions))  # type: ignore[call-arg]
        transitions = _checked(self._prepare_transitions(transitions))
        if self._run_store_op:
            transitions = self._run_store_op(transitions)
        try:
            self._add_to_replay(transitions)
            self._unscheduled += 0 if self.task.offline else len(transitions.env_ids)
            for episode in self._episodes.ended_by(transitions) if self._episodes else ():
                self._after_episode(episode)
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
        self._get_ready()
        part = stopwatch.switch("replay")
        if self.task.overlap:
            slots, batch, held = self._ahead.take(self.replay)
            stopwatch.switch(part)
            update = partial(self._run_train_op, self._prepared(batch))
            errors = self._ahead.during(self.replay, update)
            if len(errors):  # a slot that was overwritten since keeps its new priority
                slots, errors = slots[held], errors[held]
        else:
            slots, batch = self.replay.sample()
            stopwatch.switch(part)
            errors = self._run_train_op(self._prepared(batch))
        if len(errors):
            stopwatch.switch("replay")
            self.replay.update_priorities(slots, errors)
            stopwatch.switch(part)
        self.updates += 1
        self._after_each_update()

    def learn_from(self, batch: Batch) -> None:
        """One update on a batch of your own, which has the shapes of the replay's."""
        self._get_ready()
        self._run_train_op(
            self._prepared(self._run_train_op.conform(batch, "learn_from was given"))
        )
        self.updates += 1
        self._after_each_update()

    def add_transitions(self, steps: Transitions) -> None:
        """Stores steps of your own as they are. They earn no updates.

        A row that starts where the one before it ended continues that one's n-step return.
        """
        count = len(steps.rewards)
        if any(len(rows) != count for rows in (*steps[1:7], *steps.extras.values())):
            raise ConfigError(f"add_transitions needs {count} rows in each field, as in rewards.")
        parts = np.not_equal(steps.next_observations[:-1], steps.observations[1:])
        ends = np.append(parts.any(axis=tuple(range(1, parts.ndim))), True)
        self._add_to_replay(steps._replace(env_ids=np.full(count, _OWN_STEPS)), ends)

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

    def _after_episode(self, episode: Transitions) -> None:
        """A finished episode as it was stored, with a row for each of its steps and no `infos`."""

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
        if self._episodes:
            self._episodes.forget(env_id)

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

    def _get_ready(self) -> None:
        self.build()
        self.replay.set_returns(self.gamma, self.update_horizon)
        if not self.updates and len(self.replay):
            fit_observation_scalers(self._networks(), self.task, self.replay.observations)

    def _prepared(self, batch: Batch) -> Batch:
        if not self._changes_batches:
            return batch
        return self._run_train_op.conform(self._prepare_batch(batch), "_prepare_batch returned")

    def _add_to_replay(self, transitions: Transitions, cuts: np.ndarray | None = None) -> None:
        """`cuts` end a return where no episode ends."""
        self.replay.set_returns(self.gamma, self.update_horizon)
        terminated, extras = transitions.terminated, transitions.extras
        if not self.bootstrap_on_time_limit:
            terminated = terminated | transitions.truncated
        truncated = transitions.truncated if cuts is None else transitions.truncated | cuts
        for i, env_id in enumerate(transitions.env_ids.tolist()):
            self.replay.add(
                env_id,
                transitions.observations[i],
                transitions.actions[i].tolist(),
                float(transitions.rewards[i]),
                transitions.next_observations[i],
                bool(terminated[i]),
                bool(truncated[i]),
                extras and {name: rows[i] for name, rows in extras.items()},
            )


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
