"""Plays a chunk of ticks, each a step of all the environments, inside one XLA program."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
import tensorflow as tf

from agents.graph.turns import TurnGraph
from agents.task import Transitions
from agents.turns import Memory

Plan = dict[str, Any]
"""What Python has worked out for one call of the program: arrays, whose shapes never change."""


class Games(Protocol):
    """N environments, as the program sees them. `game` is the state of all of them."""

    def observe(self, game: Any) -> tuple[tf.Tensor, tf.Tensor]:
        """The observations, and which of them begin an episode."""

    def step(self, game: Any, tick: tf.Tensor, actions: tf.Tensor) -> tuple[Any, Transitions]: ...


def padded(rows: np.ndarray, length: int) -> np.ndarray:
    whole = np.zeros((length, *rows.shape[1:]), rows.dtype)
    whole[: len(rows)] = rows
    return whole


def repeat(start: tf.Tensor, stop: tf.Tensor, body: Callable[..., Any], carry: Any) -> Any:
    """`carry = body(i, carry)` for each i from `start` up to `stop`."""
    return tf.while_loop(
        lambda i, _: i < stop, lambda i, carry: (i + 1, body(i, carry)), (start, carry)
    )[1]


class Playing:
    """Only plays, as in evaluation. Subclasses learn too.

    Attributes:
      size: the number of environments.
      most_ticks: those of the longest chunk.
    """

    def __init__(self, agent: Any, size: int, most_ticks: int, training: bool = False) -> None:
        self.size, self.most_ticks = size, most_ticks
        self.agent = agent
        self.turns = getattr(agent, "_traced_turns", {}).get(training) or TurnGraph(agent, training)
        self.turns.function.trace()
        self.memory = agent._env_memory if training else Memory(agent._initial_state())

    @property
    def variables(self) -> list[Any]:
        """Its own, beside the agent's."""
        return []

    def settings(self) -> Any:
        """What the program has read of the agent, and a callback may change."""

    def ticks_allowed(self) -> int:
        """In the next chunk."""
        return self.most_ticks

    def advance(self, ticks: int, rng: np.random.Generator, call: Callable[[Plan], Any]) -> None:
        """Plans that many ticks, and has `call` run `drive` on the plan."""
        agent = self.agent
        counts = np.tile([agent.steps, agent.updates, getattr(agent, "syncs", 0)], (ticks, 1))
        self._remember(call(self._plan(counts, np.full(ticks, agent.epsilon_eval), rng)))

    def drive(self, plan: Plan, games: Games, game: Any) -> tuple[Any, Any]:
        """Traced. Returns the new state of the games, and what `call` is to return."""

        def play(tick: tf.Tensor, carry: Any) -> Any:
            return self._tick(plan, games, tick, *carry)[:2]

        return repeat(tf.constant(0), plan["ticks"], play, (game, plan["memory"]))

    def get_state(self) -> dict[str, Any]:
        return {"memory": self.memory.rows}

    def set_state(self, state: dict[str, Any]) -> None:
        self.memory.rows = {name: np.array(rows) for name, rows in state["memory"].items()}

    def _plan(self, counts: np.ndarray, epsilons: np.ndarray, rng: np.random.Generator) -> Plan:
        """`counts` are the steps, updates and syncs before each tick."""
        ids = np.arange(self.size)
        return {
            "ticks": np.int32(len(counts)),
            "act": padded(self.turns.function.headers(counts, rng), self.most_ticks),
            "epsilon": padded(np.asarray(epsilons, np.float32), self.most_ticks),
            "memory": self.memory.read(ids, ids < 0),
        }

    def _remember(self, memory: dict[str, np.ndarray]) -> None:
        self.memory.write(np.arange(self.size), memory)

    def _tick(
        self, plan: Plan, games: Games, tick: tf.Tensor, game: Any, memory: dict[str, tf.Tensor]
    ) -> tuple[Any, dict[str, tf.Tensor], Transitions]:
        observations, first = games.observe(game)
        memory = {
            name: tf.where(tf.reshape(first, [-1, *[1] * start.ndim]), start, memory[name])
            for name, start in self.memory.initial.items()
        }
        header, epsilon = tf.gather(plan["act"], tick), tf.gather(plan["epsilon"], tick)
        actions, memory, extras = self.turns.in_loop(header, epsilon, first, observations, memory)
        game, steps = games.step(game, tick, actions)
        return game, memory, steps._replace(observations=observations, extras=extras)
