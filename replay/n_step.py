"""Turns one environment's single steps into n-step transitions."""

from typing import Any

Stack = tuple[int, ...]
"""The frame numbers of one observation."""

Record = tuple[Stack, Stack, Any, float, float]
"""Observation, the observation to bootstrap from, action, n-step return, bootstrap discount."""


class Trajectory:
    """The end of a running episode: its current observation and the steps not yet complete."""

    def __init__(self, stack: Stack, horizon: int, gamma: float) -> None:
        self.stack = stack
        self.waiting: list[tuple[Stack, Any, float]] = []
        self._horizon = horizon
        self._gamma = gamma

    def extend(self, action: Any, reward: float, next_stack: Stack) -> None:
        self.waiting.append((self.stack, action, reward))
        self.stack = next_stack

    def complete(self, ended: bool = False, terminated: bool = False) -> list[Record]:
        """Removes and returns the steps that have n successors, or all once the episode ended."""
        records = []
        while len(self.waiting) >= (1 if ended else self._horizon):
            total, discount = 0.0, 1.0
            for _, _, reward in self.waiting:
                total += discount * reward
                discount *= self._gamma
            stack, action, _ = self.waiting.pop(0)
            records.append((stack, self.stack, action, total, 0.0 if terminated else discount))
        return records

    def oldest_frame(self) -> int:
        stack = self.waiting[0][0] if self.waiting else self.stack
        return min(number for number in stack if number >= 0)
