"""`fit` imports a module from its file, which would pass over what the caller has set in it."""

import dataclasses
import importlib
import inspect
import os
from argparse import Namespace
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from agents.errors import ConfigError
from runners.config.isolation import IsolatedCode
from runners.config.user_modules import module_name


def refuse_altered_modules(code: IsolatedCode) -> None:
    """Call it while `code` is entered."""
    for file, path in list(code.paths.items()):
        if (callers := code.outside.modules.get(name := module_name(file))) is None:
            continue
        written = _values_in(importlib.import_module(name))
        for key, value in _values_in(callers).items():
            # A new name in a class may override an inherited one. One in a module is harmless.
            if value != written.get(key, "unset" if "." in key else value):
                raise ConfigError(
                    f"{name}.{key} is {value:.60} in this process, and"
                    f" {written.get(key, 'unset'):.60} in {path}, which is what fit trains. Make it"
                    " a gin parameter, or an argument of a function that you pass. If you have"
                    " edited the file, restart Python."
                )


def _values_in(module: ModuleType) -> dict[str, str]:
    """Those of a module, of its own classes and of its settings objects, as text."""
    members = dict(vars(module))
    for name, value in vars(module).items():
        kind = value if inspect.isclass(value) else type(value)
        is_settings = kind in (Namespace, SimpleNamespace) or dataclasses.is_dataclass(kind)
        if kind.__module__ == module.__name__ or is_settings:
            members |= {f"{name}.{k}": each for k, each in getattr(value, "__dict__", {}).items()}
    shown = {name: value for name, value in members.items() if not name.endswith("__")}
    return {name: str(_described(value)) for name, value in shown.items()}


def _described(value: Any) -> Any:
    if value is None or isinstance(value, int | float | str | bytes | os.PathLike):
        return value
    if isinstance(value, list | tuple):
        return [_described(each) for each in value]
    if isinstance(value, dict):
        return {str(_described(key)): _described(each) for key, each in value.items()}
    if isinstance(value, np.ndarray | np.generic) and value.dtype != object:
        return value.tolist()
    return getattr(value, "__qualname__", type(value).__qualname__)
