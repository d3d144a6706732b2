"""Turns the Python values that `fit` is given into gin bindings, and the module that backs them."""

import contextlib
import inspect
import os
import re
import sys
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

import gin
import keras
import numpy as np

from agents.errors import ConfigError
from agents.protocol import Agent
from runners.config import copies, registry
from runners.config.bindings import Config
from runners.config.syntax import (
    Import,
    Reference,
    Statement,
    leaves,
    map_leaves,
    parse,
    references,
    render,
)
from runners.fitting.definitions import MODULE, Definitions

_KEY = re.compile(r"[\w./]+")
_GIN_TEXT = re.compile(r"[@%][\w./]+(\(\))?")


class Arguments:
    """`values` has the key and the Python value of each binding, by its place in the call."""

    def __init__(self, values: Mapping[str, tuple[Any, Any]]) -> None:
        self._values = {where: (key, _plain(value)) for where, (key, value) in values.items()}
        self._references: dict[int, Reference] = {}
        self._adopted: dict[str, Any] = {}

    @contextlib.contextmanager
    def registered(self) -> Iterator[None]:
        """Within this, gin knows the functions and classes. It leaves them as they were."""
        copies.unload()
        registry.load()
        self._adopted = {}
        with registry.restored(), contextlib.ExitStack() as undo:
            undo.callback(registry.favoured.clear)
            undo.callback(sys.modules.pop, MODULE, None)
            sys.modules[MODULE] = ModuleType(MODULE)
            for key, value in self._values.values():
                for leaf in filter(callable, leaves(value)):
                    self._references[id(leaf)] = Reference(self._register(key, leaf, undo))
            yield

    def _register(self, key: str, value: Any, undo: contextlib.ExitStack) -> str:
        # A notebook may have defined another class of this name since, or a base of this one.
        known = [c for c in map(registry.of, getattr(value, "__mro__", [value])) if c is not None]
        registry.remember(known)
        if (configurable := registry.of(value)) is None:
            name = getattr(value, "__name__", "")
            if not name.isidentifier():  # a lambda or a partial
                name = "make_env" if key.endswith("environment_fn") else key.rpartition(".")[2]
            while name in self._adopted:
                name += "_"
            self._adopted[name] = value
            with gin.config.interactive_mode():
                if _is_agent(value):
                    undo.callback(setattr, value, "__init__", vars(value)["__init__"])
                    gin.configurable(name, module=MODULE)(value)
                else:
                    gin.external_configurable(value, name, module=MODULE)
            configurable = registry.get(f"{MODULE}.{name}")
        if registry.is_users(configurable):
            registry.favoured.add(configurable.module)
        return str(configurable.selector)

    def statements(self) -> list[Statement]:
        found: list[Statement] = []
        for where, (key, value) in self._values.items():
            if not isinstance(key, str) or not _KEY.fullmatch(key):
                raise ConfigError(f"{where}: a key must be a gin name, such as 'DQNAgent.gamma'.")
            text = render(map_leaves(value, lambda leaf, where=where: self._gin(leaf, where)))  # type: ignore[misc]
            found += parse(f"{key} = {text}", lambda _, where=where: where)  # type: ignore[misc]
        return found

    def _gin(self, leaf: Any, where: str) -> Any:
        if isinstance(leaf, str) and _GIN_TEXT.fullmatch(leaf):
            return parse(f"a.b = {leaf}", lambda _: where)[0].value  # type: ignore[union-attr]
        if callable(leaf) and not isinstance(leaf, keras.Layer):
            return self._references[id(leaf)]
        if leaf is None or isinstance(leaf, bool | int | float | str | bytes):
            return leaf
        raise ConfigError(
            f"{where}: gin cannot hold a {type(leaf).__name__}. Give a number, text, a list of"
            " them, or a function or class that makes it."
        )

    def define(self, config: Config) -> Definitions:
        """Has `config` import a module with all the user's code that it refers to."""
        definitions = Definitions()
        selectors = [b.name for b in config.history]
        selectors += [r.name for b in config.history for r in references(b.value)]
        imported = {statement.module for statement in config.imports}
        for c in filter(registry.is_users, map(registry.get, dict.fromkeys(selectors))):
            if c.module == MODULE:
                how = f"gin.external_configurable({c.name}, {c.name!r}, module={MODULE!r})"
                if _is_agent(c.wrapped):
                    how = f"gin.configurable({c.name!r}, module={MODULE!r})({c.name})"
                definitions.define(c.name, self._adopted.get(c.name, c.wrapped), how)
            elif c.wrapped.__module__ not in imported:
                definitions.define(c.wrapped.__name__, c.wrapped)
        definitions.add_games(config.game)
        if definitions.text() != Definitions().text():
            config.definitions = {f"{MODULE}.py": definitions.text().encode()}
            modules = (*sorted(definitions.users_modules), MODULE)
            config.imports += [Import(module, "runners.fit") for module in modules]
        return definitions


def _is_agent(value: Any) -> bool:
    return inspect.isclass(value) and issubclass(value, Agent)


def _plain(value: Any) -> Any:
    def plain(leaf: Any) -> Any:
        if isinstance(leaf, np.ndarray | np.generic):
            return leaf.tolist()
        return os.fspath(leaf) if isinstance(leaf, os.PathLike) else leaf

    return map_leaves(value, plain)
