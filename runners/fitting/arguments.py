"""Turns the Python values that `fit` is given into a config that any process could read."""

import inspect
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import gin
import gymnasium
import keras

from agents.errors import ConfigError
from agents.protocol import Agent
from runners.config import dopamine, files, registry
from runners.config.bindings import Config
from runners.config.isolation import IsolatedCode, module_of_game
from runners.config.syntax import (
    Binding,
    Import,
    Macro,
    Reference,
    Statement,
    from_python,
    leaves,
    map_leaves,
    parse,
    references,
    render,
)
from runners.config.user_modules import DEFINITIONS, search_folders
from runners.fitting.definitions import Definitions, Entry

_KEY = re.compile(r"[\w./]+")
_WHERE = "runners.fit"


class Arguments:
    """What is in a module is imported afresh, and anything else is copied as it is now.

    So nothing that an earlier call did can reach this one, and this one changes nothing of the
    caller's.
    """

    def __init__(self, gin_files: Sequence[str], code: IsolatedCode) -> None:
        registry.load()
        self._files, self._code = gin_files, code
        self._known = [each for each in registry.everything() if registry.is_users(each)]
        self._games = dict(gymnasium.registry)
        self._imports: list[Import] = []
        self._entries: dict[str, Entry] = {}

    def config(self, values: Mapping[str, tuple[Any, Any]], game: str | None) -> Config:
        """`values` has the key and the Python value of each binding, by its place in the call."""
        source = files.read(self._files)
        self._folders = search_folders(source.files)
        self._import([])
        for name in [name for name in sys.modules if "." not in name and self._code.is_near(name)]:
            if self._code.locate(name):
                self._code.set_aside(name)
        self._import(dopamine.needed_imports(source.imports))
        given = [each for where, item in values.items() for each in self._statements(where, *item)]
        given += self._constants(files.read(self._files, given).bindings)
        bindings = files.read(self._files, given).bindings
        for binding in bindings:
            for name in (binding.name, *(each.name for each in references(binding.value))):
                self._provide(name)
        self._define(f"{game} {[binding.value for binding in bindings]}")
        with self._code.entered():
            return Config(self._files, [*self._imports, *given], game, code=self._code)

    def _statements(self, where: str, key: Any, value: Any) -> list[Statement]:
        if not isinstance(key, str) or not _KEY.fullmatch(key):
            raise ConfigError(f"{where}: a key must be a gin name, such as 'DQNAgent.gamma'.")
        text = render(
            map_leaves(from_python(value), lambda leaf: self._gin_value(where, key, leaf))
        )
        return parse(f"{key} = {text}", lambda _: where)

    def _constants(self, bindings: Sequence[Binding]) -> list[Statement]:
        """Makes a macro of each `gin.constant` that is the caller's, and not one of a module's."""
        used = {each.name for b in bindings for each in leaves(b.value) if isinstance(each, Macro)}
        written = b" ".join(self._code.sources.values())
        found: list[Statement] = []
        for name in sorted(filter(registry.is_constant, used - {b.key for b in bindings})):
            value = gin.query_parameter(name)
            is_plain = registry.as_gin_value(value) is not registry.NO_DEFAULT
            if is_plain and name.rpartition(".")[2].encode() not in written:
                found += self._statements(f"%{name}", name, value)
        return found

    def _gin_value(self, where: str, key: str, leaf: Any) -> Any:
        if leaf is None or isinstance(leaf, bool | int | float | str | bytes | Reference | Macro):
            return leaf
        if not callable(leaf) or isinstance(leaf, keras.Layer):
            raise ConfigError(
                f"{where}: gin cannot hold a {type(leaf).__name__}. Give a number, text, a list of"
                " them, or a function or class that makes it."
            )
        if configurable := registry.of(leaf):
            return Reference(self._adopt(configurable))
        name = getattr(leaf, "__name__", "")
        if not name.isidentifier():  # a lambda or a partial
            name = "make_env" if key.endswith("environment_fn") else key.rpartition(".")[2]
        is_agent = inspect.isclass(leaf) and issubclass(leaf, Agent)
        return Reference(self._copy(Entry(leaf, name, in_place=is_agent)))

    def _provide(self, name: str) -> None:
        """Takes a name from the caller's process, unless the run has it from elsewhere."""
        with self._code.entered():
            own = [c for c in registry.everything() if registry.is_users(c)]
        brought = [c.selector for c in own if all(c is not each for each in self._known)]
        brought += [f"{DEFINITIONS}.{each}" for each in self._entries]
        if not any(f".{selector}".endswith(f".{name}") for selector in brought):
            for configurable in self._known:
                if f".{configurable.selector}".endswith(f".{name}"):
                    self._adopt(configurable)

    def _adopt(self, configurable: registry.Configurable) -> str:
        """Makes sure that the run has this configurable. Returns its selector there."""
        if not registry.is_users(configurable):
            return str(configurable.selector)
        target = configurable.wrapped
        home = str(getattr(target, "__module__", None))
        member = getattr(sys.modules.get(home), getattr(target, "__name__", ""), None)
        if home != "__main__" and (member is configurable.wrapper or self._code.locate(home)):
            self._import([Import(home, _WHERE)])
            with self._code.entered():
                if registry.is_selector(configurable.selector):
                    self._imports.append(Import(home, _WHERE))
                    return str(configurable.selector)
        return self._copy(Entry.of(configurable))

    def _copy(self, entry: Entry) -> str:
        while self._entries.setdefault(entry.name, entry).target is not entry.target:
            entry = entry._replace(name=f"{entry.name}_")
        return f"{DEFINITIONS}.{entry.name}"

    def _import(self, imports: Sequence[Import]) -> None:
        with self._code.entered():
            self._code.import_all(imports, self._folders)

    def _define(self, bound: str) -> None:
        """Adds a module with the copies, and with the games that the run names anywhere."""
        entries = list(self._entries.values())
        definitions = Definitions(entries, [])
        self._code.add(definitions.modules)
        text = b" ".join([bound.encode(), definitions.pickled, *self._code.sources.values()])
        with self._code.entered():  # a game that the run's imports register needs no copy
            kept = [s for game, s in self._games.items() if gymnasium.registry.get(game) is s]
        games = [
            _callable(spec) for spec in kept if spec.id.encode() in text and self._is_callers(spec)
        ]
        if not entries and not games:
            return
        definitions = Definitions(entries, games)
        modules = definitions.modules | set(map(module_of_game, games))
        source = definitions.source(filter(self._code.locate, modules))
        self._code.define(DEFINITIONS, Path(f"{DEFINITIONS}.py"), source)
        self._imports.append(Import(DEFINITIONS, _WHERE))

    def _is_callers(self, game: Any) -> bool:
        """Whether the caller registered it, where a library would do so in any process."""
        module = module_of_game(game)
        if module.startswith("gymnasium."):
            return game.id not in inspect.getsource(gymnasium.envs)
        return module == "__main__" or self._code.locate(module) is not None


def _callable(game: Any) -> Any:
    """A registration that needs no `__main__`."""
    if isinstance(game.entry_point, str) and game.entry_point.startswith("__main__:"):
        return replace(
            game, entry_point=gymnasium.envs.registration.load_env_creator(game.entry_point)
        )
    return game
