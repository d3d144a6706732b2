"""Samplers decide which stored transitions make a batch, and how much each one weighs."""

from typing import Annotated, Any

import gin
import numpy as np
from annotated_types import Ge, Gt, Interval

from replay.extras import ReplayError
from replay.shares import Share, share_of
from replay.sum_tree import SumTree


class Sampler:
    """Chooses among the slots 0 to `size` - 1 of a replay buffer."""

    uses_priorities = False
    bytes_per_slot = 0

    def plan(self, updates: int | None) -> None:
        """Before the first transition: the run will have that many updates, if that is known."""

    def add(self, slot: int) -> None:
        """A new transition now fills `slot`."""

    def sample(
        self, size: int, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns `count` slots and their float32 loss weights."""
        raise NotImplementedError

    def update(self, slots: np.ndarray, errors: np.ndarray) -> None:
        """Takes the errors that an update found in `slots`, if `uses_priorities` is True."""


@gin.configurable
class UniformSampler(Sampler):
    """Every transition is equally likely, with replacement."""

    def sample(
        self, size: int, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        return (rng.random(count) * size).astype(np.int64), np.ones(count, np.float32)


@gin.configurable
class PrioritizedSampler(Sampler):
    """Proportional prioritized replay (Schaul et al., 2016), with stratified draws.

    Args:
      exponent: a transition is drawn in proportion to (error + offset) ** exponent.
      offset: keeps a transition with no error in play.
      beta: the first exponent of the importance weights, (N * P) ** -beta over their maximum
        in the batch.
      beta_increment: added to beta after each update, up to 1. A share of the run, such as
        '100%', gives the increment that reaches 1 there.
    """

    uses_priorities = True
    bytes_per_slot = 16

    def __init__(
        self,
        exponent: Annotated[float, Ge(0)] = 0.6,
        offset: Annotated[float, Gt(0)] = 1e-6,
        beta: Annotated[float, Interval(ge=0, le=1), "changeable"] = 0.4,
        beta_increment: Annotated[Annotated[float, Ge(0)] | Share, "changeable"] = 0.0,
    ) -> None:
        self._exponent = exponent
        self._offset = offset
        self._first_beta = beta
        self._beta_increment: Any = beta_increment
        self._tree = SumTree()
        self._largest = 1.0
        self._updates = 0
        self._new_slots: list[int] = []  # entered in one batch, when the tree is next needed

    @property
    def beta(self) -> float:
        return min(1.0, self._first_beta + self._updates * self._beta_increment)

    def plan(self, updates: int | None) -> None:
        if isinstance(self._beta_increment, str):
            if updates is None:
                raise ReplayError(
                    "PrioritizedSampler.beta_increment is a share of the run, whose length is not"
                    " known. Give a number, or give the Task its planned_steps."
                )
            self._beta_increment = (1 - self._first_beta) / share_of(self._beta_increment, updates)

    def add(self, slot: int) -> None:
        self._new_slots.append(slot)
        if len(self._new_slots) >= 4096:
            self._enter_new_slots()

    def sample(
        self, size: int, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        self._enter_new_slots()
        slots = self._tree.find((np.arange(count) + rng.random(count)) / count)
        priorities = self._tree.values[slots]
        # N and the total cancel in the ratio to the batch's largest weight.
        return slots, ((priorities.min() / priorities) ** self.beta).astype(np.float32)

    def update(self, slots: np.ndarray, errors: np.ndarray) -> None:
        self._enter_new_slots()
        priorities = self.priorities_of(errors.astype(np.float64))
        self._tree.set(slots, priorities)
        self._largest = max(self._largest, float(priorities.max()))
        self._updates += 1

    def priorities_of(self, errors: Any) -> Any:
        """For an array or a tensor."""
        return (errors + self._offset) ** self._exponent

    def take_betas(self, count: int) -> np.ndarray:
        """Those of the next `count` updates, which a `TensorReplay` makes."""
        updates, self._updates = self._updates + np.arange(count), self._updates + count
        return np.minimum(1.0, self._first_beta + updates * self._beta_increment)

    def get_state(self) -> dict[str, Any]:
        self._enter_new_slots()
        priorities = np.trim_zeros(self._tree.values, "b")
        return {"priorities": priorities, "largest": self._largest, "updates": self._updates}

    def set_state(self, state: dict[str, Any]) -> None:
        self._tree = SumTree(state["priorities"])
        self._largest = state["largest"]
        self._updates = state["updates"]
        self._new_slots = []

    def _enter_new_slots(self) -> None:
        if self._new_slots:
            self._tree.set(np.array(self._new_slots), self._largest)
            self._new_slots = []
