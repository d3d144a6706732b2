"""The online network, the target network, and any more like them."""

import abc
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from agents.building import call_factory, network_arguments
from agents.errors import ConfigError
from agents.graph.precision import Precision, bfloat16_is_native, computing_in
from agents.off_policy import OffPolicyAgent
from networks.images import coming_from


class Networks(OffPolicyAgent):
    """Makes networks, and pairs each weight with its target."""

    transient = ("_factory",)
    use_target_network: bool
    sync_at_start: bool

    @abc.abstractmethod
    def _outputs(self, network: keras.Model, observations: Any, training: bool = False) -> Any: ...

    @abc.abstractmethod
    def _sync_op(self) -> None: ...

    def _create_networks(self, factory: Callable[..., keras.Model], precision: Precision) -> None:
        if precision == "bfloat16" and not bfloat16_is_native():
            self.warn(
                "DQNAgent.precision is 'bfloat16', which this processor can only emulate."
                " 'float32' will be much faster."
            )
        self._factory, self._precision = factory, precision
        self._more_targets: tuple[tuple[keras.Layer, keras.Layer], ...] = ()
        self.online_network = self.target_network = self.new_network()
        if self.use_target_network:
            self.target_network = self.new_network()

    def _create_network(self, factory: Callable[..., keras.Model]) -> keras.Model:
        """The online network, the target network, or new values for a reset."""
        offered = self._network_arguments()
        network = call_factory(factory, offered, type(self).__name__, "DQNAgent.network")
        if not network.built:
            space = self.task.observation_space
            self._outputs(network, tf.zeros((2, *space.shape), space.dtype))
        return network

    def _network_arguments(self) -> dict[str, Any]:
        """What the `network` function is offered. The constructor calls this."""
        return network_arguments(self.task)

    def new_network(self) -> keras.Model:
        """One more like the online network, with weights of its own."""
        with computing_in(self._precision), coming_from(self.task.observation_space, self.refuse):
            return self._create_network(self._factory)

    def add_target(self, network: keras.Layer, target: keras.Layer) -> None:
        """Has each sync move `target` towards `network`, as it moves the target network."""
        if [w.shape for w in network.weights] != [w.shape for w in target.weights] or self._built:
            raise ConfigError("add_target takes two built networks of one shape, in a constructor.")
        self._more_targets += ((network, target),)

    @property
    def trainable_variables(self) -> list[Any]:
        """What the optimizer moves. Extend it to train a variant's own weights too."""
        return list(self.online_network.trainable_variables)

    @property
    def policy_network(self) -> keras.Model:
        return self.online_network

    def load_policy(self, weights: Sequence[np.ndarray]) -> None:
        super().load_policy(weights)
        self._copy_to_target()

    def _weight_pairs(self) -> Iterator[tuple[Any, Any]]:
        """Each weight of the online network, or of one given to `add_target`, with its twin."""
        for network, target in ((self.online_network, self.target_network), *self._more_targets):
            yield from zip(network.weights, target.weights, strict=True)

    def _copy_to_target(self) -> None:
        for online, target in self._weight_pairs():
            target.assign(online)

    def _networks(self) -> Sequence[keras.Model]:
        return self.online_network, self.target_network

    def _build(self) -> None:
        if self.sync_at_start:
            self._copy_to_target()
        self._run_sync_op = self.compile(self._sync_op)
        super()._build()
