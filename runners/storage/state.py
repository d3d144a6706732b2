"""Finds the state of an object by walking its attributes, and puts it back in place.

The result is a tree of JSON values, arrays and segments. Nothing is pickled, and restoring
imports nothing. An object can take over with `get_state` and `set_state`, and a class can name
attributes to leave alone in `transient`.
"""

import collections
import enum
import functools
import inspect
import logging
import os
import random
import sys
import types
import typing
from collections.abc import Collection
from typing import Any

import gymnasium
import keras
import numpy as np
import tensorflow as tf

from agents.errors import ConfigError, StateMismatch
from agents.graph.frozen import is_frozen, thawed
from replay import Segment

_SCALARS = (type(None), bool, int, float, str)
_SEQUENCES = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}
_VARIABLES = (tf.Variable, keras.Variable)
_VARIABLE_HOLDERS = (keras.Layer, keras.optimizers.Optimizer, keras.metrics.Metric)
_CONSTANTS = (
    type, types.ModuleType, functools.partial, np.ufunc, np.dtype, range, slice, os.PathLike,
    logging.Logger, gymnasium.Space, tf.TypeSpec, tf.DType, tf.TensorShape, keras.losses.Loss,
    keras.initializers.Initializer, keras.regularizers.Regularizer,
    tf.types.experimental.Callable, tf.summary.SummaryWriter,
)  # fmt: skip
_DEFAULTS = (int, float, list, set, dict, collections.Counter)
_MISSING = object()
_OLD_RNG = np.random.RandomState(0)
_BUILT_IN_C = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE


def _is_constant(value: Any) -> bool:
    return (
        isinstance(value, _CONSTANTS)
        or inspect.isroutine(value)
        or hasattr(type(value), "stateless")
    )


def _is_pure_python(value: Any) -> bool:
    """Whether its attributes are all there is to it. A file or a lock has state in C."""
    classes = set(type(value).__mro__) - {object, types.SimpleNamespace, typing.Generic}
    return not any(cls.__flags__ & _BUILT_IN_C for cls in classes)


def _attributes(value: Any) -> dict[str, Any]:
    classes = type(value).__mro__
    slots = [n for cls in classes for n, m in vars(cls).items() if inspect.ismemberdescriptor(m)]
    found = {name: getattr(value, name) for name in slots if hasattr(value, name)}
    found |= getattr(value, "__dict__", {})
    transient = {name for cls in classes for name in vars(cls).get("transient", ())}
    return {n: item for n, item in found.items() if n not in transient and not n.startswith("__")}


def _class_name(value: Any) -> str:
    return f"{type(value).__module__}:{type(value).__qualname__}"


def _loaded_class(name: str, path: str) -> Any:
    module, _, qualified = name.partition(":")
    found = sys.modules.get(module)
    for part in qualified.split("."):
        found = getattr(found, part, None)
    if not inspect.isclass(found):
        raise StateMismatch(f"{path} was a {qualified}, a class that is not at hand")
    return found


def _dict(node: dict[str, Any], path: str) -> dict[Any, Any]:
    """An empty one of the kind that was saved."""
    if "default" in node:
        return collections.defaultdict(_loaded_class(node["default"], path))
    return _loaded_class(node["class"], path)() if "class" in node else {}


def _portable(array: np.ndarray) -> dict[str, Any]:
    """NumPy's file format has no name for bfloat16, which float32 holds exactly."""
    if array.dtype.name == "bfloat16":
        return {"value": array.astype(np.float32), "dtype": "bfloat16"}
    return {"value": array}


def _need(value: Any, node: dict[str, Any]) -> tuple[Any, ...] | None:
    """What the constructors must have made, for this node to go back into."""
    kind = node["kind"]
    if kind == "variable":
        return "a variable of shape", tuple(value.shape)
    if kind in ("keras", "module"):
        return type(value).__name__, "with", len(node["state"]["items"]), "variables"
    if "state" in node and kind not in _FRESH_PROXIES and type(value) is not np.random.RandomState:
        return (type(value).__name__,)
    return (type(value).__name__,) if "<locals>" in node.get("class", "") else None


class Capture:
    """Walks a value into its state tree. Instances of the classes in `without` are left out."""

    def __init__(self, without: tuple[type, ...] = ()) -> None:
        self._without = without
        self.small: dict[str, Any] = {}  # by path, the values that could be derived from settings
        self.needs: dict[str, tuple[Any, ...]] = {}  # by path, what a resume must find there
        self._seen: dict[int, tuple[str, Any]] = {}

    def walk(self, value: Any, path: str) -> Any:
        if type(value) in _SCALARS:
            self.small[path] = value
            return value
        if _is_constant(value) or isinstance(value, self._without):
            return {"kind": "constant"}
        if isinstance(value, Segment):
            return {
                "kind": "segment",
                "value": Segment(f"{path.rpartition('[')[0]}/{value.key}", value.arrays),
            }
        if not isinstance(value, tuple | bytes | np.generic | enum.Enum | frozenset):
            if id(value) in self._seen:
                return {"kind": "alias", "of": self._seen[id(value)][0]}
            self._seen[id(value)] = path, value  # holding the value keeps its id unique
        node = self._leaf(value) or self._container(value, path)
        if node is None:
            attribute = path.rpartition(".")[2].partition("[")[0]
            raise ConfigError(
                f"A checkpoint cannot save {path}, a {type(value).__name__}. Keep state in"
                " variables, arrays, numbers, lists or dicts. If it is not state, name the"
                f" attribute in its class: transient = ({attribute!r},)"
            )
        if need := _need(value, node):
            self.needs[path] = need
        data = node.get("value")
        if isinstance(data, np.ndarray) and data.size <= (
            1 if node["kind"] == "variable" else 4096
        ):
            self.small[path] = data.tobytes()
        return node

    def _leaf(self, value: Any) -> dict[str, Any] | None:
        if isinstance(value, _VARIABLES):
            return {"kind": "variable", **_portable(np.asarray(value.numpy()))}
        if isinstance(value, tf.Tensor):
            if not hasattr(value, "numpy"):  # left behind by tracing
                return {"kind": "constant"}
            return (
                None
                if value.dtype == tf.string
                else {"kind": "tensor", **_portable(np.asarray(value))}
            )
        if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            kind = "array" if isinstance(value, np.ndarray) else "number"
            view = {"view": True} if kind == "array" and value.base is not None else {}
            return {"kind": kind, **view, **_portable(np.asarray(value))}
        if isinstance(value, bytes):
            return {"kind": "bytes", "value": np.frombuffer(value, np.uint8)}
        if isinstance(value, enum.Enum):
            return {"kind": "enum", "class": _class_name(value), "name": value.name}
        return None

    def _container(self, value: Any, path: str) -> dict[str, Any] | None:
        for kind, (cls, get, _) in _PROXIES.items():
            if isinstance(value, cls):
                return {"kind": kind, "state": self.walk(get(value), path + "()")}
        if hasattr(value, "get_state") and hasattr(value, "set_state"):
            state = self.walk(value.get_state(), path + "()")
            return {"kind": "custom", "class": _class_name(value), "state": state}
        if isinstance(value, dict):
            keys = [Capture().walk(key, f"a key of {path}") for key in value]
            items = [self.walk(item, f"{path}[{key!r}]") for key, item in value.items()]
            node = {"kind": "dict", "keys": keys, "items": items}
            if type(value) in (collections.Counter, collections.OrderedDict):
                node["class"] = _class_name(value)
            elif getattr(value, "default_factory", None) in _DEFAULTS:
                node["default"] = _class_name(value.default_factory())  # type: ignore[attr-defined]
            return node
        if isinstance(value, list | tuple | set | frozenset | collections.deque):
            items = [self.walk(item, f"{path}[{i}]") for i, item in enumerate(value)]
            if hasattr(value, "_fields"):
                return {"kind": "namedtuple", "class": _class_name(value), "items": items}
            if isinstance(value, collections.deque):
                return {"kind": "deque", "maxlen": value.maxlen, "items": items}
            kind = next(name for name, cls in _SEQUENCES.items() if isinstance(value, cls))
            return {"kind": kind, "items": items}
        if _is_pure_python(value):
            attributes = {
                name: self.walk(item, f"{path}.{name}")
                for name, item in _attributes(value).items()
                if not _is_constant(item)
            }
            return {"kind": "object", "class": _class_name(value), "attributes": attributes}
        return None


# kind: (class, read its state, write its state). Variables in a state are restored in place.
_PROXIES: dict[str, tuple[Any, Any, Any]] = {
    "generator": (
        np.random.Generator,
        lambda rng: rng.bit_generator.state,
        lambda rng, state: setattr(rng.bit_generator, "state", state),
    ),
    "random": (random.Random, lambda rng: rng.getstate(), lambda rng, state: rng.setstate(state)),
    "tf_generator": (tf.random.Generator, lambda rng: rng.state, None),
    "seed_generator": (keras.random.SeedGenerator, lambda seeds: seeds.state, None),
    "keras": (_VARIABLE_HOLDERS, lambda holder: list(holder.variables), None),
    "module": (tf.Module, lambda module: list(module.variables), None),
}
_MUTABLE: dict[str, Any] = {"list": list, "deque": collections.deque}
_FRESH_PROXIES = {"generator": np.random.default_rng, "random": random.Random}


class Restore:
    """Walks a state tree back into a value, but for the paths in `keep`."""

    def __init__(self, keep: Collection[str]) -> None:
        self._keep = keep
        self.homeless: list[str] = []
        self.unsaved: list[str] = []
        self._done: dict[str, Any] = {}
        self._taken: dict[int, Any] = {}

    def walk(self, current: Any, node: Any, path: str) -> Any:
        """Returns `current` restored in place where that is possible, or else a new value."""
        if path in self._keep and current is not _MISSING:
            self._done[path] = current
            return current
        if not isinstance(node, dict):
            return node
        kind = node["kind"]
        if kind == "alias":
            return self._done[node["of"]]
        if kind == "constant":
            return None if current is _MISSING else current
        if (plain := thawed(current)) is not None:  # it cannot change, but its variables can
            self.walk(plain, node, path)
            self._done[path] = current
            return current
        if isinstance(current, np.ndarray | list | dict):
            # The constructor gave several names to one object, which have parted ways since.
            current = _MISSING if id(current) in self._taken else current
            self._taken[id(current)] = current
        self._done[path] = current
        if "value" in node:
            restored = self._leaf(current, node, path)
        elif "state" in node:
            restored = self._stateful(current, node, path)
        elif "items" in node:
            restored = self._collection(current, node, path)
        elif kind == "enum":
            restored = _loaded_class(node["class"], path)[node["name"]]
        else:
            restored = self._object(current, node, path)
        self._done[path] = restored
        return restored

    def _leaf(self, current: Any, node: dict[str, Any], path: str) -> Any:
        kind, value = node["kind"], node["value"]
        if "dtype" in node:
            value = value.astype(tf.as_dtype(node["dtype"]).as_numpy_dtype)
        if kind == "variable" and isinstance(current, _VARIABLES):
            if tuple(current.shape) != value.shape:
                raise StateMismatch(f"{path} had shape {value.shape}, and has {current.shape} now")
            current.assign(value)
            return current
        if kind == "array" and isinstance(current, np.ndarray) and current.flags.writeable:
            # In place, so that views of it stay views; but never into what get_state lent us.
            same = (current.shape, current.dtype) == (value.shape, value.dtype)
            if same and (current.base is None or "view" in node) and "()" not in path:
                current[...] = value
                return current
        makers = {
            "variable": tf.Variable, "tensor": tf.constant, "bytes": np.ndarray.tobytes,
            "number": lambda array: array[()],
        }  # fmt: skip
        return makers[kind](value) if kind in makers else value

    def _stateful(self, current: Any, node: dict[str, Any], path: str) -> Any:
        kind = node["kind"]
        if kind == "custom":
            if node["class"] == _class_name(_OLD_RNG) and not hasattr(current, "set_state"):
                current = np.random.RandomState()
            if not hasattr(current, "set_state"):
                raise StateMismatch(f"{path} must exist once the constructors have run")
            current.set_state(self.walk(current.get_state(), node["state"], path + "()"))
            return current
        cls, get, put = _PROXIES[kind]
        if not isinstance(current, cls):
            if kind not in _FRESH_PROXIES:
                raise StateMismatch(f"{path} must exist once the constructors have run")
            current = _FRESH_PROXIES[kind]()
        before = get(current)
        state = self.walk(
            list(before) if isinstance(before, list) else before, node["state"], path + "()"
        )
        if put is not None:
            put(current, state)
        elif isinstance(before, list) and len(state) != len(before):
            raise StateMismatch(f"{path} had {len(state)} variables, and has {len(before)} now")
        return current

    def _collection(self, current: Any, node: dict[str, Any], path: str) -> Any:
        kind = node["kind"]
        if kind == "dict":
            target = self._done[path] = current if isinstance(current, dict) else _dict(node, path)
            keys = [Restore(()).walk(_MISSING, key, f"a key of {path}") for key in node["keys"]]
            if make := getattr(target, "default_factory", None):
                target.update({key: make() for key in keys if key not in target})
            pairs = [
                (key, self.walk(target.get(key, _MISSING), item, f"{path}[{key!r}]"))
                for key, item in zip(keys, node["items"], strict=True)
            ]
            target.clear()
            for key, item in pairs:
                target[key] = item
            return target
        old = list(current) if isinstance(current, list | tuple | collections.deque) else []
        old += [_MISSING] * (len(node["items"]) - len(old))
        items = [self.walk(old[i], item, f"{path}[{i}]") for i, item in enumerate(node["items"])]
        if kind == "namedtuple":
            cls = (
                type(current) if hasattr(current, "_fields") else _loaded_class(node["class"], path)
            )
            return tuple.__new__(cls, items)
        # After a change of settings, a deque takes the limit that the constructor gave it.
        same_limit = self._keep or getattr(current, "maxlen", None) == node.get("maxlen")
        if same_limit and isinstance(current, _MUTABLE.get(kind, ())):
            current.clear()
            current.extend(items)
            return current
        return (
            collections.deque(items, node["maxlen"]) if kind == "deque" else _SEQUENCES[kind](items)
        )

    def _object(self, current: Any, node: dict[str, Any], path: str) -> Any:
        before = (
            _attributes(current) if _is_pure_python(current) and current is not _MISSING else None
        )
        if before is None:
            cls = _loaded_class(node["class"], path)
            current, before = cls.__new__(cls), {}
            self._done[path] = current
        else:
            state = {name for name, item in before.items() if not _is_constant(item)}
            self.homeless += sorted(
                f"{path}.{n}" for n in node["attributes"].keys() - before.keys()
            )
            self.unsaved += sorted(f"{path}.{n}" for n in state - node["attributes"].keys())
        for name, item in node["attributes"].items():
            restored = self.walk(before.get(name, _MISSING), item, f"{path}.{name}")
            if not is_frozen(current, name):
                object.__setattr__(current, name, restored)
        return current


def capture(value: Any, name: str) -> Any:
    """The state tree of `value`. Arrays in it may be shared with `value`: save it at once."""
    return Capture().walk(value, name)


def restore(value: Any, tree: Any, name: str, keep: Collection[str] = ()) -> Any:
    """Puts a state tree back into `value`, but for the paths in `keep`. Returns the result."""
    return Restore(keep).walk(value, tree, name)
