"""Once a run is built: which bindings did nothing, and what is in effect."""

import collections
import contextlib
import functools
import inspect
import itertools
from collections.abc import Sequence
from types import CodeType, FunctionType
from typing import Any

from runners.config import registry, values
from runners.config.bindings import Config
from runners.config.resolve import short_key, shorten
from runners.config.syntax import Binding, Reference, references, render, scoped
from runners.system.messages import nearest

_Call = tuple[str, str]
"""A scope and a selector."""


def _supplier(winners: dict[str, Binding], call: _Call, parameter: str) -> Binding | None:
    """The binding that gin uses for a call: the one with the most specific scope."""
    parts = call[0].split("/") if call[0] else []
    scopes = ("/".join(parts[:length]) for length in range(len(parts), -1, -1))
    keys = (scoped(scope, f"{call[1]}.{parameter}") for scope in scopes)
    return next((winners[key] for key in keys if key in winners), None)


def names_in(code: CodeType) -> set[str]:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*map(names_in, inner))


def mentions(*targets: Any) -> dict[FunctionType, set[str]]:
    """The globals and attributes named by each of these functions, or by these classes' methods.

    Nothing else can tell, before training, that a hook will use a binding later on.
    """
    members = (m for t in targets for m in (vars(t).values() if inspect.isclass(t) else [t]))
    plain = (member.fget if isinstance(member, property) else member for member in members)
    functions = (inspect.unwrap(each) for each in plain if inspect.isfunction(each))
    return {f: names_in(f.__code__) for f in functions if inspect.isfunction(f)}


def _mentioned_by(target: Any) -> set[str]:
    """The names in a function, or in what a class adds to the bases that every run has."""
    from agents import ContinuousAgent, DQNAgent, PPOAgent, PQNAgent

    bases = {
        base for cls in (DQNAgent, ContinuousAgent, PPOAgent, PQNAgent) for base in cls.__mro__
    }
    parts = (part for part in getattr(target, "__mro__", [target]) if part not in bases)
    ours = (part for part in parts if not str(part.__module__).startswith("keras."))
    return set().union(*mentions(*ours).values())


class Audit:
    """Compares the bindings with the calls that gin saw while the run was built."""

    def __init__(self, config: Config, agent_class: type) -> None:
        self._config = config
        self._winners = config.winners()
        self._calls = {call: list(given) for call, given in registry.operative().items()}
        self._referred_to: dict[str, set[Reference]] = {}
        for binding in config.history:
            self._referred_to.setdefault(binding.name, set()).update(references(binding.value))
        self._used: list[Binding] = []
        self._idle: list[tuple[Binding, type]] = []
        self._set_aside_idle(agent_class)
        self._add_later_calls(agent_class)
        self.in_effect: dict[str, Binding] = {}
        for call, parameters in self._calls.items():
            defaults = registry.defaults(registry.get(call[1]))
            for parameter in parameters:
                supplier = _supplier(self._winners, call, parameter)
                if supplier is not None:
                    self._used.append(supplier)
                elif parameter in defaults:
                    supplier = Binding(call[1], parameter, defaults[parameter], "")
                if supplier is not None:
                    self.in_effect[supplier.key] = supplier

    def settings(self) -> dict[str, str]:
        """Every value in effect as gin text, by the key that a user would write."""
        found = {}
        for binding in self.in_effect.values():
            value = binding.value
            if not binding.where:  # a default, written as the same binding would be
                with contextlib.suppress(values.Mismatch, KeyError):
                    parameters = registry.parameters(registry.get(binding.name))[0]
                    value = values.conform(value, parameters[binding.parameter])
            found[short_key(binding)] = render(shorten(value))
        return dict(sorted(found.items(), key=lambda item: item[0].rpartition(".")[::2]))

    def refuse_unused(self) -> list[str]:
        """Raises for a binding that nothing uses. Returns notes on the orphaned ones."""
        history = self._config.history
        used = {(binding.where, binding.scope, binding.parameter) for binding in self._used}
        live = {
            (binding.where, binding.scope, binding.parameter) for binding in self._winners.values()
        }
        last = {binding.key: index for index, binding in enumerate(history)}
        dropped: dict[str, list[str]] = {}
        for index, binding in enumerate(history):
            place = (binding.where, binding.scope, binding.parameter)
            if place in used or place not in live or last[binding.key] > index or not binding.where:
                continue
            override = self._orphaning_override(index, last)
            if override is None:
                raise binding.error(
                    f"nothing in this run uses {short_key(binding)}. {self._advice(binding)}"
                )
            if binding.parameter != "game_name" and not self._config.shipped_over(
                override, binding
            ):
                cause = f"{short_key(override)} is overridden ({override.where})"
                dropped.setdefault(cause, []).append(short_key(binding))
        return [f"Dropped {', '.join(keys)}, because {cause}." for cause, keys in dropped.items()]

    def refuse_idle(self) -> list[str]:
        """The same, for a setting of the base agent that this agent's own hooks never read."""
        history, notes = self._config.history, []
        chosen = [i for i, b in enumerate(history) if b.name.endswith(".create_agent")]
        for binding, cls in self._idle:
            if binding.value == registry.defaults(registry.get(binding.name))[binding.parameter]:
                continue
            cause = f"{cls.__name__} has no use for it"
            if all(b.where != binding.where for b in history[: max(chosen, default=0)]):
                raise binding.error(
                    f"nothing in this run uses {short_key(binding)}, since {cause}. Remove it."
                )
            if not self._config.shipped_over(history[chosen[-1]], binding):
                notes.append(f"{short_key(binding)} has no effect, because {cause}.")
        return notes

    def _set_aside_idle(self, agent_class: type) -> None:
        """Takes the agent's `idle_settings` out of the calls, unless a variant names them."""
        wanted = _mentioned_by(agent_class)
        for cls, call in itertools.product(agent_class.__mro__, self._calls):
            if registry.get(call[1]).wrapped not in cls.__mro__:
                continue
            for parameter in vars(cls).get("idle_settings", ()):
                if parameter in self._calls[call] and parameter not in wanted:
                    self._calls[call].remove(parameter)
                    if supplier := _supplier(self._winners, call, parameter):
                        self._used.append(supplier)
                        self._idle.append((supplier, cls))

    def _add_later_calls(self, agent_class: type) -> None:
        """Counts as called what a used binding refers to, or a user's code names."""
        pending, names = list(self._calls), _mentioned_by(agent_class)
        while pending:
            call = pending.pop()
            if registry.is_users(registry.get(call[1])):
                names |= _mentioned_by(registry.get(call[1]).wrapped)
            suppliers = (_supplier(self._winners, call, p) for p in self._calls[call])
            later = [
                (reference.scope or call[0], reference.name)
                for supplier in suppliers
                for reference in references(supplier.value if supplier else None)
            ]
            later += [("", c.selector) for c in registry.everything() if c.name in names]
            for scope, selector in later:
                configurable = registry.get(selector)
                seen = any(selector == name for _, name in self._calls)
                is_agent = hasattr(configurable.wrapped, "replacing_hooks")
                if not seen and not is_agent and not selector.startswith("tf."):
                    bound = [b.parameter for b in self._winners.values() if b.name == selector]
                    self._calls[scope, selector] = [*registry.defaults(configurable), *bound]
                    pending.append((scope, selector))

    def _reach(self, value: Any) -> tuple[set[str], set[str]]:
        """The selectors and scopes that `value` could have brought into a run."""
        selectors: set[str] = set()
        scopes = {""}
        pending = references(value)
        while pending:
            reference = pending.pop()
            scopes.add(reference.scope)
            if reference.name in selectors:
                continue
            selectors.add(reference.name)
            configurable = registry.get(reference.name)
            pending += references(list(registry.defaults(configurable).values()))
            pending += self._referred_to.get(reference.name, ())
            bases = getattr(configurable.wrapped, "__mro__", ())
            related = [*bases, *(inspect.get_annotations(base).get("replay") for base in bases)]
            pending += [Reference(c.selector) for c in map(registry.of, related) if c is not None]
        return selectors, scopes

    @functools.cached_property
    def _swaps(self) -> dict[tuple[str, str], list[tuple[int, int]]]:
        """By scope and selector, the breadth and the position of the bindings that took it away."""
        bound: dict[str, Any] = {}
        latest: dict[str, tuple[int, Any]] = {}  # by the text of a replaced value
        for position, later in enumerate(self._config.history):
            if later.key not in bound:
                bound[later.key] = registry.defaults(registry.get(later.name)).get(later.parameter)
            replaced, bound[later.key] = bound[later.key], later.value
            if references(replaced) and replaced != later.value:
                latest[f"{later.key} {render(references(replaced))}"] = position, replaced
        swaps = collections.defaultdict(list)
        for position, replaced in latest.values():
            selectors, scopes = self._reach(replaced)
            for call in itertools.product(scopes, selectors):
                swaps[call].append((len(selectors), position))
        return swaps

    def _orphaning_override(self, index: int, last: dict[str, int]) -> Binding | None:
        """The later binding that most directly took away what the one at `index` was for."""
        history = self._config.history
        binding = history[index]
        for scope in dict.fromkeys(scope for scope, _ in self._calls if scope):
            if last.get(f"{scope}/{binding.key}", -1) > index:
                return history[last[f"{scope}/{binding.key}"]]
        call = (binding.scope, binding.name)
        suspects = [swap for swap in self._swaps.get(call, ()) if swap[1] > index]
        return history[min(suspects)[1]] if suspects and call not in self._calls else None

    def _advice(self, binding: Binding) -> str:
        configurable = registry.get(binding.name)
        name = registry.short_name(binding.name)
        scopes = [scope for scope, selector in self._calls if selector == binding.name]
        if scopes and binding.scope not in scopes:
            scope = nearest(binding.scope, scopes) or scopes[0]
            cause = f"There is no scope {binding.scope!r} for it. " if binding.scope else ""
            return f"{cause}Did you mean {scoped(scope, name)}.{binding.parameter}?"
        if scopes:
            return f"The code that calls {name} passes {binding.parameter} itself. Remove one."
        same = [short_key(b) for b in self.in_effect.values() if b.parameter == binding.parameter]
        if same:
            return f"Did you mean {' or '.join(same[:3])}?"
        if hasattr(configurable.wrapped, "replacing_hooks"):
            return f"To use it, bind create_agent.variants = [@{name}]. Otherwise remove it."
        return f"Bind a parameter to @{name}, or remove it."


def config_text(settings: dict[str, str], modules: Sequence[str]) -> str:
    """The text of `config.gin`."""
    lines = ["# Every value in effect. Give this file to --gin_files to repeat the run."]
    lines += [f"import {module}" for module in dict.fromkeys(modules)]
    previous = None
    for key, value in settings.items():
        name = key.rpartition(".")[0]
        lines += [""] * (name != previous) + [f"{key} = {value}"]
        previous = name
    return "\n".join(lines) + "\n"
