"""The attributes of an agent that a graph has read once, and never reads again."""

import contextlib
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from agents.optimizers import Optimizer

_PLAIN = (type(None), bool, int, float, str, bytes, set, frozenset, np.generic)


def _fingerprint(value: Any) -> Any:
    """Equal for two values that a graph could not tell apart."""
    if isinstance(value, _PLAIN):
        return value.copy() if isinstance(value, set) else value
    if isinstance(value, list | tuple):
        return [_fingerprint(item) for item in value]
    if isinstance(value, dict):
        return {key: _fingerprint(item) for key, item in value.items()}
    if isinstance(value, np.ndarray) or (isinstance(value, tf.Tensor) and hasattr(value, "numpy")):
        with tf.init_scope():
            return zlib.crc32(np.asarray(value).tobytes())
    return id(value), _fingerprint(vars(value)) if isinstance(value, Optimizer) else None


class Baked:
    """Remembers those attributes, to find the changes that had no effect."""

    def __init__(self) -> None:
        self._seen: dict[str, tuple[str, Any, Any]] = {}  # holding a value keeps its id unique

    @contextlib.contextmanager
    def noting(self, agent: Any, reader: str) -> Iterator[None]:
        """Notes each attribute that is read within this, but for the `transient` ones."""
        cls: Any = type(agent)
        names = set()

        def get(instance: Any, name: str) -> Any:
            names.add(name)
            return cls.__getattribute__(instance, name)

        agent.__class__ = type(cls.__name__, (cls,), {"__getattribute__": get})
        try:
            yield
        finally:
            agent.__class__ = cls
        transient = {name for base in cls.__mro__ for name in vars(base).get("transient", ())}
        for name in sorted(names & vars(agent).keys() - transient):
            value = vars(agent)[name]
            self._seen.setdefault(name, (reader, _fingerprint(value), value))

    def changed(self, agent: Any) -> dict[str, str]:
        """For each attribute that has changed since, who read it."""
        return {
            name: reader
            for name, (reader, fingerprint, _) in self._seen.items()
            if _fingerprint(vars(agent).get(name)) != fingerprint
        }
