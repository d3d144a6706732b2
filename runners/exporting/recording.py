"""Plays a stored policy, and keeps what the environment itself took and gave."""

import contextlib
import copy
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array

from agents.errors import ConfigError, RunError
from agents.task import Stream, seed_sequence
from runners.environments import parts
from runners.environments.player import NonFiniteValue, Player
from runners.run.loading import Run
from runners.run.playback import mean_return
from runners.storage import datasets
from runners.system import global_generators
from runners.system.messages import PLAIN_SECONDS, say


class _Tape(gymnasium.Wrapper):
    """Holds the running episode and, once a reset has followed it, the `last` one."""

    def __init__(self, env: gymnasium.Env, mask: str | None) -> None:
        super().__init__(env)
        self._mask = mask
        self._running: dict[str, list[Any]] = {}

    def reset(self, **arguments: Any) -> Any:
        observation, info = self.env.reset(**arguments)
        self.last, self._running = self._running, {}
        self._keep(observations=observation, **self._of(info))
        return observation, info

    def step(self, action: Any) -> Any:
        result = observation, reward, over, _, info = self.env.step(action)
        self._keep(observations=observation, actions=action, rewards=reward, over=bool(over))
        self._keep(**self._of(info))
        return result

    def _of(self, info: Any) -> dict[str, Any]:
        lost = {"lost": bool((info or {}).get(datasets.LIFE_LOST))}
        if self._mask is None:
            return lost
        return lost | {"masks": (info or {}).get(self._mask, np.ones(self.action_space.n, np.int8))}  # type: ignore[attr-defined]

    def _keep(self, **values: Any) -> None:
        for name, value in values.items():
            self._running.setdefault(name, []).append(copy.deepcopy(value))

    def episode(self) -> dict[str, Any]:
        """The last one, as Minari's `EpisodeBuffer` takes it."""
        last, over = self.last, np.array(self.last["over"])
        infos = {datasets.LIFE_LOST: np.array(last["lost"])} if any(last["lost"]) else {}
        infos |= {} if self._mask is None else {self._mask: np.array(last["masks"], np.int8)}
        return {
            "observations": _stacked(self.observation_space, self._checked(last["observations"])),
            "actions": _stacked(self.action_space, last["actions"]),
            "rewards": np.array([np.asarray(each).item() for each in last["rewards"]], float),
            "terminations": over,
            "truncations": (np.arange(len(over)) == len(over) - 1) & ~over,
            "infos": infos,
        }

    def _checked(self, observations: list[Any]) -> list[Any]:
        """A dataset holds them in the space's own types."""
        try:
            return [parts.checked(self.observation_space, each) for each in observations]
        except parts.Misfit as misfit:
            raise ConfigError(f"The game gave {misfit}. Make the two agree.") from None


def _stacked(space: gymnasium.Space, items: list[Any]) -> Any:
    rows: Any = create_empty_array(space, len(items))
    return concatenate(space, items, rows)


def _episodes(
    run: Run, tape: _Tape, count: int, epsilon: float, seed: int, returns: list[float]
) -> Iterator[dict[str, Any]]:
    policy, task = run.deterministic_policy, run.experiment.task
    rng = np.random.default_rng(seed_sequence(seed, Stream.RECORDING))
    task.action_space.seed(int(rng.integers(2**31)))
    limit, shown = run.experiment.runner.max_steps_per_episode, time.monotonic()
    player = Player(lambda: tape, (seed, Stream.RECORDING), 0, limit)
    player.reset()
    while len(returns) < count:
        action = policy.act(player.observe())[0]
        if rng.random() < epsilon:
            legal = {"mask": np.int8(player.info[task.action_mask])} if task.action_mask else {}
            action = task.action_space.sample(**legal)  # type: ignore[arg-type]
        if ended := player.step(action.tolist())[-1]:
            returns.append(ended.total_reward)
            yield tape.episode()
        if time.monotonic() - shown > PLAIN_SECONDS:
            say(f"{len(returns)} of {count} episodes")
            shown = time.monotonic()


def record(
    base_dir: Path,
    best: bool,
    dataset: str,
    episodes: int,
    epsilon: float,
    seed: int | None,
    trust_code: bool = False,
) -> None:
    run = Run(base_dir, best, owns_process=True, trust_code=trust_code)
    folder = datasets.require_free(dataset)
    experiment = run.experiment
    mask = experiment.task.action_mask
    datasets.require_storable(experiment.adapter.raw_observations, mask)
    seed = experiment.runner.seed if seed is None else seed
    returns: list[float] = []
    about = f"{run.info.get('agent')} on {experiment.task.name}, at an epsilon of {epsilon:g}"
    with contextlib.closing(run.environment()) as env:
        global_generators.seed(seed)
        played = _episodes(run, _Tape(env, mask), episodes, epsilon, seed, returns)
        try:
            steps = datasets.write(
                dataset, played, env, about, experiment.interface, experiment.learned
            )
        except NonFiniteValue as error:
            raise RunError(f"{error} is NaN or infinite in episode {len(returns) + 1}.") from None
    say(f"Wrote {steps:,} steps to {folder}. Runner.dataset = {dataset!r} learns from them.")
    say(mean_return(returns))
