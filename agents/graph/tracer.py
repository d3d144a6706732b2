"""What an agent's traced functions see of it: its counts as tensors, and the rest frozen."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from agents.graph.frozen import Freezer
from agents.graph.origins import is_users, users_classes

COUNTS = ("steps", "updates", "syncs")


class Tracer:
    """Stands between an agent and its `Compiled` functions.

    A call gets the `COUNTS` as they are, and then as they were at that function's call before.

    Attributes:
      periods: for each function that was given to `every`, its k and what that counts.
    """

    transient = ("_agent", "_inputs", "_counting", "freezer", "periods")

    def __init__(self, agent: Any) -> None:
        self.freezer = Freezer(agent)
        self.periods: dict[str, tuple[int, str]] = {}
        self._agent = agent
        self._called_at: dict[str, list[int]] = {}
        self._counting: set[str] = set()
        self._inputs: Callable[[int], Any] | None = None

    @property
    def meets_users_code(self) -> bool:
        agent = self._agent
        held = [*vars(agent).values()]
        held += [getattr(each, "_rate", None) for each in held if not is_users(each)]
        return bool(users_classes(agent)) or any(callable(x) and is_users(x) for x in held)

    def counts(self, name: str) -> list[int] | None:
        """For a call of the traced function `name`, if it reads them."""
        self.freezer.verify()
        return self._advance(name) if name in self._counting else None

    def many_counts(self, name: str, now: np.ndarray) -> np.ndarray | None:
        """The same for several calls, given the `COUNTS` at each."""
        if name not in self._counting or not len(now):
            return None
        before = np.concatenate([[self._called_at.get(name) or now[0] - 1], now[:-1]])
        self._called_at[name] = now[-1].tolist()
        return np.concatenate([now, before], axis=1, dtype=np.int64)

    @contextlib.contextmanager
    def tracing(self, function: Any, name: str, counts: list[tf.Tensor]) -> Iterator[None]:
        def read(index: int) -> tf.Tensor:
            self._counting.add(name)
            return counts[index]

        live = {count: functools.partial(read, index) for index, count in enumerate(COUNTS)}
        self._inputs = read
        try:
            with self.freezer.noting(function, name, live):
                yield
        finally:
            self._inputs = None

    def every(self, k: int, function: Callable[[], Any], of: str, start: int) -> None:
        name, index = getattr(function, "__qualname__", "A function"), COUNTS.index(of)
        read = self._inputs or self._advance(f"{name}, {k} {of}").__getitem__
        now, before = start + read(index), start + read(len(COUNTS) + index)
        due = now // k != before // k
        if isinstance(k, int):
            self.periods[name] = k, of

        def run() -> None:
            function()

        if tf.is_tensor(due):
            tf.cond(due, run, lambda: None)
        elif due:
            run()

    def _advance(self, name: str) -> list[int]:
        now = [getattr(self._agent, count, 0) for count in COUNTS]
        before = self._called_at.get(name) or [count - 1 for count in now]
        self._called_at[name] = now
        return now + before
