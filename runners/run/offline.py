"""Checks that a dataset suits a run, and fills the agent's replay from it."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate

from agents.errors import ConfigError
from agents.task import Observations, Transitions
from runners.environments import wrappers
from runners.run.experiment import Experiment
from runners.storage import datasets

BRIEF_DATASET = 500
"""The steps that are enough to see that an agent updates."""
_ENV = np.zeros(1, int)


def _alike(a: spaces.Space, b: spaces.Space) -> bool:
    """Equal, but for the bounds and the precision of floats, which datasets often restate."""
    if isinstance(a, spaces.Box) and isinstance(b, spaces.Box):
        return a.shape == b.shape and (a.dtype.kind == b.dtype.kind == "f" or a == b)
    if isinstance(a, spaces.Dict) and isinstance(b, spaces.Dict):
        return set(a) == set(b) and all(_alike(a[key], b[key]) for key in a)
    if isinstance(a, spaces.Tuple) and isinstance(b, spaces.Tuple):
        return len(a) == len(b) and all(map(_alike, a, b))
    return bool(a == b)


class Dataset:
    """The one that `Runner.dataset` names. Making this refuses one that does not fit the run."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        self.name = str(experiment.runner.dataset)
        try:
            self._data = datasets.load(self.name)
        except ConfigError as error:
            raise experiment.config.locate(error) from None
        self.steps: int = self._data.total_steps
        self.warnings: list[str] = []
        if not self.steps:
            raise self._misfit("has no steps. Record or download it again")
        if self.steps > (capacity := experiment.agent.replay.capacity):  # type: ignore[union-attr]
            raise self._misfit(
                f"has {self.steps:,} steps, and the replay holds {capacity:,}. Bind"
                f" ReplayBuffer.replay_capacity = {self.steps:_}"
            )
        with contextlib.closing(experiment.make_environment()) as env:
            self._compare_with(env)

    def _compare_with(self, env: Any) -> None:
        data, game = self._data, self._experiment.task.name
        for kind in ("observation", "action"):
            theirs, ours = (getattr(each, f"{kind}_space") for each in (data, env))
            if not _alike(theirs, ours):
                advice = f"--game={data.env_spec.id}" if data.env_spec else "--game"
                raise self._misfit(
                    f"has the {kind}s {theirs!s:.200}, and {game} has {ours!s:.200}. Choose its own"
                    f" environment, with {advice} and the same options"
                )
        if (learners := wrappers.of_observations(env)) and not self._experiment.learned:
            raise self._misfit(
                f"cannot teach {learners[0]} its statistics. Remove that wrapper, or take them"
                " from the recorded run with --init_from"
            )
        if data.env_spec and env.spec and data.env_spec.id != env.spec.id:
            self.warnings.append(
                f"{self.name} was recorded in {data.env_spec.id}, and evaluation plays {game}."
            )

    def _misfit(self, problem: str) -> ConfigError:
        error = ConfigError(f"Runner.dataset, {self.name}, {problem}.")
        return self._experiment.config.locate(error)

    def transitions(self, most: int | None = None) -> Iterator[tuple[Observations, Transitions]]:
        steps = (step for episode in datasets.episodes(self._data) for step in self._of(episode))
        return itertools.islice(steps, most)

    def fill(self, most: int | None = None) -> None:
        """The agent acts too, to no effect, since some store what they had in mind at each step."""
        agent = self._experiment.agent
        for observations, transitions in self.transitions(most):
            agent.act(observations)
            agent.observe(transitions)

    def _of(self, episode: Any) -> Iterator[tuple[Observations, Transitions]]:
        experiment, count = self._experiment, len(episode.rewards)
        raw = iterate(batch_space(self._data.observation_space), episode.observations)
        seen = np.array([experiment.adapter.observation(each) for each in raw])
        actions, rewards = self._actions(episode), np.array(episode.rewards, float)
        if len(seen) != count + 1 or len(actions) != count:
            raise self._misfit(f"lacks observations or actions in episode {episode.id}. Mend it")
        if not all(np.isfinite(each).all() for each in (seen, actions, rewards)):
            raise self._misfit(f"has a NaN or an infinity in episode {episode.id}. Mend it")
        rewards = rewards.clip(-1, 1) if experiment.runner.clip_rewards else rewards
        infos = self._infos(episode)
        over = np.arange(count) == count - 1
        terminated = np.logical_or(
            episode.terminations, [info.get(datasets.LIFE_LOST, False) for info in infos[1:]]
        )
        truncated = (over | np.asarray(episode.truncations, bool)) & ~terminated
        for t in range(count):
            now, then = slice(t, t + 1), slice(t + 1, t + 2)
            yield (
                Observations(_ENV, seen[now], first=np.array([not t]), infos=infos[now]),
                Transitions(
                    _ENV, seen[now], actions[now], rewards[now], seen[then], terminated[now],
                    truncated[now], over[now], infos=infos[then],
                ),
            )  # fmt: skip

    def _actions(self, episode: Any) -> np.ndarray:
        space, actions = self._experiment.task.action_space, np.asarray(episode.actions)
        if isinstance(space, spaces.Discrete):
            actions = actions.ravel() - self._data.action_space.start
            inside = (actions >= 0) & (actions < space.n)
        else:
            actions = np.float32(actions).reshape(-1, *space.shape)
            inside = np.isclose(actions, actions.clip(space.low, space.high), atol=1e-4)
            inside |= np.isnan(actions)
        if not inside.all():
            game = self._experiment.task.name
            raise self._misfit(
                f"has actions in episode {episode.id} that {game} does not. Clip or rescale them"
            )
        return actions

    def _infos(self, episode: Any) -> list[dict[str, Any]]:
        """One for each observation, with the keys that have a value for each."""
        count, mask = len(episode.rewards) + 1, self._experiment.task.action_mask
        columns = {k: v for k, v in (episode.infos or {}).items() if np.shape(v)[:1] == (count,)}
        if mask is not None and mask not in columns:
            raise self._misfit(
                f"has no {mask!r} among its infos. Record it with them, or unbind the action mask"
            )
        return [{key: column[t] for key, column in columns.items()} for t in range(count)]
