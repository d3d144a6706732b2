"""Finds trainable weights that training leaves where they are."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from agents import Agent

_TARGETS = "target"  # in an attribute's name: only a sync moves these


class Weights:
    """The trainable weights among an agent's attributes, with their values as of now."""

    def __init__(self, agent: Agent) -> None:
        self._before: dict[int, tuple[str, Any, np.ndarray]] = {}
        for name, value in vars(agent).items():
            items = value if isinstance(value, list | tuple) else [value]
            for item in () if _TARGETS in name else items:
                for label, weight in _trainable(f"self.{name}", item):
                    self._before.setdefault(id(weight), (label, weight, weight.numpy().copy()))

    def problem(self) -> str | None:
        weights = self._before.values()
        still = [label for label, weight, old in weights if np.array_equal(weight.numpy(), old)]
        if not still:
            return None
        if len(still) == len(weights):
            return (
                "No weight moved. Likely cause: a learning rate of 0, a loss with no gradient, or"
                " a _train_step or _train_op that does not call super()."
            )
        return (
            f"{len(still)} of {len(weights)} never moved: {', '.join(still[:4])}. Likely cause: the"
            " loss does not depend on them, a stop_gradient cuts them off, or they are missing from"
            " trainable_variables. If they are meant to stay, set trainable = False."
        )


def _trainable(name: str, value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, keras.Layer):
        return [(f"{weight.path} of {name}", weight) for weight in value.trainable_weights]
    is_variable = isinstance(value, tf.Variable | keras.Variable)
    if is_variable and value.trainable and tf.as_dtype(value.dtype).is_floating:
        return [(name, value)]
    return []
