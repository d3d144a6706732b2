"""Checks a bound value against its parameter's annotation, or else against its default."""

import collections.abc
import dataclasses
import inspect
import math
import types
import typing
from typing import Annotated, Any, Literal

from annotated_types import Predicate

from runners.config import registry
from runners.config.syntax import Macro, Reference
from runners.system.messages import nearest

_LARGEST_INTEGER = 2**63 - 1
_SEQUENCES = (list, tuple, collections.abc.Sequence, collections.abc.Iterable)
_BOUNDS = {
    "gt": ("above", lambda value, bound: value > bound),
    "ge": ("at least", lambda value, bound: value >= bound),
    "lt": ("below", lambda value, bound: value < bound),
    "le": ("at most", lambda value, bound: value <= bound),
}
_NOUNS = {bool: "True or False", int: "a whole number", float: "a number", str: "text in quotes"}


class Mismatch(Exception):
    """A value is not what its parameter takes."""

    def __init__(self, expected: str, instead: Any = inspect.Parameter.empty) -> None:
        self.expected = expected
        self.instead = instead
        """The nearest valid value, if there is an obvious one."""

    @property
    def has_fix(self) -> bool:
        return self.instead is not inspect.Parameter.empty


def conform(value: Any, parameter: registry.Parameter) -> Any:
    """Returns `value` in the form that the parameter takes: 1e6 becomes 1000000 for an int."""
    default, annotation = parameter.default, parameter.annotation
    if value is None and default is None:
        return None
    if isinstance(value, Reference):
        _require_same_kind(value, default)
    if annotation is not registry.NO_DEFAULT:
        return _conform(value, annotation)
    if type(default) is bool and value is not None:
        return _conform(value, bool)
    if type(default) in (int, float) and type(value) in (int, float, str):
        whole = type(value) is int or (type(value) is float and value.is_integer())
        return _conform(value, int if whole and type(default) is int else float)
    return value


def _require_same_kind(reference: Reference, default: Any) -> None:
    """Shipped functions of one kind, such as the torsos, take arguments of the same names."""
    usual, given = registry.of(default), registry.get(reference.name)
    if not inspect.isfunction(default) or usual is None:
        return
    if registry.is_users(usual) or registry.is_users(given):
        return
    if registry.needed(given) != registry.needed(usual):
        shipped = (c for c in registry.everything() if inspect.isfunction(c.wrapped))
        alike = [c.name for c in shipped if registry.needed(c) == registry.needed(usual)]
        raise Mismatch(f"{', '.join(f'@{name}' for name in alike)} or a function of your own")


def _conform(value: Any, kind: Any) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if kind is Any or isinstance(value, Macro):  # a macro that is left is one of gin's constants
        return value
    if origin is Annotated:
        return _within_bounds(value, arguments[0], arguments[1:])
    if origin in (typing.Union, types.UnionType):
        return _any_of(value, arguments)
    if isinstance(value, Reference):
        return _reference(value, kind)
    if origin is Literal:
        if value not in arguments:
            match = nearest(str(value), map(str, arguments))
            raise Mismatch(" or ".join(map(repr, arguments)), *([match] if match else []))
        return value
    if (origin or kind) in _SEQUENCES:
        return _sequence(value, origin or kind, arguments)
    if kind in _NOUNS:
        return _scalar(value, kind)
    expected = origin or kind
    if expected is type(None):
        if value is not None:
            raise Mismatch("None", *([None] if value == "None" else []))
    elif expected is dict:
        if not isinstance(value, dict):
            raise Mismatch("a dict, such as {'name': 1}")
    elif expected in (type, collections.abc.Callable) or registry.is_gimlet_class(expected):
        name = value.strip("@()") if isinstance(value, str) else ""
        raise Mismatch(_describe(kind), *([Reference(name)] if name.isidentifier() else []))
    return value


def _scalar(value: Any, kind: type) -> Any:
    if kind is float and type(value) is int and abs(value) <= _LARGEST_INTEGER:
        return float(value)
    if kind is int and type(value) is float and value.is_integer():
        value = int(value)
    if type(value) is kind and not (kind is int and abs(value) > _LARGEST_INTEGER):  # type: ignore[arg-type]
        return value
    text = str(value).lower()
    if kind is bool and text in ("true", "false", "0", "1"):
        raise Mismatch(_NOUNS[kind], text in ("true", "1"))
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if kind in (int, float) and abs(number) < _LARGEST_INTEGER:
        raise Mismatch(_NOUNS[kind], round(number) if kind is int else number)
    raise Mismatch(_NOUNS[kind])


def _within_bounds(value: Any, kind: Any, constraints: tuple[Any, ...]) -> Any:
    bounds = {
        name: getattr(constraint, name)
        for constraint in constraints
        for name in _BOUNDS
        if getattr(constraint, name, None) is not None
    }
    for test in (each.func for each in constraints if isinstance(each, Predicate)):
        if not (isinstance(value, kind) and test(value)):
            raise Mismatch(str(test.__doc__)[0].lower() + str(test.__doc__)[1:].rstrip("."))
    wording = " and ".join(f"{_BOUNDS[name][0]} {bound}" for name, bound in bounds.items())
    try:
        value = _conform(value, kind)
    except Mismatch as error:
        raise Mismatch(f"{error.expected}, {wording}".rstrip(", "), error.instead) from None
    if isinstance(value, int | float) and bounds:
        expected = f"{_NOUNS.get(kind, 'a number')}, {wording}"
        for name, bound in bounds.items():
            if not _BOUNDS[name][1](value, bound):
                raise Mismatch(expected, *([bound] if name in ("ge", "le") else []))
        if not math.isfinite(value):
            raise Mismatch(f"{expected}, and finite")
    return value


def _any_of(value: Any, kinds: tuple[Any, ...]) -> Any:
    errors = []
    for kind in kinds:
        try:
            return _conform(value, kind)
        except Mismatch as error:
            errors.append(error)
    expected = ", or ".join(dict.fromkeys(error.expected for error in errors))
    raise Mismatch(expected, *[error.instead for error in errors if error.has_fix][:1])


def _sequence(value: Any, origin: Any, arguments: tuple[Any, ...]) -> Any:
    if not isinstance(value, list | tuple):
        raise Mismatch("a list", *([] if value is None else [[value]]))
    kinds = arguments
    if origin is not tuple or not arguments or arguments[-1] is Ellipsis:
        kinds = (arguments or (Any,))[:1] * len(value)
    if len(kinds) != len(value):
        raise Mismatch(f"a list of {len(kinds)} values")
    try:
        items = [_conform(item, kind) for item, kind in zip(value, kinds, strict=True)]
    except Mismatch as error:
        raise Mismatch(f"a list in which each is {error.expected}") from None
    return tuple(items) if origin is tuple else items


def _describe(kind: Any) -> str:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is type:
        return f"a reference to a subclass of {getattr(arguments[0], '__name__', 'a class')}"
    if inspect.isclass(kind) and origin is None:
        return _NOUNS.get(
            kind, "None" if kind is type(None) else f"a reference to a {kind.__name__}"
        )
    if origin is Literal:
        return " or ".join(map(repr, arguments))
    return "a list" if origin in _SEQUENCES else "a reference to a suitable function"


def _yields(target: Any, kind: Any) -> bool:
    """False if calling `target` certainly gives no `kind`."""
    wanted = typing.get_args(kind) if isinstance(kind, types.UnionType) else (kind,)
    if kind is Any or not all(
        inspect.isclass(each) and not typing.get_origin(each) for each in wanted
    ):
        return True
    return not inspect.isclass(target) or issubclass(target, wanted)


def _reference(reference: Reference, kind: Any) -> Reference:
    configurable = registry.get(reference.name)
    target, shipped = configurable.wrapped, not registry.is_users(configurable)
    origin, arguments = typing.get_origin(kind) or kind, typing.get_args(kind)
    wants_function = origin is collections.abc.Callable
    literal = origin in (*_NOUNS, *_SEQUENCES, dict, type(None), Literal)
    needed = registry.needed(configurable)
    toggled = dataclasses.replace(reference, called=not reference.called)
    if reference.called:
        if needed or origin is type or (wants_function and shipped and inspect.isfunction(target)):
            raise Mismatch(_describe(kind), toggled)
        if wants_function and inspect.isclass(target):
            fits = any("__call__" in vars(cls) for cls in target.__mro__)
        else:
            fits = _yields(target, kind) and not (literal and shipped)
    elif origin is type:
        fits = inspect.isclass(target) and (not arguments or _yields(target, arguments[0]))
    elif wants_function:
        fits = not arguments or _yields(target, arguments[1])
        if arguments and arguments[0] is not Ellipsis and shipped:
            fits = fits and len(needed) == len(arguments[0])
            if names := [typing.get_args(each)[1:] for each in arguments[0]]:
                # Annotated[tf.Tensor, "updates"] names the argument that a shipped one must take.
                fits = fits and all(n in ((), (m,)) for n, m in zip(names, needed, strict=True))
    else:
        fits = not literal and not registry.is_gimlet_class(origin)
    if not fits:
        raise Mismatch(_describe(kind))
    return reference
