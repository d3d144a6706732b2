"""Calls the function that a config gives for a network, and looks at what it made."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from gymnasium import spaces

from agents.errors import ConfigError
from agents.task import Task
from networks.layers import Standardize, standardizers

_FITTING_BYTES = 2**26  # observations beyond this add nothing to a mean and a deviation
_OPTIONAL = ("num_actions", "observation_shape", "observation_dtype")


def network_arguments(task: Task) -> dict[str, Any]:
    space, parts = task.observation_space, task.observation_parts
    sizes = dict(zip(_OPTIONAL, (task.num_outputs, space.shape, str(space.dtype)), strict=True))
    continuous = isinstance(task.action_space, spaces.Box)
    return sizes | {"continuous": continuous} | ({"observation_parts": parts} if parts else {})


def call_factory(
    factory: Callable[..., keras.Model], offered: dict[str, Any], agent: str, setting: str
) -> keras.Model:
    """It must take all that is `offered`, but for the sizes that every network is told.

    It need not take a switch that is off.
    """
    constructor = inspect.getattr_static(factory, "__init__")
    taken = inspect.signature(constructor if inspect.isclass(factory) else factory).parameters
    if missing := {n for n in offered if offered[n] is not False} - {*_OPTIONAL, *taken}:
        raise ConfigError(
            f"{setting} must take {' and '.join(sorted(missing))} to serve {agent}. Add that"
            " parameter, or leave the setting at its default."
        )
    network = factory(**{name: offered[name] for name in offered if name in taken})
    if not isinstance(network, keras.Layer):
        raise ConfigError(f"{setting} must return a Keras model, but returned {network!r:.80}.")
    return network


def observation_scalers(networks: Iterable[keras.Model], task: Task) -> list[Standardize]:
    """The `Standardize` layers of some networks, each once."""
    layers = list({id(layer): layer for n in networks for layer in standardizers(n)}.values())
    whole = (layer for layer in layers if layer.start is None)
    if any(tuple(layer.mean.shape) != task.observation_space.shape for layer in whole):
        raise ConfigError(
            "A Standardize layer is fitted to observations, so it must come first in its"
            " network, or in a part's torso. Bind mlp_torso.standardize = False, or use"
            " @nature_torso in place of @conv_torso."
        )
    return layers


def fit_observation_scalers(
    networks: Iterable[keras.Model], task: Task, stored: Callable[[int], np.ndarray]
) -> None:
    """`stored` gives at most that many observations."""
    if layers := observation_scalers(networks, task):
        observations = stored(max(_FITTING_BYTES // task.observation_space.low.nbytes, 2))
        for layer in layers:
            layer.fit(observations)


def ops_behind(network: keras.Model, spec: tf.TensorSpec, training: bool) -> list[str]:
    """The types of the ops that lead to a network's first output. Dropout adds some in training."""
    call = tf.function(lambda x: tf.nest.flatten(network(x, training=training))[0], autograph=False)
    pending, found = [call.get_concrete_function(spec).outputs[0].op.inputs[0].op], set()
    while pending:
        found.add(op := pending.pop())
        pending += [each.op for each in op.inputs if each.op not in found]
    return sorted(op.type for op in found)
