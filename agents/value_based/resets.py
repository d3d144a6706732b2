"""Moves weights of the online network back to new initial values."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np

from agents.errors import ConfigError
from agents.optimizers import Optimizer
from agents.value_based.networks import Networks
from networks import hidden_layers


class Resets(Networks):
    """For Python hooks. A reset clears the optimizer's state of what it changes."""

    optimizer: Optimizer

    def reset_weights(
        self, weights: Iterable[Any], keep: float = 0.0, in_target: bool = False
    ) -> None:
        """Moves online weights to new initial values, but for the share `keep`."""
        self._reset([_Change(weight, keep, 1 - keep) for weight in weights], in_target)

    def reset_units(self, units: Mapping[keras.Layer, np.ndarray]) -> None:
        """Gives the chosen units of online layers new inputs, and outputs of 0."""
        self._reset(list(_of_units(self.online_network, units)), in_target=False)

    def _after_weight_reset(self, weight: Any, where: np.ndarray) -> None:
        """Those entries of an online weight are new. Forget what was kept about them."""

    def _reset(self, changes: Sequence["_Change"], in_target: bool) -> None:
        fresh, online = self.new_network().weights, self.online_network.weights
        trained = self.trainable_variables
        for change in changes:
            if (i := _position(change.weight, online)) is None:
                raise ConfigError("reset_weights takes weights of self.online_network alone.")
            change.apply(change.weight, fresh[i])
            if in_target and self.use_target_network:
                change.apply(self.target_network.weights[i], fresh[i])
            if (i := _position(change.weight, trained)) is not None:
                self.optimizer.clear(i, change.where)
                if change.where.all():
                    self.optimizer.restart_count(i)
            self._after_weight_reset(change.weight, change.where)


class _Change(NamedTuple):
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


def _of_units(network: keras.Model, units: Mapping[keras.Layer, np.ndarray]) -> Iterator[_Change]:
    """New inputs, then outputs of 0: in this order, since one kernel may be both."""
    hidden = {each.layer: each for each in hidden_layers(network)}
    for layer, chosen in units.items():
        chosen = np.asarray(chosen)
        if layer not in hidden or (chosen.shape, chosen.dtype) != (layer.output.shape[-1:], bool):
            raise ConfigError(
                f"reset_units cannot take {layer.name}. Give it layers that"
                " networks.hidden_layers finds, each with a bool for each of its units."
            )
        yield from (_Change(weight, ~chosen, chosen) for weight in hidden[layer].incoming)
    for layer, chosen in units.items():
        for kernel, read in hidden[layer].outgoing:
            yield _Change(kernel, ~(np.asarray(chosen)[read] & (read >= 0))[:, None], 0.0)


def _position(weight: Any, weights: Sequence[Any]) -> int | None:
    return next((i for i, each in enumerate(weights) if each is weight), None)
