"""Once a run is built: which bindings did nothing, and what is in effect."""

import collections
import contextlib
import functools
import inspect
import itertools
import tokenize
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from runners.config import registry, values
from runners.config.bindings import Config
from runners.config.resolve import short_key, shorten
from runners.config.syntax import Binding, Reference, references, render, scoped
from runners.system.messages import nearest

if TYPE_CHECKING:
    from agents.protocol import Agent

_Call = tuple[str, str]
"""A scope and a selector."""


def _supplier(winners: dict[str, Binding], call: _Call, parameter: str) -> Binding | None:
    """The binding that gin uses for a call: the one with the most specific scope."""
    parts = call[0].split("/") if call[0] else []
    scopes = ("/".join(parts[:length]) for length in range(len(parts), -1, -1))
    keys = (scoped(scope, f"{call[1]}.{parameter}") for scope in scopes)
    return next((winners[key] for key in keys if key in winners), None)


def _names_written_in(target: Any) -> set[str]:
    """The names, and `.attributes`, in a user's function or in the methods of a user's class."""
    functions = [target]
    if inspect.isclass(target):
        own = (cls for cls in target.__mro__ if registry.is_users_code(cls))
        members = (getattr(each, "fget", each) for cls in own for each in vars(cls).values())
        functions = list(filter(inspect.isroutine, members))
    tokens: list[str] = []
    for function in functions:
        with contextlib.suppress(OSError, TypeError, tokenize.TokenError):
            lines = iter(inspect.getsourcelines(function)[0])
            tokens += [token.string for token in tokenize.generate_tokens(lines.__next__)]
    if functions and not tokens:  # it has no source, and so may call any of the user's
        return {each.name for each in registry.everything() if registry.is_users(each)}
    return {*tokens, *(f".{name}" for dot, name in itertools.pairwise(tokens) if dot == ".")}


class Audit:
    """Compares the bindings with the calls that gin saw while the run was built.

    Attributes:
      in_effect: what decides each setting of the run, by the key that a user would write.
      idle: the same for those that the agent never reads, each with the reason.
    """

    def __init__(self, config: Config, agent: "Agent") -> None:
        self._config = config
        self._winners = config.winners()
        self._agent_class = type(agent)
        self._agents_names = _names_written_in(type(agent))
        self._referred_to: dict[str, set[Reference]] = {}
        for binding in config.history:
            self._referred_to.setdefault(binding.name, set()).update(references(binding.value))
        self._calls = self._calls_without(set())
        self.in_effect = self._suppliers()
        self._used = list(self.in_effect.values())
        self.idle: dict[str, tuple[Binding, str]] = {}
        unread: set[str] = set()
        for parameter, reason in agent.unread_settings().items():
            if f".{parameter}" in self._agents_names:  # Python may read it, outside any trace
                continue
            unread.add(parameter)
            self._calls = self._calls_without(unread)
            before, self.in_effect = self.in_effect, self._suppliers()
            self.idle |= {
                key: (b, reason) for key, b in before.items() if key not in self.in_effect
            }

    def settings(self) -> dict[str, str]:
        """Every value in effect as gin text, by the key that a user would write."""
        found = {}
        for key, binding in self.in_effect.items():
            value = binding.value
            if not binding.where:  # a default, written as the same binding would be
                with contextlib.suppress(values.Mismatch, KeyError):
                    parameters = registry.parameters(registry.get(binding.name))[0]
                    value = values.conform(value, parameters[binding.parameter])
            found[key] = render(shorten(value))
        return dict(sorted(found.items(), key=lambda item: item[0].rpartition(".")[::2]))

    def agents_keys(self) -> set[str]:
        return {key for key, binding in self.in_effect.items() if self._is_agents(binding.name)}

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

    def refuse_idle(self, strict: bool) -> list[str]:
        """The same, for a setting that this agent never reads. Only a `strict` run is refused."""
        history, notes = self._config.history, []
        chosen = [i for i, b in enumerate(history) if b.name.endswith(".create_agent")]
        for key, (binding, reason) in self.idle.items():
            if binding.value == registry.defaults(registry.get(binding.name)).get(
                binding.parameter
            ):
                continue
            came_first = any(b.where == binding.where for b in history[: max(chosen, default=0)])
            if strict and not came_first:
                raise binding.error(f"nothing in this run uses {key}, since {reason}. Remove it.")
            if not (came_first and self._config.shipped_over(history[chosen[-1]], binding)):
                notes.append(f"{key} has no effect, because {reason}.")
        return notes

    def _is_agents(self, selector: str) -> bool:
        return registry.get(selector).wrapped in self._agent_class.__mro__

    def _suppliers(self) -> dict[str, Binding]:
        """For each parameter of each call, its binding or else its default."""
        found = {}
        for call, parameters in self._calls.items():
            defaults = registry.defaults(registry.get(call[1]))
            for parameter in parameters:
                supplier = _supplier(self._winners, call, parameter)
                if supplier is None and parameter in defaults:
                    supplier = Binding(call[1], parameter, defaults[parameter], "")
                if supplier is not None:
                    found[short_key(supplier)] = supplier
        return found

    def _calls_without(self, unread: set[str]) -> dict[_Call, list[str]]:
        """The parameters of each call, but for these of the agent's.

        What a setting refers to counts as called, and so does what the user's own code names,
        since a hook may first call it at step 100,000.
        """
        calls = {call: list(given) for call, given in registry.operative().items()}
        for call, parameters in calls.items():
            if self._is_agents(call[1]):
                calls[call] = [parameter for parameter in parameters if parameter not in unread]
        pending, names = list(calls), set(self._agents_names)
        while pending:
            call = pending.pop()
            if registry.is_users(registry.get(call[1])):
                names |= _names_written_in(registry.get(call[1]).wrapped)
            suppliers = (_supplier(self._winners, call, p) for p in calls[call])
            later = [
                (reference.scope or call[0], reference.name)
                for supplier in suppliers
                for reference in references(supplier.value if supplier else None)
            ]
            later += [("", c.selector) for c in registry.everything() if c.name in names]
            for scope, selector in later:
                configurable = registry.get(selector)
                seen = any(selector == name for _, name in calls)
                is_agent = hasattr(configurable.wrapped, "replacing_hooks")
                if not seen and not is_agent and not selector.startswith("tf."):
                    bound = [b.parameter for b in self._winners.values() if b.name == selector]
                    calls[scope, selector] = [*registry.defaults(configurable), *bound]
                    pending.append((scope, selector))
        return calls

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


def config_text(settings: dict[str, str], modules: Sequence[str], idle: Mapping[str, str]) -> str:
    """The text of `config.gin`. `idle` has the reason why each of some settings is not in it."""
    lines = ["# Every value in effect. Give this file to --gin_files to repeat the run."]
    lines += [f"import {module}" for module in dict.fromkeys(modules)]
    previous = None
    for key, value in settings.items():
        name = key.rpartition(".")[0]
        if name != previous:
            lines.append("")
        lines.append(f"{key} = {value}")
        previous = name
    if idle:
        lines.append("")
        lines += [f"# {key} has no effect here, since {reason}." for key, reason in idle.items()]
    return "\n".join(lines) + "\n"
