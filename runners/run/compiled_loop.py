"""The compiled loop: steps and evaluations in XLA, between the same logs and checkpoints."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from agents.compiled.choice import for_training
from agents.compiled.playing import Playing
from agents.task import Stream
from runners.environments.player import Episode
from runners.run.evaluation import shares_of
from runners.run.experiment import Experiment
from runners.run.loop import TrainingLoop
from runners.run.overestimation import Overestimation
from runners.run.program import Program
from runners.storage.folder import RunFolder

_MOST_STEPS = 2048
"""Of a chunk. A signal is answered between two."""
_EVALUATION_TICKS = 128


class CompiledLoop(TrainingLoop):
    _pool: Any

    def __init__(self, experiment: Experiment, folder: RunFolder) -> None:
        super().__init__(experiment, folder)
        self._evaluating: Program | None = None

    def _make_pool(self) -> Any:
        steps = min(self._runner.log_steps, _MOST_STEPS)
        program = self._program(for_training(self._agent, -(-steps // self._agent.num_envs)))
        program.seed(self._runner.seed, Stream.ENVIRONMENTS)
        return program

    def _program(self, playing: Playing, logs_observations: bool = False) -> Program:
        env, limit = self.experiment.twin
        max_steps = min(
            limit or self._runner.max_steps_per_episode, self._runner.max_steps_per_episode
        )
        return Program(env, playing, max_steps, self._runner.clip_rewards, logs_observations)

    def _steps(self) -> Iterator[tuple[int, list[tuple[int, Episode]]]]:
        runner, progress = self._runner, self.progress
        while (left := runner.iteration_steps - progress.iteration_steps) > 0:
            self._between_steps()
            steps = min(left, runner.log_steps - progress.step % runner.log_steps)
            yield self._pool.advance(-(-steps // self._pool.size))

    def _make_evaluation(self, seed_path: tuple[int, ...], episodes: int, steps: int) -> Any:
        runner, overestimation = self._runner, None
        shares = shares_of(episodes, steps, runner.num_envs)
        if self._evaluating is None:
            playing = Playing(self._agent, len(shares), _EVALUATION_TICKS)
            self._evaluating = self._program(playing, runner.diagnostics)
        self._evaluating.seed(runner.seed, *seed_path)
        if runner.diagnostics:
            overestimation = Overestimation(self._agent, len(shares), runner.clip_rewards)
        return _Evaluation(self._evaluating, shares, not episodes, overestimation)


class _Evaluation:
    """As `Evaluation`. An environment that has done its share plays on, and does not count."""

    def __init__(
        self, program: Program, shares: list[int], by_steps: bool, gaps: Overestimation | None
    ) -> None:
        self.pool, self._left, self._by_steps, self._gaps = program, shares, by_steps, gaps
        self.episodes: list[Episode] = []
        self.steps = 0

    @property
    def done(self) -> bool:
        return max(self._left) <= 0

    @property
    def gap(self) -> float | None:
        return self._gaps.mean if self._gaps else None

    def step(self) -> None:
        steps, ended = self.pool.advance(_EVALUATION_TICKS)
        self.steps += steps
        for tick in range(_EVALUATION_TICKS):
            if self._gaps and not self.done:
                self._gaps.follow(self.pool.logged(tick, np.flatnonzero(np.greater(self._left, 0))))
            while ended and ended[0][0] <= (tick + 1) * self.pool.size:
                _, episode = ended.pop(0)
                if self._left[episode.env_id] > 0:
                    self.episodes.append(episode)
                    self._left[episode.env_id] -= episode.length if self._by_steps else 1

    def get_state(self) -> dict[str, Any]:
        return {
            "pool": self.pool.get_state(),
            "episodes": [list(episode) for episode in self.episodes],
            "left": self._left,
            "overestimation": self._gaps and self._gaps.get_state(),
        }

    def set_state(self, state: dict[str, Any]) -> None:
        self.pool.set_state(state["pool"])
        self.episodes = [Episode(*episode) for episode in state["episodes"]]
        self._left = state["left"]
        if self._gaps:
            self._gaps.set_state(state["overestimation"])
