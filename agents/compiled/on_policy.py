"""PPO and PQN in the compiled loop: one program fills a rollout, and another learns from it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from agents.compiled.overrides import overrider
from agents.compiled.playing import Games, Plan, Playing, repeat
from agents.errors import NonFiniteError
from agents.graph import internals, sharing
from agents.graph.compiled import Compiled
from agents.on_policy.base import OnPolicyAgent
from agents.on_policy.rollout import Rollout


class OnPolicyPlaying(Playing):
    """The hooks that run once for each rollout stay in Python, between chunks."""

    def __init__(self, agent: OnPolicyAgent, most_ticks: int) -> None:
        super().__init__(agent, agent.num_envs, min(most_ticks, agent.rollout_steps), training=True)
        self._launch: internals.Launcher | None = None
        update = agent._run_train_op
        if agent._tracer.meets_users_code:
            update.prepare()
        if update.xla and not update.without_xla and not overrider(agent, ["_after_each_update"]):
            agent._update_on = self._update_on  # type: ignore[method-assign]

    def ticks_allowed(self) -> int:
        return min(self.most_ticks, self.agent.rollout_steps - self.agent._collector.filled)

    def advance(self, ticks: int, rng: np.random.Generator, call: Callable[[Plan], Any]) -> None:
        agent = self.agent
        steps = agent.steps + self.size * np.arange(ticks)
        counts = np.stack([steps, np.full(ticks, agent.updates), np.zeros(ticks, int)], axis=1)
        epsilons = np.array([agent._epsilon_at(step) for step in steps.tolist()])
        if epsilons.any():
            agent._metrics.add_many("Train/Epsilon", epsilons)
        memory, rollout = call(self._plan(counts, epsilons, rng))
        self._remember(memory)
        agent._collector.add_many(rollout, ticks)
        agent.steps += ticks * self.size
        agent.learn()

    def drive(self, plan: Plan, games: Games, game: Any) -> tuple[Any, Any]:
        def play(tick: tf.Tensor, carry: Any) -> Any:
            def put(rows: tf.Tensor, row: tf.Tensor) -> tf.Tensor:
                return tf.tensor_scatter_nd_update(rows, [[tick]], [tf.cast(row, rows.dtype)])

            game, memory, steps = self._tick(plan, games, tick, *carry[:2])
            row = Rollout._make(getattr(steps, name) for name in Rollout._fields)
            return game, memory, tf.nest.map_structure(put, carry[2], row)

        empty = tf.nest.map_structure(
            lambda rows: tf.zeros((self.most_ticks, *rows.shape[1:]), rows.dtype),
            self.agent._collector.rollout,
        )
        game, *results = repeat(tf.constant(0), plan["ticks"], play, (game, plan["memory"], empty))
        return game, results

    def _update_on(self, steps: list[np.ndarray], minibatches: np.ndarray) -> None:
        """All of a rollout's updates in one call."""
        agent, update = self.agent, self.agent._run_train_op

        def updates(headers: tf.Tensor, rows: tf.Tensor, *leaves: tf.Tensor) -> list[tf.Tensor]:
            def one(number: tf.Tensor, losses: tf.Tensor) -> tf.Tensor:
                batch = (tf.gather(leaf, tf.gather(rows, number)) for leaf in leaves)
                return losses + 0 * update.in_loop(tf.gather(headers, number), *batch)[0]

            return [repeat(tf.constant(0), tf.shape(rows)[0], one, tf.zeros([]))]

        counts = [[agent.steps, agent.updates + each, 0] for each in range(len(minibatches))]
        arrays = [update.headers(np.array(counts)), minibatches.astype(np.int32), *steps]
        if self._launch is None:
            specs = (tf.TensorSpec((None, *array.shape[1:]), array.dtype) for array in arrays)
            function = tf.function(updates, jit_compile=True, autograph=False)
            self._launch = sharing.launcher(function.get_concrete_function(*specs))
        agent._tracer.freezer.verify()
        Compiled.calls += 1
        if not np.isfinite(self._launch(arrays)[0]):
            raise NonFiniteError("The loss", agent.steps)
        agent.updates += len(minibatches)

    def get_state(self) -> dict[str, Any]:
        return {}

    def set_state(self, state: dict[str, Any]) -> None:
        pass
