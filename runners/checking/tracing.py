"""Watches whether tracing ever stops."""

import collections
import contextlib
from collections.abc import Iterator

from agents.graph import internals


class Retraces:
    """Counts the graphs that are built during steps that should need no new one."""

    _TOO_MANY = 3  # a function that first runs late is traced then, for the CPU and for XLA

    def __init__(self) -> None:
        self._worst = ("", 0)

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        counts = collections.Counter[str]()
        with internals.noting_graphs(lambda name: counts.update([name])):
            yield
        self._worst = max([self._worst, *counts.items()], key=lambda item: item[1])

    def problem(self) -> str | None:
        name, count = self._worst
        if count < self._TOO_MANY:
            return None
        return (
            f"The function {name} was traced {count} times in a few steps. Likely cause: a"
            " tf.function gets a changing Python number or shape, or a hook calls tf.function or"
            " self.compile each time. Compile once in the constructor, and pass tensors."
        )
