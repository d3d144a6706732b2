"""Checks what an environment does against Gymnasium's API. Each refusal names the cause."""

import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import gymnasium
import numpy as np

from agents.errors import ConfigError

_RETURNS = {
    "reset": "(observation, info)",
    "step": "(observation, reward, terminated, truncated, info)",
}


class Newness:
    """Refuses an environment that has been handed out before, under whatever wrappers."""

    def __init__(self) -> None:
        self._made: WeakValueDictionary[int, gymnasium.Env] = WeakValueDictionary()

    def require(self, env: Any) -> gymnasium.Env:
        if isinstance(env, gymnasium.vector.VectorEnv):
            raise ConfigError(
                "Runner.create_environment_fn returned a vector environment. Return a single one,"
                f" as gymnasium.make does, and bind Runner.num_envs = {env.num_envs}."
            )
        if not isinstance(env, gymnasium.Env):
            raise ConfigError(
                f"Runner.create_environment_fn must return a gymnasium.Env, not {env!r:.80}. One of"
                " the old Gym API needs Shimmy's GymV21CompatibilityV0 around it."
            )
        game = env.unwrapped
        if id(game) in self._made:
            raise ConfigError(
                f"The function that makes the environment returned the same {type(game).__name__}"
                " object twice, so training and evaluation would step each other's episodes. Have"
                " it make a new one at each call."
            )
        self._made[id(game)] = game
        return env


def raised_by_gymnasium(error: BaseException) -> bool:
    """Whether it began in Gymnasium's code, and not in the user's."""
    while isinstance(error.__cause__ or error.__context__, type(error)):  # `make` raises it anew
        error = error.__cause__ or error.__context__  # type: ignore[assignment]
    place = Path(traceback.extract_tb(error.__traceback__)[-1].filename)
    return place.is_relative_to(Path(gymnasium.__file__).parent)


def old_api(method: str, problem: str) -> ConfigError:
    return ConfigError(
        f"The game's {method} {problem}, as in the old Gym API. Gymnasium's takes"
        f" {'seed= and options=' if method == 'reset' else 'an action'}, and returns"
        f" {_RETURNS[method]}. Change it, or wrap it with Shimmy's GymV21CompatibilityV0."
    )


def explain(method: str, error: Exception) -> Exception:
    """`error`, or its cause if that is a wrapper, or our own call, tripping over the old API."""
    if "unexpected keyword argument" in str(error) and ".reset()" in str(error):
        return old_api("reset", "does not take those arguments")
    if "unpack" in str(error) and raised_by_gymnasium(error):
        return old_api(method, "does not return what its wrapper expects")
    return error


def check(method: str, result: Any) -> None:
    """Refuses what `reset` or `step` returned, unless it has Gymnasium's form."""
    count = 5 if method == "step" else 2
    if not isinstance(result, tuple | list):
        raise old_api(method, f"returns no tuple, but a {type(result).__name__}")
    if len(result) != count:
        raise old_api(method, f"returns {len(result)} values")
    if result[-1] is not None and not isinstance(result[-1], Mapping):
        raise ConfigError(
            f"The game's {method} gave the info {result[-1]!r:.60}, which is no dict. Return"
            f" {_RETURNS[method]}, which the old Gym API did not."
        )


def one_number(what: str, value: Any) -> float:
    """A reward or a flag that is not of Python's own type."""
    try:
        if value is not None:
            return float(np.asarray(value).item())
    except (TypeError, ValueError):
        pass
    raise ConfigError(f"The game's step gave the {what} {value!r:.60}. Make it a single number.")


def info_number(info: Mapping[str, Any], key: str) -> float:
    """Leaving out the episodes that lack it would bias its mean."""
    if key not in info:
        raise ConfigError(
            f"Runner.info_metrics names {key!r}, but an episode ended with the keys {list(info)} in"
            " its info. Correct the name, or have the game give it at every episode's end."
        )
    return one_number(f"info[{key!r}] =", info[key])
