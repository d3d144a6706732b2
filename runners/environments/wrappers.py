"""What an environment's wrappers learn as it plays, such as `NormalizeObservation`'s statistics.

That is the numbers and arrays in their attributes, and in the lists, dicts and plain objects there.
"""

from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np

State = dict[str, Any]
"""Values by their paths, such as '0.NormalizeObservation.obs_rms.mean'."""
_SWITCH = "update_running_mean"
_DEEPEST = 4


def _wrappers(env: gymnasium.Env) -> Iterator[tuple[str, gymnasium.Wrapper]]:
    """Of Gymnasium's own, only the normalisers keep anything from one episode to the next."""
    depth = 0
    while isinstance(env, gymnasium.Wrapper):
        if hasattr(env, _SWITCH) or not type(env).__module__.startswith("gymnasium."):
            yield f"{depth}.{type(env).__name__}", env
        env, depth = env.env, depth + 1


def _places(holder: Any, path: str, depth: int = 0) -> Iterator[tuple[str, Any, Any]]:
    """The path, the container and the key of each value that is no container itself."""
    items = holder if isinstance(holder, list | dict) else vars(holder)
    for key, value in list(items.items() if isinstance(items, dict) else enumerate(items)):
        if isinstance(value, gymnasium.Env | gymnasium.Space) or callable(value):
            continue
        if not (isinstance(value, list | dict) or hasattr(value, "__dict__")):
            yield f"{path}.{key}", items, key
        elif depth < _DEEPEST and not type(value).__module__.startswith("logging"):
            yield from _places(value, f"{path}.{key}", depth + 1)


def _all_places(env: gymnasium.Env) -> Iterator[tuple[str, Any, Any]]:
    return (place for name, wrapper in _wrappers(env) for place in _places(wrapper, name))


def read(env: gymnasium.Env) -> State:
    """A copy. NumPy's scalars become arrays of no dimension."""
    state: State = {}
    for path, items, key in _all_places(env):
        if isinstance(value := items[key], np.ndarray | np.generic) and value.dtype.kind in "biuf":
            state[path] = np.array(value)
        elif isinstance(value, int | float):
            state[path] = value
    return state


def moved(state: State, start: State) -> State:
    """What differs from `start`. The rest are settings, which stay the config's to decide."""
    return {
        path: value
        for path, value in state.items()
        if path not in start or not np.array_equal(value, start[path])
    }


def write(env: gymnasium.Env, state: State) -> None:
    for path, items, key in _all_places(env):
        if path in state:
            value = state[path]
            items[key] = np.array(value)[()] if isinstance(value, np.ndarray) else value


def freeze(env: gymnasium.Env) -> None:
    for _, wrapper in _wrappers(env):
        if hasattr(wrapper, _SWITCH):
            setattr(wrapper, _SWITCH, False)


def of_observations(env: gymnasium.Env) -> list[str]:
    """The names of the wrappers that learn how to normalise observations."""
    kind = gymnasium.ObservationWrapper
    found = (w for _, w in _wrappers(env) if hasattr(w, _SWITCH) and isinstance(w, kind))
    return [type(wrapper).__name__ for wrapper in found]
