"""Finds the methods of a user's classes that nothing calls."""

import contextlib
import functools
import inspect
from collections.abc import Iterator, Sequence
from typing import Any

from agents import Agent
from agents.graph.origins import is_users, names_in
from runners.system.messages import nearest

_NEVER_IN_A_TRIAL = (
    "load_policy abandon_episode metrics log warn _deterministic_step _deterministic_values"
)


class Hooks:
    """The methods of those among an agent's `classes` that are the user's own."""

    def __init__(self, classes: Sequence[type]) -> None:
        agents = [cls for cls in classes if issubclass(cls, Agent)]
        ours = [cls for cls in agents if not is_users(cls)]
        self._known = {name for cls in ours for name in dir(cls) if not name.startswith("__")}
        self._hooks = [n for n in self._known if any(_is_method(cls, n) for cls in ours)]
        self._methods = {
            (cls, name): member
            for cls in agents
            for name, member in vars(cls).items()
            if is_users(cls) and inspect.isfunction(member)
        }
        self._uncalled = {key for key in self._methods if not key[1].startswith("__")}
        # A helper may be for later in a run. A misspelt hook often calls super() by its own name.
        self._mentioned = {
            other
            for (_, name), method in self._methods.items()
            for other in names_in(inspect.unwrap(method).__code__) - {name}
        }

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for cls, name in self._uncalled:
                stack.callback(setattr, cls, name, self._methods[cls, name])
                setattr(cls, name, self._noting(cls, name))
            yield

    def problem(self) -> str | None:
        uncalled = (key for key in self._methods if key in self._uncalled)
        return " ".join(filter(None, (self._problem(*key) for key in uncalled))) or None

    def _noting(self, cls: type, name: str) -> Any:
        @functools.wraps(self._methods[cls, name])
        def method(*args: Any, **kwargs: Any) -> Any:
            self._uncalled.discard((cls, name))
            return self._methods[cls, name](*args, **kwargs)

        return method

    def _problem(self, cls: type, name: str) -> str | None:
        method = f"{cls.__name__}.{name}"
        if name in _NEVER_IN_A_TRIAL.split() or name in self._mentioned - self._known:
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
