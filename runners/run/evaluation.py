"""Evaluation: whole episodes of the agent's policy, in environments of their own."""

import abc
from typing import Any

import numpy as np

from agents.task import Actor, seed_sequence
from runners.environments import wrappers
from runners.environments.player import Episode
from runners.environments.pool import EnvironmentPool
from runners.run.experiment import Experiment
from runners.run.overestimation import Overestimation

_MOST_ENVS = 16


class Tally(abc.ABC):
    """Counts a number of episodes, or else whole episodes for a number of steps, in either loop.

    Each environment has its share fixed beforehand, and finishes what it starts. Taking the first
    episodes to end would favour the short ones.
    """

    pool: Any

    def __init__(self, experiment: Experiment, episodes: int, steps: int) -> None:
        runner = experiment.runner
        self.size = min(episodes, _MOST_ENVS) or min(steps, runner.num_envs)
        self.episodes: list[Episode] = []
        self.steps = 0  # in this process, for a sign of life
        self.overestimation = Overestimation(experiment.agent, self.size, runner.clip_rewards)
        self._left = [len(range(i, episodes or steps, self.size)) for i in range(self.size)]
        self._by_steps, self._diagnostics = not episodes, runner.diagnostics

    @property
    def playing(self) -> list[int]:
        return [i for i, left in enumerate(self._left) if left > 0]

    @property
    def done(self) -> bool:
        return max(self._left) <= 0

    @abc.abstractmethod
    def step(self) -> None: ...

    def count(self, episode: Episode) -> None:
        if self._left[episode.env_id] > 0:
            self.episodes.append(episode)
            self._left[episode.env_id] -= episode.length if self._by_steps else 1

    def get_state(self) -> dict[str, Any]:
        return {
            "pool": self.pool.get_state(),
            "episodes": [list(episode) for episode in self.episodes],
            "left": self._left,
            "overestimation": self.overestimation.get_state(),
        }

    def set_state(self, state: dict[str, Any]) -> None:
        self.pool.set_state(state["pool"])
        self.episodes = [Episode(*episode) for episode in state["episodes"]]
        self._left = state["left"]
        if self._diagnostics:
            self.overestimation.set_state(state["overestimation"])


class Evaluation(Tally):
    """On the real game."""

    pool: EnvironmentPool

    def __init__(
        self,
        experiment: Experiment,
        seed_path: tuple[int, ...],
        episodes: int,
        steps: int = 0,
        learned: wrappers.State | None = None,
    ) -> None:
        super().__init__(experiment, episodes, steps)
        self.pool = experiment.make_pool(self.size, *seed_path, frozen=learned or {})
        self._rng = np.random.default_rng(seed_sequence(experiment.runner.seed, *seed_path))
        self._policy = Actor.of(experiment.agent.policy(self._rng))

    def step(self) -> None:
        observations = self.pool.observe(self.playing)
        transitions, ended = self.pool.step(observations, self._policy.act(observations))
        if self._diagnostics:
            self.overestimation.follow(transitions)
        self.steps += len(observations.env_ids)
        for episode in ended:
            self.count(episode)

    def get_state(self) -> dict[str, Any]:
        own = {"rng": self._rng.bit_generator.state, "policy": self._policy.get_state()}
        return super().get_state() | own

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self._rng.bit_generator.state = state["rng"]
        self._policy.set_state(state.get("policy", {}))
