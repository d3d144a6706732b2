"""The compiled loop: steps and evaluations in XLA, between the same logs and checkpoints."""

from collections.abc import Iterator
from typing import Any

from agents.compiled.choice import for_training
from agents.compiled.playing import Playing
from agents.task import Stream
from runners.environments.player import Episode
from runners.run.evaluation import shares_of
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

    def _program(self, playing: Playing) -> Program:
        env, limit = self.experiment.twin
        max_steps = min(
            limit or self._runner.max_steps_per_episode, self._runner.max_steps_per_episode
        )
        return Program(env, playing, max_steps, self._runner.clip_rewards)

    def _steps(self) -> Iterator[tuple[int, list[tuple[int, Episode]]]]:
        runner, progress = self._runner, self.progress
        while (left := runner.iteration_steps - progress.iteration_steps) > 0:
            self._between_steps()
            steps = min(left, runner.log_steps - progress.step % runner.log_steps)
            yield self._pool.advance(-(-steps // self._pool.size))

    def _make_evaluation(self, seed_path: tuple[int, ...], episodes: int, steps: int) -> Any:
        shares = shares_of(episodes, steps, self._runner.num_envs)
        if self._evaluating is None:
            self._evaluating = self._program(Playing(self._agent, len(shares), _EVALUATION_TICKS))
        self._evaluating.seed(self._runner.seed, *seed_path)
        return _Evaluation(self._evaluating, shares, by_steps=not episodes)


class _Evaluation:
    """As `Evaluation`. An environment that has done its share plays on, and does not count."""

    gap = None

    def __init__(self, program: Program, shares: list[int], by_steps: bool) -> None:
        self.pool, self._left, self._by_steps = program, shares, by_steps
        self.episodes: list[Episode] = []
        self.steps = 0

    @property
    def done(self) -> bool:
        return max(self._left) <= 0

    def step(self) -> None:
        steps, ended = self.pool.advance(_EVALUATION_TICKS)
        self.steps += steps
        for _, episode in ended:
            if self._left[episode.env_id] > 0:
                self.episodes.append(episode)
                self._left[episode.env_id] -= episode.length if self._by_steps else 1

    def get_state(self) -> dict[str, Any]:
        episodes = [list(episode) for episode in self.episodes]
        return {"pool": self.pool.get_state(), "episodes": episodes, "left": self._left}

    def set_state(self, state: dict[str, Any]) -> None:
        self.pool.set_state(state["pool"])
        self.episodes = [Episode(*episode) for episode in state["episodes"]]
        self._left = state["left"]
