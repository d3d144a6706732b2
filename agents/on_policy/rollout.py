"""The steps that an on-policy agent holds until it has learned from them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import DTypeLike

from agents.errors import ConfigError
from agents.task import Task, Transitions


class Rollout(NamedTuple):
    """T steps of N environments. Every array is [T, N, ...], and means what a transition's does."""

    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    next_observations: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    extras: dict[str, np.ndarray]


class Minibatch(NamedTuple):
    """B steps of a rollout, as tensors."""

    observations: Any
    actions: Any
    returns: Any
    """[B]: what `_returns` gave."""
    values: Any
    """[B]: what `_values` gave before the rollout's first update."""
    extras: dict[str, Any]


class Collector:
    """Fills one `Rollout`, again and again."""

    def __init__(self, task: Task, length: int) -> None:
        def zeros(dtype: Any, shape: Sequence[int] | None = None) -> np.ndarray:
            return np.zeros((length, task.num_envs, *(shape or ())), dtype)

        seen, actions = task.observation_space, task.action_space
        self.rollout = Rollout(
            zeros(seen.dtype, seen.shape),
            zeros(np.float32 if isinstance(actions, spaces.Box) else np.int32, actions.shape),
            zeros(np.float32), zeros(seen.dtype, seen.shape), zeros(bool), zeros(bool), {},
        )  # fmt: skip
        self.filled = 0

    @property
    def full(self) -> bool:
        return self.filled == len(self.rollout.rewards)

    def add_extra(self, name: str, shape: Sequence[int], dtype: DTypeLike) -> None:
        self.rollout.extras[name] = np.zeros((*self.rollout.rewards.shape, *shape), dtype)

    def add(self, transitions: Transitions, extras: Mapping[str, Any]) -> None:
        t, stored = self.filled, self.rollout.extras
        for rows, row in zip(self.rollout[:6], transitions[1:7], strict=True):
            rows[t] = row  # type: ignore[index]
        for name in stored.keys() | extras.keys():
            wanted = stored[name].shape[1:] if name in stored else None
            if name not in extras or np.shape(extras[name]) != wanted:
                raise ConfigError(
                    f"The extra {name!r} does not agree with add_extra. Declare it in the"
                    " constructor, and set it in turn.extras, with a row for each environment."
                )
            stored[name][t] = extras[name]
        self.filled += 1

    def add_many(self, steps: Rollout, count: int) -> None:
        """The first `count` ticks of `steps`."""
        whole = (*self.rollout[:6], *map(self.rollout.extras.get, steps.extras))
        for rows, new in zip(whole, (*steps[:6], *steps.extras.values()), strict=True):
            rows[self.filled : self.filled + count] = new[:count]  # type: ignore[index]
        self.filled += count

    def end_episode(self, env_id: int) -> None:
        """Ends a running episode where it stands, as a time limit would."""
        if self.filled:
            self.rollout.truncated[self.filled - 1, env_id] = True
