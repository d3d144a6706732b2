"""The DQN family in the compiled loop: acting, storing, updates and syncs in one program."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from agents.building import fit_observation_scalers
from agents.compiled.playing import Games, Plan, Playing, padded, repeat
from agents.dqn.base import DQNAgent
from agents.errors import ConfigError, NonFiniteError
from replay.tensors import TensorReplay

_SCHEDULE = (
    "min_replay_history",
    "update_period",
    "gradient_steps",
    "target_update_period",
    "use_target_network",
)


class _Rehearsal:
    """Stands in for the agent in its own `_train_step`, and notes what that asks for."""

    def __init__(self, agent: DQNAgent, ticks: int) -> None:
        vars(self).update({name: getattr(agent, name) for name in _SCHEDULE})
        self._complete = (agent.update_horizon - 1) * agent.num_envs  # no return is, until then
        self.updates: list[tuple[int, int]] = []
        """For each, its step and the syncs of this chunk before it."""
        self.syncs: list[tuple[int, int]] = []
        """For each, its step and the updates of this chunk before it."""
        schedule = type(agent)._train_step
        for self.steps in range(agent.steps + 1, agent.steps + ticks * agent.num_envs + 1):
            schedule(self)  # type: ignore[arg-type]

    def run_update(self) -> None:
        if self.steps > self._complete:
            self.updates.append((self.steps, len(self.syncs)))

    def run_sync(self) -> None:
        self.syncs.append((self.steps, len(self.updates)))


class DQNPlaying(Playing):
    """Python rehearses the schedule for a chunk, and the program carries it out.

    The plan is a list of stages. Each plays ticks, then runs updates, and then syncs, until the
    chunk has had the stage's number of each.
    """

    def __init__(self, agent: DQNAgent, most_ticks: int) -> None:
        super().__init__(agent, agent.num_envs, most_ticks, training=True)
        space = agent.task.observation_space
        binary = space.dtype == np.uint8 and space.high.max() == 1
        self._horizon = agent.update_horizon
        self.replay = TensorReplay(agent.replay, self.size, self._horizon, bool(binary))
        self._index = np.zeros(self.size, np.int32)  # of each environment's step in its episode

    @property
    def variables(self) -> list[Any]:
        return self.replay.variables

    def settings(self) -> Any:
        names = (*_SCHEDULE, "gamma", "bootstrap_on_time_limit", "softmax_temperature")
        if self.agent.update_horizon != self._horizon:
            raise ConfigError(
                "A callback changes update_horizon, which the compiled loop's replay is built for."
                " Bind Runner.loop = 'python'."
            )
        return [getattr(self.agent, name) for name in names]

    def advance(self, ticks: int, rng: np.random.Generator, call: Callable[[Plan], Any]) -> None:
        agent, rehearsal = self.agent, _Rehearsal(self.agent, ticks)
        plan, stages = self._planned(ticks, rehearsal, rng)
        if rehearsal.updates and not agent.updates:  # which needs the scalers to be fitted
            first = int(np.argmax(stages[:, 1] > 0))
            before = [stages[first, 0], 0, rehearsal.updates[0][1]]
            self._run(call, plan, np.array([[0, 0, 0], before]))
            head = agent.steps // self.size + before[0]
            observations = self.replay.observations
            fit_observation_scalers(agent._networks(), agent.task, lambda n: observations(head, n))
            stages = np.array([before, *stages[first:]])
        self._run(call, plan, stages)
        agent.steps += ticks * self.size
        agent.updates += len(rehearsal.updates)
        agent.syncs += len(rehearsal.syncs)

    def drive(self, plan: Plan, games: Games, game: Any) -> tuple[Any, Any]:
        agent = self.agent

        def play(tick: tf.Tensor, carry: Any) -> Any:
            game, memory, steps = self._tick(plan, games, tick, *carry[:2])
            if agent._run_store_op:
                steps = agent._run_store_op.in_loop(tf.gather(plan["store"], tick), steps)
            if odd := sorted(steps.extras.keys() ^ agent.replay.blank_batch().extras.keys()):
                raise ConfigError(
                    f"The extra {odd[0]!r} must be both declared with self.replay.add_extra in the"
                    " constructor, and set in turn.extras or transitions.extras."
                )
            if not agent.bootstrap_on_time_limit:
                steps = steps._replace(terminated=steps.terminated | steps.truncated)
            return game, memory, self.replay.add(plan["head"] + tick, carry[2], steps)

        def sync(number: tf.Tensor, nothing: Any) -> Any:
            agent._run_sync_op.in_loop(tf.gather(plan["sync"], number))
            return nothing

        def stage(number: tf.Tensor, carry: Any) -> Any:
            def update(number: tf.Tensor, losses: tf.Tensor) -> tf.Tensor:
                draws = tf.gather(plan["draws"], number)
                slots, batch = self.replay.sample(plan["head"] + stop[0], draws, agent.gamma)
                loss, errors = agent._run_train_op.in_loop(tf.gather(plan["update"], number), batch)
                self.replay.update_priorities(slots, errors)
                return losses + 0 * loss  # which is NaN unless each is finite

            start, stop = tf.gather(plan["stages"], number), tf.gather(plan["stages"], number + 1)
            playing = repeat(start[0], stop[0], play, carry[0])
            losses = repeat(start[1], stop[1], update, carry[1])
            repeat(start[2], stop[2], sync, ())
            return playing, losses

        carry = (game, plan["memory"], plan["index"]), tf.zeros([])
        (game, memory, index), losses = repeat(tf.constant(0), plan["count"], stage, carry)
        return game, (memory, index, losses)

    def get_state(self) -> dict[str, Any]:
        return {
            "index": self._index,
            "replay": self.replay.get_state(self.agent.steps // self.size),
        }

    def set_state(self, state: dict[str, Any]) -> None:
        self._index = state["index"]
        self.replay.set_state(state["replay"])

    def _planned(
        self, ticks: int, rehearsal: _Rehearsal, rng: np.random.Generator
    ) -> tuple[Plan, np.ndarray]:
        agent, size = self.agent, self.size
        updates, syncs = (
            np.array(events, np.int64).reshape(-1, 2).T
            for events in (rehearsal.updates, rehearsal.syncs)
        )
        acts = agent.steps + size * np.arange(ticks)

        def counts(steps: np.ndarray, updates: np.ndarray, syncs: np.ndarray) -> np.ndarray:
            return np.stack([steps, agent.updates + updates, agent.syncs + syncs], axis=1)

        def tick_of(steps: np.ndarray) -> np.ndarray:
            return -((agent.steps - steps) // size)

        at_acts = counts(acts, *(np.searchsorted(e[0], acts, "right") for e in (updates, syncs)))
        each_update, each_sync = np.arange(updates.shape[1]), np.arange(syncs.shape[1])
        period, warm_up = agent.epsilon_decay_period, agent.min_replay_history
        schedule, final = agent.epsilon_fn, agent.epsilon_train
        epsilons = np.array([schedule(period, step, warm_up, final) for step in acts.tolist()])
        agent._metrics.add_many("Train/Epsilon", epsilons)

        most_steps = self.most_ticks * size
        most_updates = (most_steps // agent.update_period + 1) * agent.gradient_steps
        most_syncs = most_steps // agent.target_update_period + 1
        update, sync = agent._run_train_op.function, agent._run_sync_op
        head = agent.steps // size
        plan = self._plan(at_acts, epsilons, rng) | {
            "head": np.int32(self.replay.place(head)),
            "draws": padded(self.replay.draws(head + tick_of(updates[0])), most_updates),
            "update": padded(
                update.headers(counts(updates[0], each_update, updates[1])), most_updates
            ),
            "sync": padded(sync.headers(counts(syncs[0], syncs[1], each_sync)), most_syncs),
        }
        if agent._run_store_op:
            plan["store"] = padded(agent._run_store_op.function.headers(at_acts), self.most_ticks)
        stages = np.concatenate(
            [
                [[0, 0, 0], [ticks, len(each_update), len(each_sync)]],
                np.stack([tick_of(updates[0]), each_update + 1, updates[1]], axis=1),
                np.stack([tick_of(syncs[0]), syncs[1], each_sync + 1], axis=1),
            ]
        )
        return plan, stages[stages.sum(axis=1).argsort()]  # all three only ever rise

    def _run(self, call: Callable[[Plan], Any], plan: Plan, stages: np.ndarray) -> None:
        """The first of `stages` is where the chunk stands."""
        ids = np.arange(self.size)
        most = len(plan["update"]) + len(plan["sync"]) + 2
        plan = plan | {"index": self._index, "memory": self.memory.read(ids, ids < 0)}
        plan |= {
            "stages": padded(stages.astype(np.int32), most),
            "count": np.int32(len(stages) - 1),
        }
        memory, self._index, losses = call(plan)
        self._remember(memory)
        if not np.isfinite(losses):
            raise NonFiniteError("A recent loss", self.agent.steps + int(stages[-1, 0]) * self.size)
