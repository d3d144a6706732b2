"""What an update learns from."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from replay.annexed import Annexed


class _Fields(NamedTuple):
    observations: Any
    """[B, *shape], in the environment's own dtype."""
    actions: Any
    """[B] int32 from 0, or [B, D] float32."""
    rewards: Any
    """[B] float32: the discounted sum of up to n rewards."""
    discounts: Any
    """[B] float32: gamma ** (the number of those rewards), or 0 after a termination."""
    next_observations: Any
    """[B, *shape]: where those rewards end."""
    weights: Any
    """[B] float32: importance weights, 1 under uniform sampling."""


class Batch(Annexed, _Fields):  # type: ignore[misc]
    """B transitions: NumPy arrays in Python hooks, tensors in traced ones."""

    annex = frozenset({"extras", "sequence"})
    extras: Mapping[str, Any] = MappingProxyType({})
    """By name, the values that were stored with each: [B, ...]."""
    sequence: Any = None
    """If sequences are drawn, a `Batch` of the steps around each: [B, T, ...]."""

    def map(self, function: Callable[[Any], Any]) -> "Batch":
        """The same batch, with `function` applied to each array."""
        return self.from_leaves({name: function(leaf) for name, leaf in self.leaves().items()})

    def leaves(self) -> dict[str, Any]:
        """Each array, by a name such as 'actions', 'extras.mask' or 'sequence.actions'."""
        inner = {} if self.sequence is None else self.sequence.leaves()
        return self._asdict() | _below("extras.", self.extras) | _below("sequence.", inner)

    @classmethod
    def from_leaves(cls, leaves: Mapping[str, Any]) -> "Batch":
        inner = _within("sequence.", leaves)
        return cls(
            *(leaves[name] for name in cls._fields),
            extras=_within("extras.", leaves),
            sequence=cls.from_leaves(inner) if inner else None,
        )


def _below(prefix: str, leaves: Mapping[str, Any]) -> dict[str, Any]:
    return {prefix + name: leaf for name, leaf in leaves.items()}


def _within(prefix: str, leaves: Mapping[str, Any]) -> dict[str, Any]:
    return {name[len(prefix) :]: leaf for name, leaf in leaves.items() if name.startswith(prefix)}
