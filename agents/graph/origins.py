"""Tells a user's code from Gimlet's and the libraries', and finds the data that it names."""

import inspect
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

_OURS = {"agents", "networks", "replay", "runners"}
_LIBRARIES = {"gin", "gymnasium", "keras", "numpy", "scipy", "tensorflow", *sys.stdlib_module_names}


def package_of(thing: Any) -> str:
    """That of a module, a class or a function, or else of its class."""
    if inspect.ismodule(thing):
        return thing.__name__.partition(".")[0]
    return str(getattr(thing, "__module__", None) or type(thing).__module__).partition(".")[0]


def is_users(thing: Any) -> bool:
    return package_of(thing) not in _OURS and package_of(thing) not in _LIBRARIES


def users_classes(instance: Any) -> list[type]:
    return [cls for cls in type(instance).__mro__ if is_users(cls)]


class Place(NamedTuple):
    """A global, a variable of a closure, or an attribute of a class."""

    label: str
    holder: Any
    name: str

    def get(self) -> Any:
        if isinstance(self.holder, dict):
            return self.holder.get(self.name)
        return getattr(self.holder, self.name, None)

    def set(self, value: Any) -> None:
        if isinstance(self.holder, dict):
            self.holder[self.name] = value
        else:
            setattr(self.holder, self.name, value)


def names_in(code: types.CodeType) -> set[str]:
    inner = (each for each in code.co_consts if isinstance(each, types.CodeType))
    return set(code.co_names).union(*map(names_in, inner))


def _function(member: Any) -> Any:
    member = getattr(member, "fget", None) or getattr(member, "__func__", member)
    return inspect.unwrap(member) if inspect.isfunction(member) else None


def places_named_by(members: Iterable[Any]) -> Iterator[Place]:
    """Where the user's functions among `members` keep things outside any object.

    Python cannot be told of a read there. So this goes by the names in each function, and follows
    them into the user's other functions, classes and modules.
    """
    pending, seen = list(members), set()
    while pending:
        function = _function(pending.pop())
        if function is None or function in seen or not is_users(function):
            continue
        seen.add(function)
        names = sorted(names_in(function.__code__))
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        places = [Place(name, cell, "cell_contents") for name, cell in cells if name != "__class__"]
        places += [Place(n, function.__globals__, n) for n in names if n in function.__globals__]
        for value in [place.get() for place in places]:
            if (inspect.isclass(value) or inspect.ismodule(value)) and is_users(value):
                inner = (name for name in names if name in vars(value))
                places += [Place(f"{value.__name__}.{name}", value, name) for name in inner]
        pending += [place.get() for place in places]
        yield from places
