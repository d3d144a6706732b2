"""What a traced hook has read is in its graph for good. Here it becomes unable to change."""

import collections
import contextlib
import dataclasses
import enum
import functools
import random
import traceback
import types
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from agents.errors import FrozenError
from agents.graph.origins import is_users, package_of, places_named_by, users_classes

_RECORD = "__frozen__"  # a checkpoint leaves such names out
_PLAIN = (type(None), bool, int, float, complex, str, bytes, np.generic)
_COLLECTIONS = (list, tuple, set, frozenset, collections.deque)
_CONTAINERS = (Mapping, types.SimpleNamespace, *_COLLECTIONS)
_OF_KERAS = (
    keras.Layer,
    keras.Variable,
    keras.Optimizer,
    keras.Regularizer,
    keras.optimizers.schedules.LearningRateSchedule,
)
_MUTATORS = (
    "__setitem__ __delitem__ __setattr__ __iadd__ __isub__ __imul__ __itruediv__ __ipow__ __ior__"
    " add append clear discard extend fill insert pop popitem remove reverse setdefault sort update"
)
_ADVICE = (
    "Keep a changing number in a keras.Variable or a tf.Variable, and assign to that. Give a"
    " network new weights with set_weights."
)
_set_class = vars(object)["__class__"].__set__


class Reading(NamedTuple):
    """Something that a hook has read, such as 'self.knob.bonus', and the function being traced."""

    path: str
    reader: str

    def refusal(self) -> FrozenError:
        """Names the innermost line that is not a library's or a guard's."""
        guards = (__file__, str(Path(__file__).parents[1] / "optimizers.py"))
        frames = (f for f in reversed(traceback.extract_stack()) if f.filename not in guards)
        libraries = tuple(f"{Path(each.__file__).parent}/" for each in (keras, tf))
        frame = next(f for f in frames if not f.filename.startswith(libraries))
        return self.error(f"{Path(frame.filename).name}:{frame.lineno}: {frame.name} changes")

    def error(self, event: str) -> FrozenError:
        return FrozenError(
            f"{event} {self.path}, but {self.reader} is traced, and would keep what it read at the"
            f" start. {_ADVICE}"
        )


def guarded_setattr(base: Callable[..., None]) -> Callable[[Any, str, Any], None]:
    """A `__setattr__` that refuses to change what a traced hook has read."""

    def __setattr__(owner: Any, name: str, value: Any) -> None:
        if name not in owner.__dict__.get(_RECORD, ()) or not is_frozen(owner, name):
            base(owner, name, value)
        elif _snapshot(value) != _snapshot(getattr(owner, name)):
            raise vars(owner)[_RECORD][name][0].refusal()

    return __setattr__


def is_frozen(owner: Any, name: str) -> bool:
    """A copy of the object has the same record, and is free."""
    return getattr(owner, "__dict__", {}).get(_RECORD, {}).get(name, (0, 0))[1] == id(owner)


def thawed(value: Any) -> Any:
    """If `value` is a frozen container, a plain one with the same items. Otherwise None."""
    if getattr(type(value), "frozen_id", None) != id(value):
        return None
    kind = type(value).__bases__[0]
    if kind is types.SimpleNamespace:
        return kind(**vars(value))
    return np.array(value) if kind is np.ndarray else kind(value)


def _frozen_copy(value: Any, reading: Reading) -> Any:
    """A copy of a dict, list, set, array or namespace that refuses changes. Else the value."""
    kind = type(value)
    if kind not in (dict, list, set, np.ndarray, types.SimpleNamespace):
        return value

    def refusing(method: Any) -> Callable[..., Any]:
        def mutate(self: Any, *args: Any, **kwargs: Any) -> Any:
            if id(self) == cls.frozen_id:
                raise reading.refusal()
            return method(self, *args, **kwargs)

        return mutate

    mutators = {n: refusing(getattr(kind, n)) for n in _MUTATORS.split() if hasattr(kind, n)}
    cls: Any = type(kind.__name__, (kind,), mutators)
    if kind is np.ndarray:
        cls.__array_wrap__ = lambda _, result, __=None, scalar=False: (
            result[()] if scalar else result
        )
        copy = value.copy().view(cls)
        copy.flags.writeable = False  # for its slices
    elif kind is list or kind is set:
        copy = cls(_frozen_copy(item, reading) for item in value)
    else:
        items = {key: _frozen_copy(item, reading) for key, item in _items(value)}
        copy = cls(items) if kind is dict else cls(**items)
    cls.frozen_id = id(copy)
    return copy


def _items(value: Any) -> list[tuple[Any, Any]]:
    """What a container holds, by key. Anything else holds nothing."""
    if isinstance(value, types.SimpleNamespace):
        value = vars(value)
    if isinstance(value, Mapping):
        return list(value.items())
    return list(enumerate(value)) if isinstance(value, _COLLECTIONS) else []


def _snapshot(value: Any, objects: int = 0) -> Any:
    """Equal for values that a graph could not tell apart. Looks into that many user's objects."""
    if isinstance(value, _PLAIN):
        return value if value == value else "NaN"
    if isinstance(value, tf.Tensor) and hasattr(value, "numpy"):
        with tf.init_scope():
            value = value.numpy()
    if isinstance(value, np.ndarray | np.generic):
        return value.tobytes()
    if isinstance(value, np.random.Generator):
        return repr(value.bit_generator.state)
    if isinstance(value, _CONTAINERS):
        return [(key, _snapshot(item, objects)) for key, item in _items(value)]
    is_agent = hasattr(type(value), "replacing_hooks")  # its own reads are noted one by one
    if objects and _can_watch(value) and not is_agent and not isinstance(value, _OF_KERAS):
        return _snapshot(vars(value), objects - 1)
    return id(getattr(value, "__func__", value))


def _is_of_the_graph(value: Any) -> bool:
    """Whether it only hands a tensor from one traced hook to another."""
    return tf.is_symbolic_tensor(value) or any(_is_of_the_graph(v) for _, v in _items(value))


def _can_watch(value: Any) -> bool:
    cls = type(value)
    if not hasattr(value, "__dict__") or isinstance(
        value, type | enum.Enum | types.SimpleNamespace
    ):
        return False
    if dataclasses.is_dataclass(cls) and cls.__dataclass_params__.frozen:  # type: ignore[attr-defined]
        return False
    if package_of(cls) in ("agents", "replay") or cls.__module__.startswith("gymnasium.wrappers"):
        return not cls.__module__.startswith("agents.graph")
    return is_users(cls) or isinstance(value, _OF_KERAS)


def _subclass(cls: type, **members: Any) -> type:
    """One that passes for `cls`."""
    names = {"__module__": cls.__module__, "__qualname__": cls.__qualname__, "__slots__": ()}
    passing = {"__class__": property(lambda _: cls), "__init__": cls.__init__}  # type: ignore[misc]
    return type(cls)(cls.__name__, (cls,), names | passing | members)


@functools.cache
def _guarded(cls: type) -> type:
    return _subclass(cls, __setattr__=guarded_setattr(cls.__setattr__))


def _random_states() -> tuple[Any, ...]:
    return np.random.get_state(legacy=False)["state"]["pos"], random.getstate()  # type: ignore[call-overload]


class Freezer:
    """Notes what an agent's hooks read while they are traced, and then freezes that.

    An attribute of the agent, or of an object that it holds, refuses a new value. A container is
    swapped for a copy that refuses changes. Python offers no such hold on a global, a closure or
    a class, so `verify` compares those before each call.
    """

    def __init__(self, agent: Any) -> None:
        self.names_read: set[str] = set()
        """Of the agent's own attributes."""
        self._agent = agent
        self._reader = ""
        self._live: Mapping[str, Callable[[], Any]] = {}
        self._watched: dict[int, tuple[Any, type]] = {}
        self._unfrozen: dict[tuple[int, str], tuple[Any, Reading, Any]] = {}
        self._outside: dict[tuple[int, str], tuple[Callable[[], Any], Reading]] = {}
        self._compared: list[tuple[Callable[[], Any], int, Any, Reading]] = []
        self._shared: set[int] = set()

    @contextlib.contextmanager
    def noting(
        self, function: Any, reader: str, live: Mapping[str, Callable[[], Any]]
    ) -> Iterator[None]:
        """Within this, reads are noted, and `live` stands in for those attributes of the agent."""
        self._reader, self._live = reader, live
        methods = (member for cls in users_classes(self._agent) for member in vars(cls).values())
        self._shared = {id(place.get()) for place in places_named_by(methods)}
        before = _random_states()
        overridden = (vars(cls).get(reader) for cls in type(self._agent).__mro__)
        self._note_outside([function, *overridden])
        self._watch(self._agent, "self")
        try:
            yield
        finally:
            for owner, cls in self._watched.values():
                _set_class(owner, cls)
            self._watched.clear()
        self._refuse_changes_made_once(before)

    def freeze(self) -> None:
        """Freezes what was read since the last call."""
        for (_, name), (owner, reading, _) in self._unfrozen.items():
            value = getattr(owner, name)
            if _is_of_the_graph(value) or is_frozen(owner, name):
                continue
            if owner is not self._agent and _RECORD not in vars(owner):
                _set_class(owner, _guarded(type(owner)))  # type: ignore[arg-type]
            vars(owner)[_RECORD] = {**vars(owner).get(_RECORD, {}), name: (reading, id(owner))}
            if name not in vars(owner):
                self._compare(functools.partial(getattr, owner, name), 0, reading)
                continue
            if users_classes(owner) and not isinstance(owner, _OF_KERAS):
                vars(owner)[name] = _frozen_copy(value, reading)
            # A user may have another name for the original, or a container of another type.
            if users_classes(owner) and isinstance(value, (np.ndarray, *_CONTAINERS)):
                self._compare(functools.partial(lambda each: each, value), 0, reading)
        for get, reading in self._outside.values():
            self._compare(get, 2, reading)
        self._unfrozen.clear()
        self._outside.clear()

    def verify(self) -> None:
        for get, objects, snapshot, reading in self._compared:
            if _snapshot(get(), objects) != snapshot:
                raise reading.error("Something has just changed")

    def accept_restored(self) -> None:
        """A checkpoint has been put back, and holds the same values in new objects."""
        self._compared = [(get, n, _snapshot(get(), n), r) for get, n, _, r in self._compared]

    def _compare(self, get: Callable[[], Any], objects: int, reading: Reading) -> None:
        self._compared.append((get, objects, _snapshot(get(), objects), reading))

    def _watch(self, owner: Any, path: str) -> None:
        if id(owner) in self._watched:
            return
        cls: Any = type(owner)
        at_first, seen = dict(vars(owner)), {"notes"} if owner is self._agent else set()
        live = self._live if owner is self._agent else {}

        def __getattribute__(instance: Any, name: str) -> Any:
            if name in live:
                return live[name]()
            value = cls.__getattribute__(instance, name)
            if name not in seen and not name.startswith("__"):
                seen.add(name)
                self._note(owner, name, value, at_first.get(name), f"{path}.{name}")
            return value

        of_keras = isinstance(owner, _OF_KERAS)
        parts = [*owner._flatten_layers(), *owner.weights] if isinstance(owner, keras.Layer) else []
        self._watched[id(owner)] = owner, cls
        if not isinstance(owner, keras.Variable):
            _set_class(owner, _subclass(owner.__class__, __getattribute__=__getattribute__))
        if of_keras and "_trainable" in at_first:
            reading = Reading(f"{path}.trainable", self._reader)
            self._unfrozen.setdefault((id(owner), "_trainable"), (owner, reading, None))
        for part in parts:
            self._watch(part, f"{path}[{part.name!r}]")

    def _note(self, owner: Any, name: str, value: Any, at_first: Any, path: str) -> None:
        if owner is self._agent:
            self.names_read.add(name)
        reading = Reading(path, self._reader)
        members = [vars(cls)[name] for cls in type(owner).__mro__ if name in vars(cls)]
        self._note_outside([value, *members])
        is_data = name in vars(owner) or (members and not hasattr(members[0], "__get__"))
        if not is_data or (isinstance(owner, _OF_KERAS) and name.startswith("_")):
            return
        self._unfrozen.setdefault((id(owner), name), (owner, reading, _snapshot(at_first)))
        self._enter(value, reading)

    def _note_outside(self, functions: list[Any]) -> None:
        for place in places_named_by(functions):
            outside = place.get, Reading(place.label, self._reader)
            self._outside.setdefault((id(place.holder), place.name), outside)

    def _enter(self, value: Any, reading: Reading) -> None:
        if id(value) in self._shared:  # the user may change it for their next run
            self._outside.setdefault((id(value), ""), (lambda: value, reading))
        elif _can_watch(value):
            self._watch(value, reading.path)
        for key, item in _items(value):
            self._enter(item, reading._replace(path=f"{reading.path}[{key!r}]"))

    def _refuse_changes_made_once(self, random_states: tuple[Any, ...]) -> None:
        changed = [
            reading.path
            for (_, name), (owner, reading, before) in self._unfrozen.items()
            if before is not None
            and not isinstance(owner, _OF_KERAS[1:])
            and not (isinstance(owner, keras.Layer) and isinstance(getattr(owner, name), bool))
            and not _is_of_the_graph(getattr(owner, name))
            and _snapshot(getattr(owner, name)) != before
        ]
        numpy_moved, python_moved = map(lambda a, b: a != b, random_states, _random_states())
        if numpy_moved:
            changed.append("The generator of np.random")
        # Keras draws from `random` too, to seed a layer that it builds.
        if python_moved and any(package_of(get()) == "random" for get, _ in self._outside.values()):
            changed.append("The generator of random")
        if changed:
            raise FrozenError(
                f"{changed[0]} changes while {self._reader} is traced, which happens once and not"
                " at each call. Keep changing state in a keras.Variable or a tf.Variable, draw"
                " from tf.random, and record values with self.log."
            )
