"""Watches what happens while hooks are traced, and whether tracing ever stops."""

import collections
import contextlib
import zlib
from collections.abc import Iterator
from typing import Any
from unittest import mock

import numpy as np

from agents import Agent
from agents.graph import internals
from agents.graph.compiled import Compiled
from replay import Segment
from runners.storage import state
from runners.system import global_generators


def _frozen(tree: Any) -> Any:
    """A state tree in a form that later changes do not reach, and that `==` compares."""
    if isinstance(tree, dict):
        return {key: _frozen(item) for key, item in tree.items()}
    if isinstance(tree, list):
        return [_frozen(item) for item in tree]
    if isinstance(tree, np.ndarray):
        return zlib.crc32(tree.tobytes())
    return tree.key if isinstance(tree, Segment) else repr(tree)


def _snapshot(agent: Agent) -> dict[str, Any]:
    attributes = state.capture(agent, "agent").get("attributes", {})
    generators = global_generators.get_state()
    return _frozen(
        {
            **{f"self.{name}": tree for name, tree in attributes.items()},
            "The generator of random": generators["python"],
            "The generator of np.random": generators["numpy"],
        }
    )


class PythonState:
    """A traced hook's Python runs once. So it must not change anything, or read what changes."""

    def __init__(self) -> None:
        self._written: dict[str, str] = {}  # what changed: the function that was being traced
        self._agents: list[Agent] = []

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        compile_, trace, owners = Agent.compile, Compiled.trace, {}

        def noted_compile(agent: Agent, *args: Any, **kwargs: Any) -> Compiled:
            owners[function := compile_(agent, *args, **kwargs)] = agent
            return function

        def watched_trace(function: Compiled) -> None:
            if function.concrete is None:
                with self._tracing(owners.pop(function), function.name):
                    trace(function)

        with (
            mock.patch.object(Agent, "compile", noted_compile),
            mock.patch.object(Compiled, "trace", watched_trace),
        ):
            yield

    def problem(self) -> str | None:
        for name, function in self._written.items():
            return (
                f"{name} changes while {function} is traced, which happens once and not at each"
                " call. Likely cause: Python state in a traced hook. Use a tf.Variable, tf.random"
                " or self.log."
            )
        for agent in self._agents:
            for name, reader in agent._baked.changed(agent).items():
                return (
                    f"self.{name} changes during training, but {reader} keeps the value that it"
                    " had at the start. Likely cause: Python state in a traced hook. Read a"
                    " tf.Variable, such as self.optimizer.iterations."
                )
        return None

    @contextlib.contextmanager
    def _tracing(self, agent: Agent, function: str) -> Iterator[None]:
        self._agents += [agent] * (agent not in self._agents)
        before = _snapshot(agent)
        yield
        after = _snapshot(agent)
        for name in sorted({*before, *after}):
            if before.get(name) != after.get(name):
                self._written.setdefault(name, function)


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
