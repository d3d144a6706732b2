"""Calls the function that a config gives for a network, with the arguments that it takes."""

import inspect
from collections.abc import Callable
from typing import Any

import keras

from agents.errors import ConfigError

_OPTIONAL = ("num_actions", "observation_shape", "observation_dtype")


def call_factory(
    factory: Callable[..., keras.Model], offered: dict[str, Any], agent: str
) -> keras.Model:
    """It must take all that is `offered`, but for the sizes that every network is told."""
    constructor = inspect.getattr_static(factory, "__init__")
    taken = inspect.signature(constructor if inspect.isclass(factory) else factory).parameters
    if missing := offered.keys() - {*_OPTIONAL, *taken}:
        raise ConfigError(
            f"DQNAgent.network must take {' and '.join(sorted(missing))} to serve {agent}. Add that"
            " parameter, or bind @q_network."
        )
    network = factory(**{name: offered[name] for name in offered if name in taken})
    if not isinstance(network, keras.Layer):
        raise ConfigError(
            f"DQNAgent.network must return a Keras model, but returned {network!r:.80}."
        )
    return network
