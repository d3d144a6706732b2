"""What outlasts an episode, in an environment's wrappers and in a user's own game."""

import contextlib
import copy
import inspect
import io
import logging
import random
from collections import deque
from collections.abc import Iterator
from enum import Enum
from types import ModuleType
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from agents.errors import ConfigError, StateMismatch
from runners.environments import wrappers
from runners.environments.wrappers import State

_SHIPPED = ("gymnasium.", "ale_py.", "runners.")
_GYMNASIUMS = ("_metadata", "_cached_spec", "_saved_kwargs", "_np_random", "_np_random_seed")
_NO_STATE = (gymnasium.Env, gymnasium.Space, logging.Logger, ModuleType, type)
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_CONTAINERS = (dict, list, tuple, set, deque)
_DEEPEST = 4
_MOST_ITEMS = 10_000
"""In one attribute of a game. More are its data, which would be slow to copy. An array's hundred
values count as one."""


class Learning:
    """Reads and writes what has changed in the wrappers of an environment since it was made.

    The rest are settings, which stay the config's to decide.
    """

    def __init__(self, env: gymnasium.Env) -> None:
        self._holders = self._holders_in(env)
        self._helpers = {p for name, each in self._holders.items() for p in self._find(each, name)}
        self._start = {path: saved for path, _, saved in self._read_all()}

    def read(self, generators: bool = False) -> State:
        """A copy. Random generators are for a resume: no two environments may share a stream."""
        state = {}
        for path, value, saved in self._read_all():
            if isinstance(value, _GENERATORS):
                if generators:
                    state[path] = saved
            elif path not in self._start or not data_equivalence(saved, self._start[path], True):
                state[path] = saved
        return state

    def write(self, state: State) -> None:
        """`state` may come from an environment with other wrappers around these."""
        stored = list(dict.fromkeys(".".join(path.split(".")[:2]) for path in state))
        spare = [name for name in stored if name not in self._holders]
        for name, holder in self._holders.items():
            if name not in stored:
                name = next((n for n in spare if n.endswith(f".{type(holder).__name__}")), name)
                spare = [other for other in spare if other != name]
            _write(holder, name, state)

    def forget(self) -> None:
        moved = self.read(generators=True)
        self.write({path: saved for path, saved in self._start.items() if path in moved})

    def _holders_in(self, env: gymnasium.Env) -> dict[str, Any]:
        # Of Gymnasium's own, only the normalisers keep anything from one episode to the next.
        return {
            f"{depth}.{type(wrapper).__name__}": wrapper
            for depth, wrapper in enumerate(wrappers.chain(env))
            if hasattr(wrapper, wrappers.SWITCH) or _is_users(type(wrapper))
        }

    def _takes(self, value: Any) -> bool:
        return True

    def _find(self, holder: Any, path: str, depth: int = 0) -> Iterator[str]:
        """The paths of its helper objects."""
        for key, value in _contents(holder):
            if _is_helper(value) and self._takes(value) and depth < _DEEPEST:
                yield f"{path}.{key}"
                yield from self._find(value, f"{path}.{key}", depth + 1)

    def _read_all(self) -> Iterator[tuple[str, Any, Any]]:
        for name, holder in self._holders.items():
            yield from self._read(holder, name)

    def _read(self, holder: Any, path: str, depth: int = 0) -> Iterator[tuple[str, Any, Any]]:
        """The path of each value, the value, and a copy that a checkpoint can hold."""
        from runners.storage.state import capture  # it imports TensorFlow

        for key, value in _contents(holder):
            place = f"{path}.{key}"
            if not self._takes(value):
                continue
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


class GameState(Learning):
    """The same for the plain data in a user's own game, such as the level of a curriculum."""

    def _holders_in(self, env: gymnasium.Env) -> dict[str, Any]:
        game = env.unwrapped
        return {f"game.{type(game).__name__}": game} if _is_users(type(game)) else {}

    def _takes(self, value: Any) -> bool:
        items, waiting = 0, [value]
        while waiting and items <= _MOST_ITEMS:
            each = waiting.pop()
            if isinstance(each, _CONTAINERS):
                items += len(each)
                if items <= _MOST_ITEMS:
                    waiting += each.values() if isinstance(each, dict) else each
            elif isinstance(each, np.ndarray | str | bytes):
                items += (each.size if isinstance(each, np.ndarray) else len(each)) // 100
            elif not (each is None or isinstance(each, (int, float, np.generic, *_GENERATORS))):
                return False
        return items <= _MOST_ITEMS


def refuse_iterators(env: gymnasium.Env) -> None:
    """An iterator's place is state that nothing can read."""
    for wrapper in filter(lambda each: _is_users(type(each)), wrappers.chain(env)):
        for key, value in _contents(wrapper):
            if isinstance(value, Iterator) and not isinstance(value, io.IOBase):
                raise ConfigError(
                    f"A checkpoint cannot save {type(wrapper).__name__}.{key}, a"
                    f" {type(value).__name__}. Keep an index instead. If it is not state, name it"
                    f" in the wrapper's class: transient = ({key!r},)"
                )


class ClassState:
    """The containers that are attributes of a user's classes, and so of no one environment."""

    def __init__(self, env: gymnasium.Env) -> None:
        holders = (*wrappers.chain(env), env.unwrapped)
        self._containers = {
            f"{cls.__name__}.{key}": value
            for cls in filter(_is_users, (c for each in holders for c in type(each).__mro__[:-1]))
            for key, value in _contents(cls)
            if isinstance(value, dict | list | set | deque | np.ndarray) and "__" not in key
        }
        self._copies = {name: copy.copy(value) for name, value in self._containers.items()}

    def changed(self) -> list[str]:
        return [n for n, now in self._containers.items() if _marks(now) != _marks(self._copies[n])]

    def put_back(self) -> None:
        for name in self.changed():
            container, before = self._containers[name], self._copies[name]
            if isinstance(container, np.ndarray):
                container[...] = before
                continue
            container.clear()
            if isinstance(container, dict | set):
                container.update(before)
            else:
                container.extend(before)


def _marks(container: Any) -> Any:
    if isinstance(container, np.ndarray):
        return container.tobytes()
    return sorted(map(id, container.values() if isinstance(container, dict) else container))


def _is_users(cls: type) -> bool:
    return not cls.__module__.startswith(_SHIPPED)


def _is_helper(value: Any) -> bool:
    """Whether it is an object whose attributes are taken one by one, as a wrapper's are."""
    if isinstance(value, (Enum, *_CONTAINERS, *_GENERATORS)):
        return False
    # A checkpoint has its own way with a Keras model, and with whatever offers its state.
    return hasattr(value, "__dict__") and not {"variables", "get_state"} & set(dir(value))


def _items(holder: Any) -> Any:
    return holder if isinstance(holder, list | dict) else getattr(holder, "__dict__", {})


def _contents(holder: Any) -> Iterator[tuple[Any, Any]]:
    """The items or the attributes that may be state."""
    items = _items(holder)
    cls = holder if isinstance(holder, type) else type(holder)
    transient = (*_GYMNASIUMS, *getattr(cls, "transient", ()))
    for key, value in list(enumerate(items) if isinstance(items, list) else items.items()):
        if not (key in transient or isinstance(value, _NO_STATE) or inspect.isroutine(value)):
            yield key, value


def _write(holder: Any, path: str, state: State) -> None:
    inside = {p[len(path) + 1 :]: saved for p, saved in state.items() if p.startswith(f"{path}.")}
    if not inside:
        return
    from runners.storage.state import restore

    items = _items(holder)
    present = {str(key): (key, value) for key, value in _contents(holder)}
    if items is not holder:  # an attribute may have been made in mid-run
        present = {name: (name, None) for name in inside if name.isidentifier()} | present
    for name, (key, value) in present.items():
        if name not in inside:
            _write(value, f"{path}.{name}", state)
        elif isinstance(inside[name], np.ndarray):
            items[key] = np.array(inside[name])[()]
        else:
            # Only the wrapper can make some objects. If one matters, a resume's checksum shows it.
            with contextlib.suppress(StateMismatch):
                items[key] = restore(value, copy.deepcopy(inside[name]), f"{path}.{name}")
