"""What can be bound: the one place that reads gin's registry and the signatures in it."""

import contextlib
import functools
import importlib
import inspect
import pkgutil
import sys
import typing
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import gin.config

from agents.errors import ConfigError
from runners.config.syntax import Reference, leaves, map_leaves
from runners.system import runtime
from runners.system.messages import suggest
from runners.system.paths import PACKAGES, ROOT

Configurable: TypeAlias = gin.config.Configurable
NO_DEFAULT = inspect.Parameter.empty
_LIBRARIES = ("tf", "gin")
renamed: Callable[[str], str] = str
"""Gives today's name for one in a stored run."""
_favoured: list[Callable[[str], bool]] = []


@dataclass(frozen=True)
class Parameter:
    default: Any
    annotation: Any


def load() -> None:
    """Registers everything that Gimlet ships."""
    runtime.import_tensorflow()
    for package in ("agents", "networks", "replay"):
        for module in pkgutil.walk_packages([str(ROOT / package)], f"{package}."):
            importlib.import_module(module.name)
    importlib.import_module("runners.run.settings")


def everything() -> list[Configurable]:
    return [configurable for _, configurable in gin.config._REGISTRY.items()]


def get(selector: str) -> Configurable:
    return gin.config._REGISTRY[selector]


def shipped(name: str) -> Configurable:
    """Gimlet's own configurable of this name, even if a user has one too."""
    return next(c for c in everything() if c.name == name and not is_users(c))


def is_selector(name: str) -> bool:
    return name in gin.config._REGISTRY


def of(function: Any) -> Configurable | None:
    """The configurable that `function` is, wrapped or not."""
    found = gin.config._INVERSE_REGISTRY
    candidates = (
        function,
        getattr(function, "__wrapped__", None),
        *getattr(function, "__bases__", ()),
    )
    matches = (found.get(each) for each in candidates if isinstance(each, Hashable))
    return next(
        (c for c in matches if c and (function is c.wrapper or function is c.wrapped)), None
    )


def _modules_of(configurable: Configurable) -> set[str]:
    """The one that defined it, and the one that it is registered under."""
    return {str(getattr(configurable.wrapped, "__module__", None)), str(configurable.module)}


@contextlib.contextmanager
def favouring(is_own_module: Callable[[str], bool]) -> Iterator[None]:
    """Within this, some modules' names beat the user's others, and may be registered again."""
    interactive = gin.config._INTERACTIVE_MODE
    gin.enter_interactive_mode()
    _favoured.append(is_own_module)
    try:
        yield
    finally:
        _favoured.remove(is_own_module)
        if not interactive:
            gin.exit_interactive_mode()


def forget(module: str) -> list[Configurable]:
    """Unregisters what a module defined. Returns it, for `remember`."""
    defined = [c for c in everything() if module in _modules_of(c)]
    return [gin.config._REGISTRY.pop(configurable.selector) for configurable in defined]


def remember(configurables: list[Configurable]) -> None:
    for configurable in configurables:
        gin.config._REGISTRY[configurable.selector] = configurable


def is_constant(name: str) -> bool:
    return len(gin.config._CONSTANTS.matching_selectors(name)) == 1


def operative() -> dict[tuple[str, str], dict[str, Any]]:
    """For each (scope, selector) that has been called, the values that gin supplied."""
    return dict(gin.config._OPERATIVE_CONFIG)


def is_users(configurable: Configurable) -> bool:
    return configurable.selector.partition(".")[0] not in (*PACKAGES, *_LIBRARIES)


def is_users_code(cls: type) -> bool:
    return cls.__module__.partition(".")[0] not in (*PACKAGES, "keras", *sys.stdlib_module_names)


def is_gimlet_class(kind: Any) -> bool:
    """Whether `kind` is one of our classes or Keras', which no literal value can stand in for."""
    return inspect.isclass(kind) and kind.__module__.partition(".")[0] in (*PACKAGES, "keras")


def _matches(name: str) -> list[str]:
    """A user's own name beats a shipped one, so that new releases never take a name away."""
    selectors = gin.config._REGISTRY.matching_selectors(renamed(name))
    users = [s for s in selectors if is_users(get(s))]
    own = [s for s in users if _favoured and any(map(_favoured[-1], _modules_of(get(s))))]
    return sorted(own or users or selectors)


def is_known(name: str) -> bool:
    return bool(_matches(name))


def is_users_name(name: str) -> bool:
    return any(is_users(get(selector)) for selector in _matches(name))


def short_name(selector: str) -> str:
    if selector.startswith("tf.keras."):
        return selector.removeprefix("tf.")
    name = selector.rpartition(".")[2]
    return name if _matches(name) == [selector] else selector


def find(name: str, where: str) -> Configurable:
    matches = _matches(name)
    if len(matches) == 1:
        return get(matches[0])
    if matches:
        raise ConfigError(f"{where}: {name} is ambiguous. Write {' or '.join(matches)}.")
    advice = (
        "If it is yours, mark it with @gin.configurable, and import its module in the gin file."
    )
    known = [short_name(configurable.selector) for configurable in everything()]
    modules = (vars(module) for module in list(sys.modules.values()) if inspect.ismodule(module))
    if name not in known and any(_is_unregistered_agent(names.get(name)) for names in modules):
        known = []
    raise ConfigError(f"{where}: there is no configurable {name}.{suggest(name, known, advice)}")


def _is_unregistered_agent(value: Any) -> bool:
    from agents.protocol import Agent

    return inspect.isclass(value) and issubclass(value, Agent)


@functools.cache
def _signature(function: Any) -> tuple[dict[str, Parameter], bool]:
    """A function's named parameters, and whether it takes **kwargs."""
    function = inspect.unwrap(function)
    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return {}, True
    try:
        hints = typing.get_type_hints(function, include_extras=True)
    except (NameError, TypeError):
        hints = {}
    named = {
        p.name: Parameter(p.default, hints.get(p.name, NO_DEFAULT))
        for p in found
        if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY) and p.name != "self"
    }
    return named, any(p.kind is p.VAR_KEYWORD for p in found)


def own_parameters(configurable: Configurable) -> dict[str, Parameter]:
    """Those that the function or the class's own constructor names, bindable or not."""
    target = configurable.wrapped
    return _signature(target.__init__ if inspect.isclass(target) else target)[0]


def _bindable(configurable: Configurable | None, name: str) -> bool:
    if configurable is None:
        return True
    allowed = configurable.allowlist
    return name not in (configurable.denylist or ()) and (not allowed or name in allowed)


def parameters(configurable: Configurable) -> tuple[dict[str, Parameter], bool]:
    """The bindable parameters, with those that **kwargs passes on to base classes.

    Also says whether any other name is accepted too.
    """
    return _parameters(configurable.selector, configurable.wrapped)


@functools.cache
def _parameters(selector: str, target: Any) -> tuple[dict[str, Parameter], bool]:
    configurable, owners = get(selector), [target]
    if inspect.isclass(target):
        owners = [cls for cls in target.__mro__[:-1] if "__init__" in vars(cls)]
    found: dict[str, Parameter] = {}
    denied: set[str] = set()
    open_ended = False
    for owner in owners:
        named, open_ended = _signature(owner.__init__ if inspect.isclass(owner) else owner)
        registered = of(owner)
        denied |= {
            n for n in named if not (_bindable(registered, n) and _bindable(configurable, n))
        }
        for name, parameter in named.items():
            if name in found and found[name].annotation is NO_DEFAULT:
                found[name] = Parameter(found[name].default, parameter.annotation)
            found.setdefault(name, parameter)
        if not open_ended:
            break
    bindable = {name: parameter for name, parameter in found.items() if name not in denied}
    return bindable, open_ended and len(owners) == 1


def needed(configurable: Configurable) -> list[str]:
    """The arguments that a caller must pass, since no binding can."""
    own, bindable = own_parameters(configurable), parameters(configurable)[0]
    return [name for name, p in own.items() if p.default is NO_DEFAULT and name not in bindable]


def as_gin_value(value: Any) -> Any:
    """A Python default as gin would write it, or NO_DEFAULT if gin cannot."""

    def convert(leaf: Any) -> Any:
        if leaf is None or type(leaf) in (bool, int, float, str, bytes):
            return leaf if leaf == leaf else NO_DEFAULT
        registered = of(leaf) if callable(leaf) else None
        return Reference(registered.selector) if registered else NO_DEFAULT

    if hasattr(value, "_fields"):
        return NO_DEFAULT
    converted = map_leaves(value, convert)
    return NO_DEFAULT if any(leaf is NO_DEFAULT for leaf in leaves(converted)) else converted


def defaults(configurable: Configurable) -> dict[str, Any]:
    """The defaults of its own bindable parameters, as gin values."""
    own = own_parameters(configurable).items()
    values = {name: as_gin_value(p.default) for name, p in own if _bindable(configurable, name)}
    return {name: value for name, value in values.items() if value is not NO_DEFAULT}
