"""Saves what a script or a notebook defines, as a module that holds a cloudpickle of it.

A stored module calls `restore` and the helpers that its pickle names, so those names are a format.
"""

import base64
import functools
import hashlib
import inspect
import io
import linecache
import pickle
import random
import sys
from collections.abc import Callable, Iterable, Sequence
from types import CodeType, ModuleType
from typing import Any, NamedTuple, TypeVar

import cloudpickle
import gin
import gymnasium
import keras
import numpy as np
import tensorflow as tf

from agents.errors import ConfigError
from runners.config import registry
from runners.config.user_modules import DEFINITIONS, FINGERPRINT, imported_by

_PYTHON = "{}.{}".format(*sys.version_info)
_CACHED = type(functools.cache(len))
_INCIDENTAL = ("__firstlineno__", "__slotnames__", "__static_attributes__")


class Entry(NamedTuple):
    """A function or a class, and how gin is to know it. `in_place` wraps its own constructor."""

    target: Any
    name: str
    in_place: bool = False
    allowlist: Sequence[str] | None = None
    denylist: Sequence[str] | None = None

    @classmethod
    def of(cls, c: registry.Configurable) -> "Entry":
        return cls(c.wrapped, c.name, c.wrapper is c.wrapped, c.allowlist, c.denylist)


class _Pickler(cloudpickle.Pickler):
    """Notes what it has copied, and which modules that needs."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.modules: set[str] = set()
        self.classes: list[type] = []
        self.entries: list[Entry] = []

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
        if isinstance(value, CodeType):
            self.modules.update(imported_by(value))
            return self._reduce_code(value)
        if isinstance(value, functools.cached_property):  # it holds a lock
            return type(value), (value.func,), {"attrname": value.attrname}
        if not callable(value):
            return NotImplemented
        name = str(getattr(value, "__name__", ""))
        for module in (random, np.random):  # `from random import choice` needs the run's generator
            if getattr(module, name, None) is value:
                return getattr, (module, name)
        if isinstance(value, tf.types.experimental.PolymorphicFunction):  # without its traces
            options = {"input_signature": value.input_signature, "jit_compile": value._jit_compile}
            return functools.partial(tf.function, **options), (value.python_function,)
        if isinstance(value, _CACHED) and value.__module__ == "__main__":
            reduced: Any = _cached, (value.__wrapped__, value.cache_parameters())
        else:
            reduced = super().reducer_override(value)
        if reduced is NotImplemented:
            self.modules.add(str(getattr(value, "__module__", None)))
            return reduced
        if (configurable := registry.of(value)) and configurable.wrapped is not value:
            return _Configured, (), {"target": configurable.wrapped}
        if configurable and registry.is_users(configurable):
            self.entries.append(Entry.of(configurable))
        if inspect.isclass(value) and len(reduced) > 2:
            return self._reduce_class(value, *reduced)
        return reduced

    def _reduce_code(self, code: CodeType) -> Any:
        """With its source, for tracebacks and AutoGraph."""
        try:
            lines, start = inspect.getsourcelines(code)
        except OSError:
            lines, start = [], 1
        return _code, (self.dispatch_table[CodeType](code)[1], "\n" * (start - 1) + "".join(lines))

    def _reduce_class(self, cls: Any, make: Any, arguments: Any, state: Any, *rest: Any) -> Any:
        self.classes.append(cls)
        members = {name: each for name, each in state[0].items() if name not in _INCIDENTAL}
        # gin has wrapped the constructor, or the inherited one, and will do so again.
        if getattr(constructor := members.get("__init__"), "__globals__", 0) is vars(gin.config):
            members["__init__"] = constructor.__wrapped__  # type: ignore[union-attr]
            if inspect.unwrap(members["__init__"]) is inspect.unwrap(super(cls, cls).__init__):
                del members["__init__"]
        # Without its tracking id, loading makes a new class, and leaves the caller's alone.
        return make, (*arguments[:-2], None, arguments[-1]), (members, state[1]), *rest


class _Fingerprinter(_Pickler):
    """Leaves out what differs between two processes, or when a definition moves to another line."""

    def persistent_id(self, value: Any) -> Any:
        if type(value) is str:
            return value.encode(errors="replace")  # equal ones may be one object, or two
        return sorted(map(repr, value)) if type(value) in (set, frozenset) else None

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, gymnasium.Space):  # trying it out gives it an unseeded generator
            return type(value), (), vars(value) | {"_np_random": None}
        if isinstance(value, TypeVar):  # cloudpickle gives it a random id
            return str, (value.__name__,)
        if isinstance(value, keras.Layer):  # its own pickle holds the time
            return type(value), (str(value.get_config()), *value.get_weights())
        reduced = super().reducer_override(value)
        if inspect.isfunction(value) and reduced is not NotImplemented and len(reduced) > 3:
            reduced[1][1].pop("__file__", None)
            reduced[2][1].pop("_cloudpickle_submodules")  # those that happen to be imported
        return reduced

    def _reduce_code(self, code: CodeType) -> Any:
        names = [*code.co_names, *code.co_varnames, *code.co_freevars]
        return list, ([code.co_code, code.co_exceptiontable, [*code.co_consts], names],)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module == "__main__":  # it would work in this process, and in no other
            raise ConfigError(f"fit cannot save {name}. Move it to a module, and import it.")
        return super().find_class(module, name)


class _Configured:
    """Stands for a function with `@gin.configurable`, which is registered once all has loaded."""

    target: Any

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return registry.of(self.target).wrapper(*args, **kwargs)  # type: ignore[union-attr]


def _code(arguments: tuple[Any, ...], source: str) -> CodeType:
    name = f"<{DEFINITIONS} {hashlib.sha256(source.encode()).hexdigest()[:12]}>"
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    return CodeType(*arguments).replace(co_filename=name)


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


class Definitions:
    """Functions, classes and Gymnasium registrations, as they are now.

    Attributes:
      modules: the names that they import.
      fingerprint: a hash of their code, and of every value that it reads.
    """

    def __init__(self, entries: list[Entry], games: list[Any]) -> None:
        self.pickled, self.modules = _dump(_Pickler, entries, games)
        self.fingerprint = hashlib.sha256(_dump(_Fingerprinter, entries, games)[0]).hexdigest()

    def source(self, own_modules: Iterable[str]) -> bytes:
        data = base64.encodebytes(self.pickled).decode()
        lines = [
            f"{FINGERPRINT}{self.fingerprint}",
            '"""What runners.fit was given, as a cloudpickle, for other processes to open."""',
            *(f"import {name}" for name in sorted(own_modules)),
            f"from {__name__} import restore",
            f'restore(globals(), {_PYTHON!r}, """\n{data}""")\n',
        ]
        return "\n".join(lines).encode()


def _dump(kind: type[_Pickler], entries: list[Entry], games: list[Any]) -> tuple[bytes, set[str]]:
    pickler = kind(file := io.BytesIO())
    for item in (*entries, *games):
        try:
            pickler.dump(item)
        except (TypeError, ValueError, pickle.PicklingError) as error:
            raise ConfigError(
                f"fit cannot save {item.name}, since it reads something that cannot be copied"
                f" ({error}). Make that inside the function or the constructor, or in a module."
            ) from None
    given = [entry.target for entry in entries]
    found = [entry for entry in pickler.entries if all(entry.target is not t for t in given)]
    pickler.dump(([*entries, *found], games, pickler.classes))
    return file.getvalue(), pickler.modules


def restore(namespace: dict[str, Any], python: str, data: str) -> None:
    """Fills the stored module with copies of the definitions, and registers them."""
    if python != _PYTHON:
        raise ConfigError(
            f"{namespace['__file__']} holds a notebook's code as Python {python} compiled it. Open"
            f" this run with Python {python}."
        )
    unpickler = _Unpickler(file := io.BytesIO(pickled := base64.b64decode(data)))
    while file.tell() < len(pickled):  # the last one gathers the others
        last = unpickler.load()
    entries, games, classes = last
    for cls in classes:  # a checkpoint names an object's class by its module
        cls.__module__, cls.__qualname__ = DEFINITIONS, cls.__name__
        namespace[cls.__name__] = cls
    for entry in sorted(entries, key=lambda each: len(getattr(each.target, "__mro__", ()))):
        options = entry.name, DEFINITIONS, entry.allowlist, entry.denylist
        if entry.in_place:
            gin.configurable(*options)(entry.target)
        else:
            gin.external_configurable(entry.target, *options)
    gymnasium.registry.update({game.id: game for game in games})
