"""An environment's wrappers: what they learn as it plays, and the rewards from before them."""

import copy
import inspect
import io
import logging
import random
from collections.abc import Iterator
from enum import Enum
from types import ModuleType
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.wrappers import NormalizeReward

from agents.errors import ConfigError
from runners.environments import conduct

State = dict[str, Any]
"""By paths such as '0.NormalizeObservation.obs_rms.mean': numbers, arrays and state trees."""
OF_REWARDS = (gymnasium.RewardWrapper, NormalizeReward)
_SWITCH = "update_running_mean"
_GYMNASIUMS = ("_metadata", "_cached_spec", "_saved_kwargs")
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_NO_STATE = (gymnasium.Env, gymnasium.Space, logging.Logger, ModuleType, type)
_DEEPEST = 4


class Meter(gymnasium.Wrapper):
    """Sums the rewards that pass through it."""

    total = 0.0

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        conduct.check("step", result)
        self.total += conduct.one_number("reward", result[1])
        return result

    @property
    def spec(self) -> Any:  # type: ignore[override]
        return self.env.spec


def chain(env: gymnasium.Env) -> Iterator[gymnasium.Wrapper]:
    """The wrappers, from the outermost."""
    while isinstance(env, gymnasium.Wrapper):
        if not isinstance(env, Meter):
            yield env
        env = env.env


def meter(env: gymnasium.Env) -> Meter | None:
    """Puts a meter inside the innermost reward wrapper, if there is one."""
    found = [wrapper for wrapper in chain(env) if isinstance(wrapper, OF_REWARDS)]
    if not found:
        return None
    found[-1].env = inserted = Meter(found[-1].env)
    return inserted


def freeze(env: gymnasium.Env) -> None:
    for wrapper in chain(env):
        if hasattr(wrapper, _SWITCH):
            setattr(wrapper, _SWITCH, False)


def normalizers(env: gymnasium.Env) -> list[gymnasium.Wrapper]:
    """The wrappers that learn how to scale observations."""
    return [w for w in chain(env) if hasattr(w, _SWITCH) and not isinstance(w, OF_REWARDS)]


class Learning:
    """Reads and writes what has changed in the wrappers of an environment since it was made.

    The rest are settings, which stay the config's to decide.
    """

    def __init__(self, env: gymnasium.Env) -> None:
        # Of Gymnasium's own, only the normalisers keep anything from one episode to the next.
        self._wrappers = {
            f"{depth}.{type(wrapper).__name__}": wrapper
            for depth, wrapper in enumerate(chain(env))
            if hasattr(wrapper, _SWITCH) or not type(wrapper).__module__.startswith("gymnasium.")
        }
        self._helpers = {p for name, w in self._wrappers.items() for p in _helpers(w, name)}
        self._start = {path: saved for path, _, saved in self._read_all()}

    def read(self, generators: bool = False) -> State:
        """A copy. Random generators are for a resume: no two environments may share a stream."""
        state = {}
        for path, value, saved in self._read_all():
            if isinstance(value, _GENERATORS):
                wanted = generators
            else:
                wanted = path not in self._start or not data_equivalence(
                    saved, self._start[path], exact=True
                )
            if wanted:
                state[path] = saved
        return state

    def write(self, state: State) -> None:
        """`state` may come from an environment with other wrappers around these."""
        stored = list(dict.fromkeys(".".join(path.split(".")[:2]) for path in state))
        spare = [name for name in stored if name not in self._wrappers]
        for name, wrapper in self._wrappers.items():
            if name not in stored:
                name = next((n for n in spare if n.endswith(f".{type(wrapper).__name__}")), name)
                spare = [other for other in spare if other != name]
            _write(wrapper, name, state)

    def forget(self) -> None:
        moved = self.read(generators=True)
        self.write({path: saved for path, saved in self._start.items() if path in moved})

    def require_saveable(self) -> None:
        """An iterator's place is state that nothing can read."""
        for name, wrapper in self._wrappers.items():
            for key, value in _contents(wrapper):
                if isinstance(value, Iterator) and not isinstance(value, io.IOBase):
                    raise ConfigError(
                        f"A checkpoint cannot save {name.partition('.')[2]}.{key}, a"
                        f" {type(value).__name__}. Keep an index instead. If it is not state, name"
                        f" it in the wrapper's class: transient = ({key!r},)"
                    )

    def _read_all(self) -> Iterator[tuple[str, Any, Any]]:
        for name, wrapper in self._wrappers.items():
            yield from self._read(wrapper, name)

    def _read(self, holder: Any, path: str, depth: int = 0) -> Iterator[tuple[str, Any, Any]]:
        """The path of each value, the value, and a copy that a checkpoint can hold."""
        from runners.storage.state import capture  # it imports TensorFlow

        for key, value in _contents(holder):
            place = f"{path}.{key}"
            if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
                yield place, value, np.array(value)
            elif place in self._helpers and _is_helper(value):
                yield from self._read(value, place, depth + 1)
            else:
                try:
                    yield place, value, copy.deepcopy(capture(value, place))
                except ConfigError:
                    # A file, a lock or an emulator is no state, but what lies beside it may be.
                    if depth < _DEEPEST:
                        yield from self._read(value, place, depth + 1)


def _is_helper(value: Any) -> bool:
    """Whether it is an object whose attributes are taken one by one, as a wrapper's are."""
    if isinstance(value, (dict, list, tuple, set, Enum, *_GENERATORS)):
        return False
    # A checkpoint has its own way with a Keras model, and with whatever offers its state.
    return hasattr(value, "__dict__") and not {"variables", "get_state"} & set(dir(value))


def _helpers(holder: Any, path: str, depth: int = 0) -> Iterator[str]:
    for key, value in _contents(holder):
        if _is_helper(value) and depth < _DEEPEST:
            yield f"{path}.{key}"
            yield from _helpers(value, f"{path}.{key}", depth + 1)


def _contents(holder: Any) -> Iterator[tuple[Any, Any]]:
    """The items or the attributes that may be state."""
    items = holder if isinstance(holder, list | dict) else getattr(holder, "__dict__", {})
    transient = (*_GYMNASIUMS, *getattr(type(holder), "transient", ()))
    for key, value in list(enumerate(items) if isinstance(items, list) else items.items()):
        if not (key in transient or isinstance(value, _NO_STATE) or inspect.isroutine(value)):
            yield key, value


def _write(holder: Any, path: str, state: State) -> None:
    from runners.storage.state import restore

    inside = {p[len(path) + 1 :]: saved for p, saved in state.items() if p.startswith(f"{path}.")}
    if not inside:
        return
    items = holder if isinstance(holder, list | dict) else getattr(holder, "__dict__", {})
    present = {str(key): (key, value) for key, value in _contents(holder)}
    if items is not holder:  # an attribute may have been made in mid-run
        present = {name: (name, None) for name in inside if name.isidentifier()} | present
    for name, (key, value) in present.items():
        if name not in inside:
            _write(value, f"{path}.{name}", state)
        elif isinstance(inside[name], np.ndarray):
            items[key] = np.array(inside[name])[()]
        else:
            items[key] = restore(value, copy.deepcopy(inside[name]), f"{path}.{name}")
