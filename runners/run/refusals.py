"""Turns what would go wrong while an agent is built into a message that names a setting."""

import contextlib
import inspect
import re
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from agents.errors import ConfigError
from runners.config import registry
from runners.config.bindings import Config
from runners.config.resolve import short_key
from runners.config.syntax import leaves
from runners.system import machine

_BYTES_PER_WEIGHT = 8  # itself, and at least as much for gradients and the optimizer
# gin adds this to an error for each configurable that was being called, innermost first.
_CALL = re.compile(r"\n  In call to configurable '(\w+)' \((<class 'keras)?")


@contextlib.contextmanager
def of_building(config: Config) -> Iterator[None]:
    """Refuses a network before its memory is taken, and the settings that Keras refuses."""
    try:
        with _within_memory():
            yield
    except (MemoryError, tf.errors.ResourceExhaustedError) as error:
        problem = str(error).splitlines()[0] if str(error) else "an allocation failed"
        sizes = " or ".join(_sizes_of(config, error))
        sizes = sizes or "its layers, its outputs, its population or the observations"
        raise ConfigError(
            f"The agent does not fit in memory: {problem:.200}. Make {sizes} smaller."
        ) from None
    except (TypeError, ValueError, ZeroDivisionError) as error:
        called = _CALL.search(str(error))
        if isinstance(error, ConfigError) or not (called and called[2]):
            raise
        bound = [b for b in config.history if re.fullmatch(rf"tf\..*\.{called[1]}", b.name)]
        problem = " ".join(str(error)[: called.start()].split()).rstrip(".")
        keys = ", ".join(dict.fromkeys(map(short_key, bound))) or called[1]
        raise ConfigError(f"Keras refuses {keys}: {problem}.") from None


def _within_memory() -> contextlib.AbstractContextManager[None]:
    """Counts the weights that Keras makes within this, each before it gets its values."""
    room, needed = machine.memory_limit(), 0

    def counted(create: Callable[..., tf.Variable], **arguments: Any) -> tf.Variable:
        nonlocal needed
        shape = tf.TensorShape(arguments.get("shape"))
        needed += (shape.num_elements() or 0) * _BYTES_PER_WEIGHT
        if needed > room:
            raise MemoryError(
                f"with a weight of shape {shape} it needs over {needed / 1e9:,.0f} GB, and this"
                f" machine has {room / 1e9:.0f} GB"
            )
        return create(**arguments)

    return tf.variable_creator_scope(counted)


def _sizes_of(config: Config, error: BaseException) -> list[str]:
    """The settings with whole numbers of the function, such as a torso, in which `error` arose."""
    called = _CALL.search(str(error))
    return [
        short_key(binding)
        for binding in config.winners().values()
        if called
        and binding.name.endswith(f".{called[1]}")
        and inspect.isfunction(registry.get(binding.name).wrapped)
        and any(type(leaf) is int for leaf in leaves(binding.value))
    ]
