"""Turns what the user wrote into bindings with full names and checked values."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from runners.config import registry, values
from runners.config.syntax import Binding, Macro, Reference, leaves, map_leaves, render, scoped
from runners.system.messages import nearest, suggest

EARLIER = Macro("earlier")
"""In a list, stands for the items that the same parameter had before."""

_MAX_EXPANDED_VALUES = 100_000
_MAX_EARLIER_ITEMS = 100


def shorten(value: Any) -> Any:
    """A resolved value with the names that users write."""

    def short(leaf: Any) -> Any:
        if isinstance(leaf, Reference) and registry.is_selector(leaf.name):
            return replace(leaf, name=registry.short_name(leaf.name))
        return leaf

    return map_leaves(value, short)


def short_key(binding: Binding) -> str:
    return scoped(binding.scope, f"{registry.short_name(binding.name)}.{binding.parameter}")


class _Macros:
    """As in gin, the last definition of a macro counts, wherever it is used."""

    def __init__(self, bindings: Sequence[Binding]) -> None:
        self._definitions = {binding.key: binding for binding in bindings if not binding.parameter}
        self._expanded: dict[str, Any] = {}
        self._count = 0  # over all bindings, so that a short file cannot stand for a huge one

    def expand(self, binding: Binding, chain: tuple[str, ...] = ()) -> Any:
        def substitute(leaf: Any) -> Any:
            if not isinstance(leaf, Macro):
                return leaf
            if leaf.name not in self._definitions:
                if leaf == EARLIER or registry.is_constant(leaf.name):
                    return leaf
                advice = suggest(leaf.name, self._definitions, f"Define it: {leaf.name} = ...")
                raise binding.error(f"there is no macro %{leaf.name}.{advice}")
            if leaf.name in chain or len(chain) > 16:
                raise binding.error(f"%{leaf.name} is defined by itself, or 16 macros deep.")
            if leaf.name not in self._expanded:
                definition = self._definitions[leaf.name]
                self._expanded[leaf.name] = self.expand(definition, (*chain, leaf.name))
            self._count += max(len(leaves(self._expanded[leaf.name])), 1)
            if self._count > _MAX_EXPANDED_VALUES:
                raise binding.error(
                    f"macros expand past the limit of {_MAX_EXPANDED_VALUES} values."
                )
            return self._expanded[leaf.name]

        return map_leaves(binding.value, substitute)

    def refuse_unused(self) -> None:
        for name, binding in self._definitions.items():
            if name not in self._expanded:
                owners = _owners_of(name)
                advice = f"Did you mean {owners[0]}?" if owners else f"Use %{name}, or remove it."
                raise binding.error(f"this defines a macro, {name}, that nothing uses. {advice}")


def _owners_of(parameter: str) -> list[str]:
    """The shipped and users' configurables that declare a parameter of this name."""
    owners = [c for c in registry.everything() if parameter in registry.defaults(c)]
    keys = [f"{registry.short_name(c.selector)}.{parameter}" for c in owners]
    return sorted(keys, key=lambda key: (key.startswith("keras."), not key.startswith("DQN"), key))


def _parameter(binding: Binding, configurable: registry.Configurable) -> registry.Parameter:
    known, open_ended = registry.parameters(configurable)
    if binding.parameter in known:
        return known[binding.parameter]
    if open_ended:
        return registry.Parameter(registry.NO_DEFAULT, registry.NO_DEFAULT)
    match, owners = nearest(binding.parameter, known), _owners_of(binding.parameter)
    if owners or match:
        advice = f"Did you mean {' or '.join(owners[:3]) or f'{binding.name}.{match}'}?"
    else:
        advice = f"It has {', '.join(known) or 'none'}."
    raise binding.error(f"{binding.name} has no parameter {binding.parameter!r}. {advice}")


def _splice_earlier(binding: Binding, earlier: Any) -> Any:
    value = binding.value
    if EARLIER not in leaves(value):
        return value
    if not isinstance(value, list) or EARLIER not in value or not isinstance(earlier, list | tuple):
        raise binding.error("%earlier must be an item of a list, as in [%earlier, @FBAgent].")
    if len(earlier) * value.count(EARLIER) > _MAX_EARLIER_ITEMS:
        raise binding.error(f"%earlier expands past the limit of {_MAX_EARLIER_ITEMS} items.")
    return [each for item in value for each in (earlier if item == EARLIER else [item])]


def resolve_one(written: Binding, latest: Mapping[str, Binding] | None = None) -> Binding:
    """Looks up the names of a binding that has no macros left, and checks its value."""
    configurable = registry.find(written.name, written.where)
    parameter = _parameter(written, configurable)

    def look_up(leaf: Any) -> Any:
        if isinstance(leaf, Reference):
            return replace(leaf, name=registry.find(leaf.name, written.where).selector)
        return leaf

    binding = replace(written, name=configurable.selector, value=map_leaves(written.value, look_up))
    earlier = latest[binding.key].value if latest and binding.key in latest else None
    value = _splice_earlier(binding, earlier or registry.as_gin_value(parameter.default))
    try:
        return replace(binding, value=values.conform(value, parameter))
    except values.Mismatch as error:
        fix = f" Try: {written.key} = {render(shorten(error.instead))}" if error.has_fix else ""
        raise written.error(
            f"{written.key} is {render(written.value):.80}, but must be {error.expected}.{fix}"
        ) from None


def resolve(written: Sequence[Binding]) -> list[Binding]:
    """Every binding, in order, including those that a later one overrides."""
    macros = _Macros(written)
    resolved: list[Binding] = []
    latest: dict[str, Binding] = {}
    for binding in written:
        if binding.parameter:
            expanded = replace(binding, value=macros.expand(binding))
            resolved.append(resolve_one(expanded, latest))
            latest[resolved[-1].key] = resolved[-1]
    macros.refuse_unused()
    return resolved
