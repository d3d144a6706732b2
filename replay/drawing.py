"""Draws a learner's next batch while it learns from this one."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from replay.batch import Batch
from replay.buffer import ReplayBuffer

T = TypeVar("T")


class DrawAhead:
    """A batch is always exactly one update old, so the clock has no say in what it holds."""

    transient = ("_thread",)

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)
        self._next: tuple[np.ndarray, Batch, int] | None = None

    def take(self, replay: ReplayBuffer) -> tuple[np.ndarray, Batch, np.ndarray]:
        """Slots, their batch, and whether each slot still holds the transition that was drawn."""
        if self._next is None or len(self._next[0]) != replay.batch_size:  # a resume may change it
            self._draw(replay)
        assert self._next is not None
        slots, batch, stored = self._next
        return slots, batch, (slots - stored) % replay.capacity >= replay.stored - stored

    def during(self, replay: ReplayBuffer, update: Callable[[], T]) -> T:
        """Draws while `update` runs, which must leave the replay alone."""
        drawing = self._thread.submit(self._draw, replay)
        try:
            return update()
        finally:
            drawing.result()

    def _draw(self, replay: ReplayBuffer) -> None:
        self._next = (*replay.sample(), replay.stored)
