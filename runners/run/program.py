"""Tensor environments and an agent, as one XLA program that plays a chunk of ticks at each call."""

from typing import Any

import numpy as np
import tensorflow as tf

from agents import stopwatch
from agents.compiled.playing import Plan, Playing, padded
from agents.graph import internals, sharing
from agents.graph.compiled import Compiled
from agents.graph.origins import is_users
from agents.task import Transitions, seed_sequence
from runners.environments.player import Episode, NonFiniteValue
from runners.environments.tensor import TensorEnvironment


class _Games:
    """Traced: steps N environments, starts each anew as it ends, and logs rewards and ends."""

    def __init__(self, program: "Program", draws: tf.Tensor) -> None:
        self._program, self._draws = program, draws
        # A user's game may branch on a tensor, which takes AutoGraph.
        env, traced = program.env, tf.function if is_users(type(program.env)) else lambda f: f
        self._reset, self._step, self._observe = map(traced, (env.reset, env.step, env.observe))

    def observe(self, game: Any) -> tuple[tf.Tensor, tf.Tensor]:
        return self._observe(game["state"]), game["length"] == 0

    def step(self, game: Any, tick: tf.Tensor, actions: tf.Tensor) -> tuple[Any, Transitions]:
        for_step, for_reset = tf.unstack(tf.gather(self._draws, tick))
        state, rewards, terminated = self._step(game["state"], actions, for_step)
        rewards, length = tf.cast(rewards, tf.float32), game["length"] + 1
        truncated = ~terminated & (length >= self._program.max_steps)
        over = terminated | truncated

        def either(new: tf.Tensor, old: tf.Tensor) -> tf.Tensor:
            return tf.where(tf.reshape(over, [-1, *[1] * (len(old.shape) - 1)]), new, old)

        def written(log: tf.Tensor, entry: tf.Tensor) -> tf.Tensor:
            return tf.tensor_scatter_nd_update(log, [[tick]], [entry])

        ids, seen = tf.range(actions.shape[0]), self._observe(state)
        entry = {"steps": tf.stack([rewards, *tf.unstack(tf.cast([over, terminated], tf.float32))])}
        if "observations" in game["log"]:
            entry["observations"] = tf.stack([self._observe(game["state"]), seen])
        game = {
            "state": tf.nest.map_structure(either, self._reset(for_reset), state),
            "length": tf.where(over, 0, length),
            "log": tf.nest.map_structure(written, game["log"], entry),
        }
        if self._program.clip_rewards:
            rewards = tf.clip_by_value(rewards, -1.0, 1.0)
        return game, Transitions(ids, None, actions, rewards, seen, terminated, truncated, over)  # type: ignore[arg-type]


class Program:
    """Has the methods of an `EnvironmentPool` that a run needs. Call `seed`, then `reset`.

    Python draws every random number beforehand, from generators that a checkpoint saves.
    """

    inexact = ()

    def __init__(
        self,
        env: TensorEnvironment,
        playing: Playing,
        max_steps: int,
        clip_rewards: bool,
        logs_observations: bool = False,
    ) -> None:
        self._logs_observations = logs_observations
        self.env, self.playing, self.size = env, playing, playing.size
        self.max_steps, self.clip_rewards = max_steps, clip_rewards
        self._launch: internals.Launcher | None = None
        self._settings = None
        self._reset = tf.function(env.reset)

    def seed(self, *seed_path: int) -> None:
        sequences = seed_sequence(*seed_path).spawn(2)
        self._env_rng, self._acting_rng = map(np.random.default_rng, sequences)

    def reset(self) -> None:
        draws = self._env_rng.random((self.size, self.env.draws), np.float32)
        self._totals, self._lengths = np.zeros(self.size), np.zeros(self.size, int)
        ticks, space = self.playing.most_ticks, self.env.observation_space
        log = {"steps": np.zeros((ticks, 3, self.size), np.float32)}
        if self._logs_observations:
            log["observations"] = np.zeros((ticks, 2, self.size, *space.shape), space.dtype)
        self._game = {
            "state": tf.nest.map_structure(np.array, self._reset(draws)),
            "length": np.zeros(self.size, np.int32),
            "log": log,
        }

    def advance(self, ticks: int) -> tuple[int, list[tuple[int, Episode]]]:
        """Plays at most that many. Returns its steps, and each ended episode after its last one."""
        ticks = min(ticks, self.playing.ticks_allowed())
        draws = self._env_rng.random((ticks, 2, self.size, self.env.draws), np.float32)
        draws = padded(draws, self.playing.most_ticks)
        self.playing.advance(ticks, self._acting_rng, lambda plan: self._call(plan, draws))
        rewards, over, _ = self._game["log"]["steps"][:ticks].transpose(1, 0, 2)
        if not np.isfinite(rewards).all():
            raise NonFiniteValue("A reward")
        ended, starts = [], np.zeros(self.size, int)
        for tick, i in np.argwhere(over).tolist():
            total = self._totals[i] + rewards[starts[i] : tick + 1, i].sum(dtype=np.float64)
            length = self._lengths[i] + tick + 1 - starts[i]
            ended.append((tick * self.size + i + 1, Episode(i, float(total), int(length))))
            self._totals[i], self._lengths[i], starts[i] = 0, 0, tick + 1
        running = np.arange(ticks)[:, None] >= starts
        self._totals += np.sum(rewards, axis=0, dtype=np.float64, where=running)
        self._lengths += ticks - starts
        return ticks * self.size, ended

    def logged(self, tick: int, ids: np.ndarray) -> Transitions:
        """Those environments' steps at a tick of the last chunk, without their actions."""
        log = self._game["log"]
        rewards, (now, then) = log["steps"][tick, 0, ids], log["observations"][tick][:, ids]
        over, terminated = log["steps"][tick, 1:][:, ids] > 0
        return Transitions(ids, now, ids * 0, rewards, then, terminated, over & ~terminated, over)

    def get_state(self) -> dict[str, Any]:
        return {
            "generators": [rng.bit_generator.state for rng in (self._env_rng, self._acting_rng)],
            "game": tf.nest.flatten(self._game | {"log": ()}),
            "episodes": [self._totals, self._lengths],
            "agent": self.playing.get_state(),
        }

    def set_state(self, state: dict[str, Any]) -> None:
        self.reset()
        for rng, saved in zip((self._env_rng, self._acting_rng), state["generators"], strict=True):
            rng.bit_generator.state = saved
        log = {"log": self._game["log"]}
        self._game = tf.nest.pack_sequence_as(self._game | {"log": ()}, state["game"]) | log
        self._totals, self._lengths = (np.array(each) for each in state["episodes"])
        self.playing.set_state(state["agent"])

    def learned(self) -> dict[str, Any]:
        return {}

    def require_saveable(self) -> None:
        pass

    def close(self) -> None:
        pass

    def _call(self, plan: Plan, draws: np.ndarray) -> Any:
        arguments, settings = (plan, draws, self._game), self.playing.settings()
        arrays = [np.asarray(each) for each in tf.nest.flatten(arguments)]
        part = None
        if self._launch is None or settings != self._settings:
            part = stopwatch.switch("compiling")  # which XLA does in the first call
            self._launch, self._settings = self._compiled(arguments, arrays), settings
        self.playing.agent._tracer.freezer.verify()
        Compiled.calls += 1
        self._game, results = tf.nest.pack_sequence_as(self._results, self._launch(arrays))
        if part is not None:
            stopwatch.switch(part)
        return results

    def _compiled(self, arguments: Any, arrays: list[np.ndarray]) -> internals.Launcher:
        def chunk(*tensors: tf.Tensor) -> list[tf.Tensor]:
            plan, draws, game = tf.nest.pack_sequence_as(arguments, tensors)
            results = self.playing.drive(plan, _Games(self, draws), game)
            self._results = tf.nest.map_structure(lambda _: 0, results)
            return tf.nest.flatten(results)

        specs = (tf.TensorSpec(array.shape, array.dtype) for array in arrays)
        function = tf.function(chunk, jit_compile=True, autograph=False)
        return sharing.launcher(function.get_concrete_function(*specs))
