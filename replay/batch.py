"""What an update learns from."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Batch(NamedTuple):
    """B transitions: NumPy arrays in Python hooks, tensors in traced ones."""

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
    extras: dict[str, Any] = {}
    """By name, the values that were stored with each: [B, ...]."""
    sequence: Any = ()
    """If sequences are drawn, a `Batch` of the steps around each: [B, T, ...]."""

    def map(self, function: Callable[[Any], Any]) -> "Batch":
        """The same batch, with `function` applied to each array."""
        extras = {name: function(values) for name, values in self.extras.items()}
        sequence = self.sequence.map(function) if self.sequence else ()
        return Batch._make([*map(function, self[:6]), extras, sequence])
