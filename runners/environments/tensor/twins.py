"""Finds the tensor environment that plays exactly as a Gymnasium environment does."""

import inspect
import sys
from typing import Any

import gymnasium
import numpy as np
import tensorflow as tf
from gymnasium.envs import classic_control
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from agents.errors import ConfigError
from agents.graph.xla import Obstacle
from runners.environments.minatar import MinAtar
from runners.environments.tensor import classic, minatar
from runners.environments.tensor.adapter import OneCopy
from runners.environments.tensor.base import TensorEnvironment
from runners.environments.tensor.traces import copies_are_independent

_CLASSIC: dict[type, Any] = {
    classic_control.CartPoleEnv: classic.CartPole,
    classic_control.AcrobotEnv: classic.Acrobot,
    classic_control.MountainCarEnv: classic.MountainCar,
}


class NoTwin(Exception):
    """Its text is a clause that names what stands in the way."""


def twin_of(env: gymnasium.Env) -> tuple[TensorEnvironment, int | None]:
    """The twin, and the steps of `env`'s time limit if it has one. Raises `NoTwin`."""
    game, limits = env, []
    while isinstance(game, gymnasium.Wrapper):
        if type(game) not in (TimeLimit, OrderEnforcing, PassiveEnvChecker):
            raise NoTwin(f"the wrapper {type(game).__name__} runs in Python")
        _require_own_methods(game)
        if type(game) is TimeLimit:
            limits.append(game._max_episode_steps)
        game = game.env
    if type(game) in _CLASSIC:
        twin = _classic(game)
    elif type(game) is MinAtar:
        twin = _minatar(game)
    elif isinstance(game, OneCopy):
        twin = _users(game)
    else:
        raise NoTwin(f"{game.spec.id if game.spec else type(game).__name__} has no tensor twin")
    _require_own_methods(game)
    if game.render_mode == "human":
        raise NoTwin("render_mode='human' draws in Python")
    if (env.observation_space, env.action_space) != (twin.observation_space, twin.action_space):
        raise NoTwin("the game's spaces were changed")
    return twin, min(limits, default=None)


def _classic(game: Any) -> TensorEnvironment:
    usual, space = type(game)(), game.observation_space
    form = usual.observation_space.shape, np.float32, usual.action_space
    if (space.shape, space.dtype, game.action_space) != form:
        raise NoTwin("the game's spaces were changed")
    return _CLASSIC[type(game)](game)


def _minatar(env: MinAtar) -> TensorEnvironment:
    """The package has three layers: its Gymnasium API, sticky actions, and a game's rules."""
    api, sticky, rules = env._env, env._env.game, env._env.game.env
    for layer in (api, sticky, rules):
        if not type(layer).__module__.startswith("minatar."):
            raise NoTwin(f"{type(layer).__name__} has no tensor twin")
        _require_own_methods(layer)
    module = sys.modules[type(rules).__module__]
    twin = minatar.GAMES[module.__name__.rpartition(".")[2]]
    expected = twin.constants | {
        "channels": {name: i for i, name in enumerate(twin.channels)},
        "action_map": list("nlurdf"),
    }
    for name, value in expected.items():
        if (vars(module) | vars(rules))[name] != value:
            raise NoTwin(f"MinAtar's {name} was changed")
    ramping = bool(getattr(rules, "ramping", False))
    return twin([int(key) for key in api.action_set], float(sticky.sticky_action_prob), ramping)


def _users(game: OneCopy) -> TensorEnvironment:
    """A subclass may add to it, such as a `render`."""
    name = type(game).__name__
    for method in ("reset", "step"):
        if getattr(type(game), method) is not getattr(OneCopy, method):
            raise NoTwin(f"{name}.{method} runs in Python")
    game.require_unchanged()
    try:
        independent = copies_are_independent(game.tensors, game.traces)
    except (ConfigError, ValueError, tf.errors.InvalidArgumentError) as error:
        raise NoTwin(f"{name} works for one copy, and fails for several") from error
    if not independent:
        raise NoTwin(f"the copies of {name} in a batch affect one another")
    try:
        game.traces.require_xla()
    except Obstacle as obstacle:
        raise NoTwin(f"in {name}, {obstacle}") from None
    return game.tensors


def _require_own_methods(thing: Any) -> None:
    """Refuses an object with a method that was replaced, in it or in its class."""
    cls = type(thing)
    for name, method in inspect.getmembers(cls, inspect.isfunction):
        foreign = name in vars(cls) and method.__globals__.get("__name__") != cls.__module__
        if foreign or name in vars(thing):
            raise NoTwin(f"{cls.__name__}.{name} was replaced, and runs in Python")
