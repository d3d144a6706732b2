"""Turns one environment's single steps into n-step transitions."""

from typing import Any

import numpy as np

Stack = tuple[int, ...]
"""The frame numbers of one observation."""

Record = tuple[Any, ...]
"""A value for each of `record_fields`, then the extras."""

NEXT = "next_"
"""What a field's name starts with if it goes with the observation to bootstrap from."""
GOES_ON, TRUNCATED, TERMINATED = range(3)


def record_fields(stack_size: int, action_dtype: Any, action_shape: tuple[int, ...]) -> list[Any]:
    """The fields of a stored transition. Those of its extras follow."""
    return [
        ("stack", np.int64, (stack_size,)),
        ("next_stack", np.int64, (stack_size,)),
        ("action", action_dtype, action_shape),
        ("reward", np.float32),  # the n-step return
        ("discount", np.float32),
        # These three are 0 in a record of format 1, which so has no neighbours.
        ("step_reward", np.float32),  # of its first step alone
        ("back", np.uint32),  # how many records earlier its episode's step before it is, or 0
        ("end", np.uint8),  # how its first step ended
    ]


class Trajectory:
    """The end of a running episode: its current observation and the steps not yet complete.

    Attributes:
      waiting: for each step, its observation, action, reward and extras.
      latest: the number of the episode's newest record.
    """

    def __init__(self, stack: Stack, latest: int | None = None) -> None:
        self.stack = stack
        self.waiting: list[tuple[Any, ...]] = []
        self.latest = latest

    def extend(self, action: Any, reward: float, next_stack: Stack, extras: list[Any]) -> None:
        self.waiting.append((self.stack, action, reward, *extras))
        self.stack = next_stack

    def complete(self, number: int, gamma: float, end: int, ahead: list[bool]) -> Record:
        """Removes the oldest step, and returns it as record `number`.

        `end` is how the newest step ended. The extras that are `ahead` come from that step.
        """
        total, discount = 0.0, 1.0
        for step in self.waiting:
            total += discount * step[2]
            discount *= gamma
        newest = self.waiting[-1]
        stack, action, reward, *extras = self.waiting.pop(0)
        for i, is_ahead in enumerate(ahead):
            extras[i] = newest[3 + i] if is_ahead else extras[i]
        back, self.latest = 0 if self.latest is None else number - self.latest, number
        return (
            stack, self.stack, action, total, 0.0 if end == TERMINATED else discount, reward, back,
            GOES_ON if self.waiting else end, *extras,
        )  # fmt: skip

    def oldest_frame(self) -> int:
        stack = self.waiting[0][0] if self.waiting else self.stack
        return min(number for number in stack if number >= 0)
