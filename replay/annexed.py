"""Lets a named tuple gain members, while it still unpacks as it did when it was released."""

from typing import Any, ClassVar, Self


class Annexed:
    """Goes before a `NamedTuple` among the bases. The names in `annex` are given by keyword.

    Each has its default on the class, and `_replace` keeps them.
    """

    annex: ClassVar[frozenset[str]] = frozenset()

    def __new__(cls, *fields: Any, **named: Any) -> Self:
        if len(fields) == len(cls._fields) and cls.annex.issuperset(named):  # type: ignore[attr-defined]
            self = tuple.__new__(cls, fields)  # type: ignore[type-var]  # as on every step
            self.__dict__ = named
            return self
        annexed = {name: named.pop(name) for name in list(named) if name in cls.annex}
        self = super().__new__(cls, *fields, **named)
        self.__dict__ = annexed
        return self

    def _replace(self, **changes: Any) -> Self:
        fields = [*map(changes.pop, self._fields, self)]  # type: ignore[attr-defined,call-overload]
        return type(self)(*fields, **vars(self) | changes)
