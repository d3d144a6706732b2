"""Finds the methods of a user's classes that nothing calls."""

import contextlib
import inspect
from collections.abc import Iterator, Sequence
from types import FunctionType
from typing import Any
from unittest import mock

from agents import Agent
from runners.config import registry
from runners.config.audit import mentions
from runners.system.messages import nearest

_NEVER_IN_A_TRIAL = (
    "policy", "load_policy", "abandon_episode", "metrics", "log", "warn", "_deterministic_step",
    "_deterministic_values",
)  # fmt: skip


class _Noted:
    """Stands in for a method, and notes when it is looked up. The call itself is untouched."""

    def __init__(self, function: FunctionType) -> None:
        self.function = function
        self.seen = False

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        self.seen |= instance is not None
        return self.function.__get__(instance, owner)


class Hooks:
    """The methods of those among an agent's `classes` that are the user's own."""

    def __init__(self, classes: Sequence[type]) -> None:
        agents = [cls for cls in classes if issubclass(cls, Agent)]
        ours = [cls for cls in agents if registry.is_gimlet_class(cls)]
        self._known = {name for cls in ours for name in dir(cls) if not name.startswith("__")}
        self._hooks = [n for n in self._known if any(_is_method(cls, n) for cls in ours)]
        self._methods = {
            (cls, name): _Noted(member)
            for cls in agents
            for name, member in vars(cls).items()
            if cls not in ours and inspect.isfunction(member) and not name.startswith("__")
        }
        # A misspelt hook often calls super() with its own name.
        named = mentions(*(cls for cls in agents if cls not in ours)).items()
        self._mentioned = set().union(*(names - {function.__name__} for function, names in named))

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for (cls, name), noted in self._methods.items():
                stack.enter_context(mock.patch.object(cls, name, noted))
            yield

    def problem(self) -> str | None:
        unseen = (key for key, noted in self._methods.items() if not noted.seen)
        return " ".join(filter(None, (self._problem(*key) for key in unseen))) or None

    def _problem(self, cls: type, name: str) -> str | None:
        method = f"{cls.__name__}.{name}"
        if name in _NEVER_IN_A_TRIAL or name in self._mentioned - self._known:
            return None
        if name in self._known:
            return (
                f"{method} is never called. Likely cause: another override, of it or of the hook"
                " that calls it, does not call super()."
            )
        hook = nearest(name, sorted(self._hooks), cutoff=0.5 if name.startswith("_") else 0.85)
        if hook is None and not name.startswith("_"):
            return None  # for the user's own scripts, perhaps
        advice = f"Did you mean {hook}?" if hook else "docs/hooks.md lists the hooks."
        return f"{method} is never called. Likely cause: no hook has that name. {advice}"


def _is_method(cls: type, name: str) -> bool:
    return inspect.isfunction(inspect.getattr_static(cls, name, None))
