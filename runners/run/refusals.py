"""Turns what would go wrong while an agent is built into a message that names a setting."""

import contextlib
import math
import re
from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf

from agents.errors import ConfigError
from agents.graph.internals import replacing
from runners.config.bindings import Config
from runners.config.resolve import short_key
from runners.config.syntax import leaves
from runners.system import machine

_BYTES_PER_WEIGHT = 8  # itself, and at least as much for gradients and the optimizer


@contextlib.contextmanager
def of_building(config: Config) -> Iterator[None]:
    """Refuses a network before its memory is taken, and the settings that Keras refuses."""
    room, weights, add_weight = machine.memory_limit(), 0, keras.Layer.add_weight

    def counted(layer: keras.Layer, *args: Any, **kwargs: Any) -> Any:
        nonlocal weights
        shape = next((a for a in (kwargs.get("shape"), *args) if isinstance(a, list | tuple)), ())
        weights += math.prod(shape)
        if weights * _BYTES_PER_WEIGHT > room:
            raise ConfigError(
                f"With a layer of shape {tuple(shape)}, the networks need over"
                f" {weights * _BYTES_PER_WEIGHT / 1e9:,.0f} GB of memory, and this machine has"
                f" {room / 1e9:.0f} GB. Make {_bound_to(config, max(shape))} smaller."
            )
        return add_weight(layer, *args, **kwargs)

    try:
        with replacing(keras.Layer, add_weight=counted):
            yield
    except (MemoryError, tf.errors.ResourceExhaustedError) as error:
        raise ConfigError(
            f"The agent does not fit in memory ({str(error).splitlines()[0]:.200}). Make its"
            " networks, its batch or its population smaller."
        ) from None
    except (TypeError, ValueError, ZeroDivisionError) as error:
        # gin says which configurable was being called, from the innermost outwards.
        called = re.search(r"\n  In call to configurable '(\w+)' \((<class 'keras)?", str(error))
        if isinstance(error, ConfigError) or not (called and called[2]):
            raise
        bound = [b for b in config.history if re.fullmatch(rf"tf\..*\.{called[1]}", b.name)]
        problem = " ".join(str(error)[: called.start()].split()).rstrip(".")
        keys = ", ".join(dict.fromkeys(map(short_key, bound))) or called[1]
        raise ConfigError(f"Keras refuses {keys}: {problem}.") from None


def _bound_to(config: Config, size: int) -> str:
    """The setting that most likely gave a layer this size."""
    sized = [
        binding
        for binding in config.winners().values()
        if re.match(
            r"(networks|agents\.dqn\.(c51|qr|iqn))\.|(?!agents|replay|runners)", binding.name
        )
        and any(
            type(leaf) is int and leaf > 1 and not size % leaf for leaf in leaves(binding.value)
        )
    ]
    largest = max(
        sized, key=lambda b: max(x for x in leaves(b.value) if type(x) is int), default=None
    )
    return short_key(largest) if largest else "it, or the observations,"
