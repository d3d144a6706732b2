"""Writes what a script or a notebook defines as a module, with all that it needs from there."""

import ast
import builtins
import contextlib
import functools
import inspect
import itertools
import sys
from collections import ChainMap
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Any

import gymnasium
import numpy as np

from runners.config.user_modules import is_library
from runners.fitting import source
from runners.system.paths import PACKAGES

MODULE = "gimlet_definitions"
MAX_VALUES = 100_000
"""In an array that a definition reads."""


class _Unwritable(Exception):
    pass


def _importable(value: Any) -> tuple[str, str] | None:
    """The module and the name that give `value` in any process."""
    module, name = getattr(value, "__module__", None), getattr(value, "__name__", None)
    if not isinstance(module, str) or not isinstance(name, str) or module in ("__main__", MODULE):
        return None
    paths = itertools.accumulate(module.split("."), "{}.{}".format)  # the shortest is public
    found = (path for path in paths if getattr(sys.modules.get(path), name, None) is value)
    return next(((path, name) for path in found), None)


class Definitions:
    """The module so far.

    Attributes:
      missing: what it needs and cannot hold, in words.
      users_modules: those of the user's own modules that it imports.
    """

    def __init__(self) -> None:
        self.missing: list[str] = []
        self.users_modules: set[str] = set()
        self._imports: set[str] = set()
        self._blocks: list[str] = []
        self._values: dict[str, Any] = {}
        self._later: list[tuple[str, Any]] = []

    def define(self, name: str, value: Any, then: str = "") -> None:
        """Gives the module `name`, and after that the statement `then`."""
        self._bind(name, value)
        while self._later:
            self._bind(*self._later.pop(0))
        if then:
            self._import("gin")
            self._blocks.append(then)

    def add_games(self, chosen: str) -> None:
        """Registers those of the user's Gymnasium ids that are `chosen`, or that the code names."""
        for game, spec in list(gymnasium.registry.items()):
            entry = spec.entry_point
            if isinstance(entry, str) and entry.startswith("__main__:"):
                entry = getattr(sys.modules["__main__"], entry.partition(":")[2], None)
            if callable(entry) and (game == chosen or repr(game) in self.text()):
                call = functools.partial(
                    gymnasium.register, game, entry, max_episode_steps=spec.max_episode_steps,
                    kwargs=spec.kwargs,
                )  # fmt: skip
                self.define(name := f"_register_{len(self._values)}", call, f"{name}()")

    def text(self) -> str:
        parts = ['"""What runners.fit was given, so that other processes can open this run."""']
        parts += ["\n".join(sorted(self._imports))]
        if self.missing:
            problem = (
                f"This run needs {'; '.join(self.missing)}, which runners.fit could not save."
                " Put that in the place of the `raise` in "
            )
            parts += [f"import agents\n\nraise agents.ConfigError({problem!r} + __file__)"]
        return "\n\n".join([*parts, *self._blocks]) + "\n"

    def _bind(self, name: str, value: Any) -> None:
        if name in self._values:
            if self._values[name] is not value and repr(self._values[name]) != repr(value):
                self.missing.append(f"{name}, which means two things")
            return
        self._values[name] = value
        try:
            if inspect.ismodule(value):
                self._import(value.__name__, name)
            elif (found := _importable(value)) is not None:
                self._note_module(found[0])
                self._imports.add(f"from {found[0]} import {found[1]}{_as(found[1], name)}")
            elif source.functions_of(value) if inspect.isroutine(value) else inspect.isclass(value):
                self._copy(name, value)
            else:
                self._blocks.append(f"{name} = {self._expression(value)}")
        except _Unwritable as error:
            self.missing.append(f"{name} ({error})")

    def _copy(self, name: str, value: Any) -> None:
        if (tree := source.tree_of(value)) is None:
            raise _Unwritable("its source is not at hand")
        functions = source.functions_of(value)
        if not isinstance(tree, ast.ClassDef):  # defaults are as they were when it was defined
            self._restate(tree.args.defaults, functions[0].__defaults__ or ())
        scope = _scope(value, functions)
        if isinstance(tree, ast.ClassDef):
            bases = zip(tree.bases, value.__bases__, strict=False)
            scope = ChainMap({n.id: base for n, base in bases if isinstance(n, ast.Name)}, scope)  # type: ignore[arg-type]
        own = name if isinstance(tree, ast.Lambda) else tree.name
        text = f"{name} = " * isinstance(tree, ast.Lambda) + ast.unparse(tree)
        if own != name:
            self._bind(own, value)
            self._blocks.append(f"{name} = {own}")
            return
        for needed, at_once in source.names_in(text):
            if needed in scope and inspect.isclass(scope[needed]) and not at_once:
                self._later.append((needed, scope[needed]))  # it may descend from this one
            elif needed in scope and not needed.startswith("__"):
                self._bind(needed, scope[needed])
            elif needed not in (*self._values, *vars(builtins)) and not needed.startswith("__"):
                self.missing.append(f"{needed}, which {name} reads")
        self._blocks.append(f"\n{text}\n")

    def _restate(self, nodes: list[ast.expr], values: tuple[Any, ...]) -> None:
        nodes[:] = [ast.parse(self._expression(value), mode="eval").body for value in values]

    def _expression(self, value: Any) -> str:
        text, kind = self._expression, type(value)
        if value is None or kind in (bool, int, str, bytes, range):
            return repr(value)
        if kind is float:
            return repr(value) if np.isfinite(value) else f"float('{value}')"
        if kind in (list, tuple, set, frozenset):
            items = [text(item) for item in value]
            items = items if kind in (list, tuple) else sorted(items)
            return f"{kind.__name__ * (kind is not list)}([{', '.join(items)}])"
        if kind is dict:
            return f"{{{', '.join(f'{text(k)}: {text(v)}' for k, v in value.items())}}}"
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
            if value.size > MAX_VALUES:
                raise _Unwritable(f"an array of over {MAX_VALUES:,} values")
            self._import("numpy")
            array = f"numpy.array({text(value.tolist())}, {value.dtype.name!r})"
            return array + "[()]" * isinstance(value, np.generic)
        if isinstance(value, PurePath):
            self._import("pathlib")
            return f"pathlib.Path({str(value)!r})"
        if kind is functools.partial:
            self._import("functools")
            arguments = [*map(text, (value.func, *value.args)), f"**{text(value.keywords)}"]
            return f"functools.partial({', '.join(arguments)})"
        if inspect.isroutine(value) and not inspect.ismethod(value) or inspect.isclass(value):
            name = value.__name__ if value.__name__.isidentifier() else f"_{len(self._values)}"
            self._bind(name, value)
            return name
        raise _Unwritable(f"a {kind.__name__}")

    def _import(self, module: str, name: str | None = None) -> None:
        self._note_module(module)
        self._imports.add(f"import {module}{_as(module, name or module)}")

    def _note_module(self, module: str) -> None:
        file = getattr(sys.modules.get(module), "__file__", None)
        if file and module.partition(".")[0] not in PACKAGES and not is_library(Path(file)):
            self.users_modules.add(module)


def _as(original: str, name: str) -> str:
    return f" as {name}" * (name != original)


def _scope(value: Any, functions: list[Any]) -> Mapping[str, Any]:
    """What the names in a definition mean: its closures, and then its module."""
    closed = {}
    for function in functions:
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            with contextlib.suppress(ValueError):  # not yet assigned
                closed[name] = cell.cell_contents
    module = functions[0].__globals__ if functions else vars(sys.modules[value.__module__])
    return ChainMap(closed, module)
