"""What an agent is told: the task, and batches of observations and transitions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from agents.errors import ConfigError
from agents.settings import NO_BOUND

Policy = Callable[[np.ndarray], np.ndarray]
"""A batch of observations -> a batch of actions."""


class Stream(IntEnum):
    """The separate random streams that one seed feeds. The numbers are part of the run format."""

    WEIGHTS = 0
    EXPLORATION = 1
    REPLAY = 2
    UPDATES = 3
    ENVIRONMENTS = 4
    EVALUATION = 5
    PLAYBACK = 6
    USER = 7
    GLOBAL = 8
    RECORDING = 9


def seed_sequence(seed: int, *path: int) -> np.random.SeedSequence:
    return np.random.SeedSequence(seed, spawn_key=tuple(int(part) for part in path))


@dataclass(frozen=True)
class Task:
    """The environment as agents see it: `Box` observations, and flat actions that count from 0."""

    observation_space: spaces.Box
    action_space: spaces.Discrete | spaces.MultiDiscrete | spaces.Box
    name: str = "the environment"
    stack_size: int = 1
    """Above 1, the last axis of an observation holds that many frames, oldest first."""
    num_envs: int = 1
    seed: int = 0
    overlap: bool = False
    """Whether each `learn` comes one step late, while the environments take the next."""
    diagnostics: bool = False
    """Whether to log the values that take time to compute."""
    action_mask: str | None = None
    """The key in `info` that holds the legal actions."""
    observation_parts: spaces.Dict | None = None
    """The space that observations were flattened from, if networks are to get them as a dict."""
    offline: bool = False
    """Whether a dataset fills the replay before the first step, and no step adds to it."""
    planned_steps: int | None = None
    """The steps that a share of the run is a share of."""
    last_step: int | None = None
    """Where the run ends, if that is somewhere else."""
    strict: bool = True
    """False lets a stored run go on with settings that a new one would be refused for."""
    dict_space: spaces.Dict | None = None
    """The `Dict` that observations were flattened from, whatever networks get."""
    pretrained: bool = False
    """Whether the policy starts from trained weights, and so needs no random start."""

    def columns(self, key: str) -> slice:
        """Where a part of a `Dict` lies: `observations[..., task.columns('goal')]`."""
        sizes = {name: spaces.flatdim(part) for name, part in (self.dict_space or {}).items()}
        if key not in sizes:
            raise ConfigError(
                f"The observations of {self.name} have no part {key!r}. Use a game whose"
                f" observations are a Dict with that key. These have {list(sizes) or 'no keys'}."
            )
        start = sum(list(sizes.values())[: list(sizes).index(key)])
        return slice(start, start + sizes[key])

    @property
    def num_outputs(self) -> int:
        """How many choices there are in all, or how many dimensions a continuous action has."""
        return spaces.flatdim(self.action_space)

    @property
    def has_images(self) -> bool:
        parts = (self.observation_parts or {"": self.observation_space}).values()
        return any(len(space.shape or ()) > 1 for space in parts)

    def rng(self, stream: Stream) -> np.random.Generator:
        return np.random.default_rng(seed_sequence(self.seed, stream))

    def mismatch(self, problem: str) -> ConfigError:
        """An error for an agent or network that does not suit this task."""
        if isinstance(self.action_space, spaces.Box):
            fits = "gin_configs/tuned/pendulum.gin or gin_configs/ppo_continuous.gin"
        elif len(self.observation_space.shape) == 3:
            fits = "gin_configs/base.gin or gin_configs/fast.gin"
        else:
            fits = "gin_configs/cartpole.gin or gin_configs/d3qn.gin"
        return ConfigError(f"This config does not fit {self.name}: {problem}. Try {fits}.")

    def action_bounds(self, agent: str) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and highest continuous action, for an agent that needs them."""
        if not isinstance(self.action_space, spaces.Box):
            raise self.mismatch(f"{agent} needs continuous actions, and these are discrete")
        if not (np.abs([self.action_space.low, self.action_space.high]) < NO_BOUND).all():
            raise ConfigError(
                f"{agent} needs bounded actions, but those of {self.name} are"
                f" {self.action_space}. Give its action space real, finite bounds."
            )
        return self.action_space.low, self.action_space.high


Infos = Sequence[Mapping[str, Any]]
"""One `info` for each environment. Read them before the environments step again."""


class Observations(NamedTuple):
    """One observation from each of N environments."""

    env_ids: np.ndarray
    values: np.ndarray
    first: np.ndarray | None = None
    """Which of them begin an episode, [N]. None says that all do."""
    infos: Infos = ()


class Transitions(NamedTuple):
    """One step in each of N environments. Every field has N rows."""

    env_ids: np.ndarray
    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    next_observations: np.ndarray
    """What the step really led to, never the start of the next episode."""
    terminated: np.ndarray
    """Nothing follows that has value. A lost life can set this in mid-episode."""
    truncated: np.ndarray
    """A time limit ended the episode."""
    episode_over: np.ndarray
    infos: Infos = ()
    """What came with `next_observations`."""
    extras: dict[str, Any] = {}
    """By name, the values that the replay stores with these steps."""


State = dict[str, Any]


@dataclass(slots=True)
class Turn:
    """One choice of an action in each of N environments, in training or in evaluation.

    It holds arrays in `_actions_for`, and tensors in `_act_op`, where it has no `infos` or `rng`.
    """

    env_ids: Any
    observations: Any
    first: Any
    """Which episodes have just begun, [N]."""
    infos: Infos
    legal: Any
    """[N, A] with an action mask, and otherwise None."""
    training: bool
    epsilon: Any
    rng: Any
    """Draw from this alone, so that an evaluation leaves training as it is."""
    state: State
    """What `add_state` declared, [N, ...]. What is left here comes back at the next step."""
    extras: dict[str, Any]
    """What the replay is to store with these steps, [N, ...]."""
    q_values: Any = None
    """What the greedy choice goes by, [N, A]. In Python, None stands for the online network's."""
    temperature: Any = None
    """If set, the choice is drawn from softmax(`q_values` / this)."""


class Actor:
    """A policy as the runner uses it: it is told where episodes begin, and may remember.

    Called with an array, as any `Policy`, it takes each row for the start of an episode.
    """

    remembers = False

    def __init__(self, policy: Policy) -> None:
        self._policy = policy

    @staticmethod
    def of(policy: Policy) -> "Actor":
        return policy if isinstance(policy, Actor) else Actor(policy)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return self.act(Observations(np.arange(len(values)), values))

    def act(self, observations: Observations) -> np.ndarray:
        return self._policy(observations.values)

    def get_state(self) -> dict[str, np.ndarray]:
        return {}

    def set_state(self, state: dict[str, np.ndarray]) -> None:
        pass
