"""The compiled loop: steps and evaluations in XLA, between the same logs and checkpoints."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from agents import stopwatch
from agents.compiled.choice import for_training
from agents.compiled.playing import Playing
from agents.task import Stream
from runners.environments.player import Episode
from runners.run.evaluation import Tally
from runners.run.experiment import Experiment
from runners.run.loop import TrainingLoop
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
            stopwatch.switch("environments, acting, replay and updates, as one program")
            yield self._pool.advance(-(-steps // self._pool.size))

    def _make_evaluation(self, seed_path: tuple[int, ...], episodes: int, steps: int) -> Tally:
        evaluation = _Evaluation(self.experiment, episodes, steps)
        if self._evaluating is None:
            playing = Playing(self._agent, evaluation.size, _EVALUATION_TICKS)
            self._evaluating = self._program(playing, self._runner.diagnostics)
        self._evaluating.seed(self._runner.seed, *seed_path)
        evaluation.pool = self._evaluating
        return evaluation


class _Evaluation(Tally):
    """An environment that has done its share plays on, and does not count."""

    pool: Program

    def step(self) -> None:
        steps, ended = self.pool.advance(_EVALUATION_TICKS)
        self.steps += steps
        for tick in range(_EVALUATION_TICKS):
            if self._diagnostics and not self.done:
                self.overestimation.follow(self.pool.logged(tick, np.array(self.playing)))
            while ended and ended[0][0] <= (tick + 1) * self.size:
                self.count(ended.pop(0)[1])
