"""Finds the tensor environment that plays exactly as a Gymnasium environment does."""

import inspect
import sys
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs import classic_control
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from runners.environments.tensor import classic
from runners.environments.tensor.base import TensorEnvironment

_CLASSIC = {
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
    if type(game) not in _CLASSIC:
        raise NoTwin(f"{game.spec.id if game.spec else type(game).__name__} has no tensor twin")
    if game.render_mode == "human":
        raise NoTwin("render_mode='human' draws in Python")
    twin = _classic(game)
    if (env.observation_space, env.action_space) != (twin.observation_space, twin.action_space):
        raise NoTwin("the game's spaces were changed")
    return twin, min(limits, default=None)


def _classic(game: Any) -> TensorEnvironment:
    _require_own_methods(game)
    usual, space = type(game)(), game.observation_space
    form = usual.observation_space.shape, np.float32, usual.action_space
    if (space.shape, space.dtype, game.action_space) != form:
        raise NoTwin("the game's spaces were changed")
    return _CLASSIC[type(game)](game)


def _require_own_methods(thing: Any) -> None:
    """Refuses an object with a method that was replaced, in it or in its class."""
    cls = type(thing)
    source = sys.modules[cls.__module__].__file__
    for name, method in inspect.getmembers(cls, inspect.isfunction):
        if name in vars(thing) or (name in vars(cls) and method.__code__.co_filename != source):
            raise NoTwin(f"{cls.__name__}.{name} was replaced, and runs in Python")
