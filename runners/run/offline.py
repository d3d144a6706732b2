"""Checks that a dataset suits a run, and fills the agent's replay from it."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate

from agents.errors import ConfigError
from agents.settings import NO_BOUND
from agents.task import Observations, Transitions
from runners.environments import interface, parts
from runners.run.experiment import Experiment
from runners.storage import datasets

BRIEF_DATASET = 500
"""The steps that are enough to see that an agent updates."""
_ENV = np.zeros(1, int)


def _alike(a: spaces.Space, b: spaces.Space) -> bool:
    """Equal, but for the order of keys, the precision of floats, and bounds that one leaves out."""
    theirs, ours = dict(parts.leaves(a)), dict(parts.leaves(b))
    return theirs.keys() == ours.keys() and all(_alike_part(theirs[p], ours[p]) for p in ours)


def _alike_part(a: Any, b: Any) -> bool:
    if not all(isinstance(each, spaces.Box) and each.dtype.kind == "f" for each in (a, b)):
        return bool(a == b)
    if a.shape != b.shape:
        return False
    bounds = np.array([[a.low, a.high], [b.low, b.high]], float)
    stated = (np.abs(bounds) < NO_BOUND).all(axis=0)
    return np.allclose(bounds[0][stated], bounds[1][stated], rtol=1e-3)


class Dataset:
    """The one that `Runner.dataset` names. Making this refuses one that does not fit the run.

    Attributes:
      learned: the state of the wrappers under which evaluation sees what the dataset shows.
    """

    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        self.name = str(experiment.runner.dataset)
        try:
            self._data = datasets.load(self.name)
            games, learned = datasets.origin(self._data)
        except ConfigError as error:
            raise experiment.config.locate(error) from None
        self.steps: int = self._data.total_steps
        self.learned = learned or experiment.learned
        if not self.steps:
            raise self._misfit("has no steps. Record or download it again")
        if self.steps > (capacity := experiment.agent.replay.capacity):  # type: ignore[union-attr]
            raise self._misfit(
                f"has {self.steps:,} steps, and the replay holds {capacity:,}. Bind"
                f" ReplayBuffer.replay_capacity = {self.steps:_}"
            )
        self._unnamed = not games
        self._compare_spaces(games)
        if games and not experiment.runner.transfer:
            self._compare_games(games)
        if (normalizers := experiment.interface["normalizers"]) and not self.learned:
            raise self._misfit(
                f"cannot teach {normalizers[0]} its statistics. Remove that wrapper, or"
                " take them from the recorded run with --init_from"
            )

    def _compare_spaces(self, games: list[interface.Interface]) -> None:
        data, experiment = self._data, self._experiment
        for kind, theirs, ours in (
            ("observations", data.observation_space, experiment.adapter.raw_observations),
            ("actions", data.action_space, experiment.adapter.raw_actions),
        ):
            if not _alike(theirs, ours):
                advice = f"--game={games[0]['game']}" if games else "--game"
                raise self._misfit(
                    f"has the {kind} {theirs!s:.200}, and {experiment.task.name} has {ours!s:.200}."
                    f" Choose its own environment, with {advice} and the same options and wrappers"
                )

    def _compare_games(self, games: list[interface.Interface]) -> None:
        ours = self._experiment.interface
        problems = [
            interface.other_game(theirs, ours) or interface.other_wrappers(theirs, ours)
            for theirs in games
        ]
        if all(problems):
            raise self._misfit(
                f"{problems[0]}. Make the two the same, or bind Runner.transfer = True if the"
                " difference is meant"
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
        try:
            seen = np.array([experiment.adapter.observation(each) for each in raw])
        except parts.Misfit as misfit:
            raise self._misfit(f"has, in episode {episode.id}, {misfit}. Mend it") from None
        actions, rewards = self._actions(episode), np.array(episode.rewards, float)
        if len(seen) != count + 1 or len(actions) != count:
            raise self._misfit(f"lacks observations or actions in episode {episode.id}. Mend it")
        if not all(np.isfinite(each).all() for each in (seen, actions, rewards)):
            raise self._misfit(f"has a NaN or an infinity in episode {episode.id}. Mend it")
        if self._unnamed and not experiment.runner.transfer:
            self._require_inside(seen, episode)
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

    def _require_inside(self, seen: np.ndarray, episode: Any) -> None:
        """Where a dataset names no game and states other bounds, only its values show its units."""
        task, adapter = self._experiment.task, self._experiment.adapter
        if self._data.observation_space == adapter.raw_observations:
            return
        space = task.observation_space
        if not np.allclose(seen, seen.clip(space.low, space.high), atol=1e-4):
            raise self._misfit(
                f"has observations in episode {episode.id} outside the bounds of {task.name}. Wrap"
                " the game as the recorded one was, or bind Runner.transfer = True if that is meant"
            )

    def _actions(self, episode: Any) -> np.ndarray:
        space: Any = self._experiment.task.action_space
        actions = np.asarray(episode.actions)
        if isinstance(space, spaces.Discrete):
            actions = actions.ravel() - self._data.action_space.start
            inside = np.isin(actions, np.arange(space.n))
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
