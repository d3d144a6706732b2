"""Whether a variant's Python hooks change its evaluation, which its traced policy would miss."""

import contextlib
import copy
from collections.abc import Callable, Iterator
from types import MethodType
from typing import Any

import gymnasium
import numpy as np

from agents import masks
from agents.errors import ConfigError
from agents.task import Actor, Observations, Stream
from runners.config import registry
from runners.environments.pool import EnvironmentPool
from runners.run.experiment import Experiment

_IN_PYTHON = ("policy", "act", "_actions_for", "q_values", "acting_outputs")
_TRACED = ("_deterministic_step", "_deterministic_values")
_ENVS = 4
_STEPS = 250
_SEEDS = 3
"""A choice counts as changed if it is with each of these, so a stray random action does not."""


def require_no_effect(experiment: Experiment, make: Callable[[], gymnasium.Env]) -> None:
    """Compares the evaluation policy with and without the user's hooks, on equal random numbers."""
    agent = experiment.agent
    hooks = _overridden(type(agent))
    if not hooks:
        return
    plain = copy.copy(agent)
    vars(plain).update({name: MethodType(shipped, plain) for name, shipped in hooks.items()})
    twins = [_Twins(agent, plain, seed) for seed in range(_SEEDS)]
    limit = experiment.runner.max_steps_per_episode
    with contextlib.closing(EnvironmentPool(make, _ENVS, (0, Stream.PLAYBACK), limit)) as pool:
        for observations in _observations(experiment, pool):
            if np.all([each.differ(observations) for each in twins], axis=0).any():
                raise ConfigError(
                    f"{type(agent).__name__} chooses other actions in evaluation through its"
                    f" {' or '.join(hooks)}, which runs in Python, so its deterministic policy"
                    " would be another one. Override _deterministic_step there too, with the same"
                    " choice in TensorFlow."
                )


def _overridden(agent: type) -> dict[str, Any]:
    """The shipped function behind each hook that has no traced counterpart from its author."""
    classes = agent.__mro__
    users = [cls for cls in classes if not registry.is_gimlet_class(cls)]
    traced = [cls for cls in users if vars(cls).keys() & _TRACED]
    hooks = {}
    for name in _IN_PYTHON:
        owners = [cls for cls in users if name in vars(cls)]
        if all(any(issubclass(each, owner) for each in traced) for owner in owners):
            continue
        behind = (vars(cls).get(name) for cls in classes[classes.index(owners[-1]) + 1 :])
        shipped = next(filter(None, behind), None)
        if shipped and not getattr(shipped, "__isabstractmethod__", False):
            hooks[name] = shipped
    return hooks


class _Twins:
    def __init__(self, agent: Any, plain: Any, seed: int) -> None:
        self._rngs = [np.random.default_rng(seed) for _ in range(2)]
        self._hooked = Actor.of(agent.policy(self._rngs[0]))
        self._plain = Actor.of(plain.policy(self._rngs[1]))

    def differ(self, observations: Observations) -> np.ndarray:
        """[N]."""
        self._rngs[1].bit_generator.state = self._rngs[0].bit_generator.state
        hooked, plain = self._hooked.act(observations), self._plain.act(observations)
        close = np.isclose(hooked, plain, atol=1e-5, equal_nan=True)
        return ~close.reshape(len(close), -1).all(axis=1)


def _observations(experiment: Experiment, pool: EnvironmentPool) -> Iterator[Observations]:
    """From play that is the policy's in one environment and ever more random in the others.

    As many again are drawn from the space, since a hook may act only where play seldom goes.
    """
    task, adapter, rng = experiment.task, experiment.adapter, np.random.default_rng(0)
    policy = Actor.of(experiment.agent.policy(rng))
    space, actions = copy.deepcopy((adapter.raw_observations, task.action_space))
    space.seed(0)
    actions.seed(0)
    pool.reset()
    for _ in range(_STEPS):
        seen = pool.observe(range(_ENVS))
        drawn = [adapter.observation(space.sample()) for _ in range(_ENVS)]
        yield Observations(
            np.arange(2 * _ENVS),
            np.concatenate([seen.values, drawn]),
            first=np.tile(seen.first, 2),  # type: ignore[arg-type]
            infos=list(seen.infos or ()) * 2,
        )
        chosen = np.array(policy.act(seen))
        legal = masks.of_observations(task, seen.infos) if task.action_mask else None
        for i in np.flatnonzero(rng.random(_ENVS) < np.linspace(0, 1, _ENVS)):
            chosen[i] = actions.sample() if legal is None else rng.choice(np.flatnonzero(legal[i]))
        pool.step(seen, chosen)
