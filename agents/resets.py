"""What a reset does to each weight."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np

from agents.errors import ConfigError
from networks import hidden_layers


class Change(NamedTuple):
    """A weight becomes `kept` times itself, plus `fresh` times newly initialised values."""

    weight: Any
    kept: np.ndarray | float
    fresh: np.ndarray | float

    @property
    def where(self) -> np.ndarray:
        return np.broadcast_to(np.not_equal(self.kept, 1), self.weight.shape)

    def apply(self, weight: Any, fresh: Any) -> None:
        """To its own `weight`, or to that one's twin."""
        weight.assign(self.kept * weight.numpy() + self.fresh * fresh.numpy())


def of_units(network: keras.Model, units: Mapping[keras.Layer, np.ndarray]) -> Iterator[Change]:
    """New inputs, then outputs of 0: in this order, since one kernel may be both."""
    hidden = {each.layer: each for each in hidden_layers(network)}
    for layer, chosen in units.items():
        chosen = np.asarray(chosen)
        if layer not in hidden or (chosen.shape, chosen.dtype) != (layer.output.shape[-1:], bool):
            raise ConfigError(
                f"reset_units cannot take {layer.name}. Give it layers that"
                " networks.hidden_layers finds, each with a bool for each of its units."
            )
        yield from (Change(weight, ~chosen, chosen) for weight in hidden[layer].incoming)
    for layer, chosen in units.items():
        for kernel, read in hidden[layer].outgoing:
            yield Change(kernel, ~(np.asarray(chosen)[read] & (read >= 0))[:, None], 0.0)


def position(weight: Any, weights: Sequence[Any]) -> int | None:
    return next((i for i, each in enumerate(weights) if each is weight), None)
