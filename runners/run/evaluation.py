"""Evaluation: whole episodes of the agent's policy, in environments of their own."""

from typing import Any

import numpy as np

from agents.task import Actor, seed_sequence
from runners.environments import wrappers
from runners.environments.player import Episode
from runners.run.experiment import Experiment
from runners.run.overestimation import Overestimation

_MOST_ENVS = 16


def shares_of(episodes: int, steps: int, num_envs: int) -> list[int]:
    """For each environment of an evaluation, its episodes, or else its steps."""
    size = min(episodes, _MOST_ENVS) or min(steps, num_envs)
    return [len(range(i, episodes or steps, size)) for i in range(size)]


class Evaluation:
    """Plays a number of episodes, or else whole episodes for a number of steps.

    Each environment has its share fixed beforehand, and finishes what it starts. Taking the first
    episodes to end would favour the short ones.
    """

    def __init__(
        self,
        experiment: Experiment,
        seed_path: tuple[int, ...],
        episodes: int,
        steps: int = 0,
        learned: wrappers.State | None = None,
    ) -> None:
        self._left = shares_of(episodes, steps, experiment.runner.num_envs)
        size = len(self._left)
        self.pool = experiment.make_pool(size, *seed_path, frozen=learned or {})
        self.episodes: list[Episode] = []
        self.steps = 0  # in this process, for a sign of life
        self._by_steps = not episodes
        self._rng = np.random.default_rng(seed_sequence(experiment.runner.seed, *seed_path))
        self._policy = Actor.of(experiment.agent.policy(self._rng))
        self._diagnostics = experiment.runner.diagnostics
        self.overestimation = Overestimation(experiment.agent, size, experiment.runner.clip_rewards)

    @property
    def done(self) -> bool:
        return max(self._left) <= 0

    @property
    def gap(self) -> float | None:
        """Q less the return that followed, with `Runner.diagnostics`."""
        return self.overestimation.mean

    def step(self) -> None:
        observations = self.pool.observe([i for i, left in enumerate(self._left) if left > 0])
        transitions, ended = self.pool.step(observations, self._policy.act(observations))
        if self._diagnostics:
            self.overestimation.follow(transitions)
        self.steps += len(observations.env_ids)
        for episode in ended:
            self.episodes.append(episode)
            self._left[episode.env_id] -= episode.length if self._by_steps else 1

    def get_state(self) -> dict[str, Any]:
        return {
            "pool": self.pool.get_state(),
            "episodes": [list(episode) for episode in self.episodes],
            "left": self._left,
            "rng": self._rng.bit_generator.state,
            "policy": self._policy.get_state(),
            "overestimation": self.overestimation.get_state(),
        }

    def set_state(self, state: dict[str, Any]) -> None:
        self.pool.set_state(state["pool"])
        self.episodes = [Episode(*episode) for episode in state["episodes"]]
        self._left = state["left"]
        self._rng.bit_generator.state = state["rng"]
        self._policy.set_state(state.get("policy", {}))
        if self._diagnostics:
            self.overestimation.set_state(state["overestimation"])
