"""A run's modules in a process that lives on, apart from the caller's and from other runs'."""

import builtins
import contextlib
import sys
import warnings
from abc import ABCMeta
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from importlib.machinery import ExtensionFileLoader
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import gymnasium

from runners.config import registry
from runners.config.user_modules import Code, Loader

_PATCHABLE = ("agents", "networks", "replay", "runners", "gymnasium", "minatar", "keras")


def module_of_game(spec: Any) -> str:
    """The module of a Gymnasium registration's entry point."""
    entry = spec.entry_point
    if isinstance(entry, str):
        return entry.partition(":")[0]
    return str(getattr(getattr(entry, "func", entry), "__module__", ""))


@dataclass
class _Imported:
    """Modules, and what they have registered, while they are out of the process."""

    modules: dict[str, ModuleType] = field(default_factory=dict)
    configurables: list[registry.Configurable] = field(default_factory=list)

    def take(self, names: Iterable[str]) -> None:
        for name in names:
            self.modules[name] = sys.modules.pop(name)
            self.configurables += registry.forget(name)

    def put_back(self) -> None:
        sys.modules.update(self.modules)
        registry.remember(self.configurables)
        self.modules, self.configurables = {}, []


class _Loader(Loader):
    """A function of its module may import long after the run was opened, and gets the run's."""

    importer: Any

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self.importer}
        super().exec_module(module)


class IsolatedCode(Code):
    """Imports the run's modules afresh, as a new process would. They exist only within `entered`.

    Attributes:
      outside: while it is entered, the process's own modules of those names.
    """

    def __init__(self, trust_code: bool = False, stored: Path | None = None) -> None:
        super().__init__(trust_code, stored)
        self.outside, self._inside = _Imported(), _Imported()
        self._packages: set[str] = set()
        self._games: dict[str, Any] = {}
        self._path: list[str] = []
        self._leaving: contextlib.ExitStack | None = None

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        if self._leaving is not None:
            yield
            return
        self.enter()
        try:
            yield
        finally:
            self.leave()

    def enter(self) -> None:
        self._leaving = leaving = contextlib.ExitStack()
        leaving.enter_context(registry.favouring(self._owns))
        warnings.filterwarnings("ignore", ".*Overriding environment")
        before = list(sys.path), list(sys.meta_path), dict(gymnasium.registry)
        leaving.callback(self._restore, *before)
        self.outside.take(self._loaded(self._packages))
        self.outside.configurables += registry.forget("__main__")
        self._inside.put_back()
        sys.path += [folder for folder in self._path if folder not in sys.path]
        sys.meta_path[:] = [self, *(each for each in sys.meta_path if not isinstance(each, Code))]
        gymnasium.registry.update(self._games)

    def leave(self) -> None:
        leaving, self._leaving = self._leaving, None
        if leaving is not None:
            leaving.close()

    def set_aside(self, package: str) -> None:
        """Makes a top-level name the run's own. What the process has under it waits outside."""
        if package not in self._packages:
            self._packages.add(package)
            if self._leaving is not None:
                self.outside.take(self._loaded({package}))

    def patched(self) -> str | None:
        """A function that the run has put into a library, where the next run would get it."""
        for name, module in list(sys.modules.items()) if self._packages else ():
            if name.partition(".")[0] in _PATCHABLE:
                classes = [each for each in vars(module).values() if type(each) in (type, ABCMeta)]
                for holder in (module, *classes):
                    for key, value in vars(holder).items():
                        is_function = type(value) is FunctionType
                        if is_function and self._owns(value.__globals__.get("__name__", "")):
                            return f"{holder.__name__}.{key}"
        return None

    def define(self, name: str, path: Path, source: bytes) -> None:
        self.set_aside(name.partition(".")[0])
        super().define(name, path, source)

    def _restore(self, path: list[str], finders: list[Any], games: dict[str, Any]) -> None:
        self._inside.take(self._loaded(self._packages))
        self.outside.put_back()
        self._path = list(sys.path)
        sys.path[:] = path
        # A library that was imported meanwhile stays, and so do its finders and its games.
        sys.meta_path[:] = [each for each in sys.meta_path if each is not self]
        sys.meta_path[:0] = [each for each in finders if isinstance(each, Code)]
        new = {id: spec for id, spec in gymnasium.registry.items() if spec is not games.get(id)}
        self._games |= new
        for game, spec in new.items():
            if self._owns(module_of_game(spec)):
                del gymnasium.registry[game]
        gymnasium.registry.update(games)

    def _owns(self, module: str) -> bool:
        return module.partition(".")[0] in self._packages

    @staticmethod
    def _loaded(packages: set[str]) -> list[str]:
        """Compiled extensions are left out, since a process can load one only once."""
        names = [name for name in list(sys.modules) if name.partition(".")[0] in packages]
        loaders = {name: getattr(sys.modules[name], "__loader__", None) for name in names}
        return [name for name in names if not isinstance(loaders[name], ExtensionFileLoader)]

    def _loader(self, name: str, path: Path, code: CodeType) -> Loader:
        loader = _Loader(name, path, code)
        loader.importer = self.importer
        return loader

    def importer(self, name: str, *rest: Any, **options: Any) -> ModuleType:
        """`__import__`, for the run's own functions."""
        level = rest[3] if len(rest) > 3 else options.get("level", 0)
        with self.entered() if level or self._owns(name) else contextlib.nullcontext():
            return builtins.__import__(name, *rest, **options)
