"""Finds the parts of a network that an idea works on: its torso, and its hidden units."""

from dataclasses import dataclass, field
from typing import Any

import keras
import numpy as np

from networks.layers import NoisyDense

_WEIGHTED = keras.layers.Dense | keras.layers.Conv2D | NoisyDense
_NORMS = keras.layers.LayerNormalization | keras.layers.BatchNormalization
_ACTIVATIONS = ("Activation", "ReLU", "Relu")
_UNIT_BY_UNIT = (
    "MaxPooling2D", "AveragePooling2D", "GlobalMaxPooling2D", "GlobalAveragePooling2D", "Dropout",
    "Cast", "Identity", "Decorrelation", "Flatten", *_ACTIVATIONS,
)  # fmt: skip


class LayoutError(ValueError):
    """A network lacks what a variant looks for in it."""


def torso_of(network: keras.Model) -> keras.Model:
    """Observations -> features, on the network's own weights."""
    if not hasattr(network, "features"):
        raise LayoutError(
            "A variant needs the network's torso, and this network does not say where that ends."
            " Use @q_network without a variant that joins several networks, or set"
            " `network.features` to the torso's output."
        )
    return keras.Model(network.inputs[0], network.features)


def encoder_weights(network: keras.Model) -> list[Any]:
    """The torso's trainable weights that come before its hidden dense layers.

    Those are the dense layers after the last convolution. With no convolution, it is the last one.
    """
    layers = [layer for layer in torso_of(network).layers if layer.trainable_weights]
    flat = [len(layer.output.shape) == 2 for layer in layers]
    dense = [i for i, layer in enumerate(layers) if flat[i] and isinstance(layer, _WEIGHTED)]
    end = len(layers) if not dense else dense[-1] if all(flat) else dense[0]
    return [weight for layer in layers[:end] for weight in layer.trainable_weights]


@dataclass(eq=False)
class HiddenLayer:
    """A dense layer or a convolution. A unit is an index of its last axis.

    Attributes:
      activity: the Keras tensor after its activation.
      incoming: weights whose last axis is its units, those of its normalisation included.
      outgoing: the kernels that read it, each with the unit that each row reads, or else -1.
    """

    layer: keras.Layer
    activity: Any
    incoming: list[Any]
    outgoing: list[tuple[Any, np.ndarray]] = field(default_factory=list)


def hidden_layers(network: keras.Model) -> list[HiddenLayer]:
    """Those with an activation, whose units reach other layers unmixed with any other's."""
    found: list[HiddenLayer] = []
    mixed: set[HiddenLayer] = set()
    # By tensor: for each layer that it comes from, the unit at each index of its last axis.
    origins: dict[int, dict[HiddenLayer, np.ndarray]] = {}
    for op in getattr(network, "operations", ()):
        inputs, name = keras.tree.flatten(op.input), type(op).__name__
        sources = [origins.get(id(tensor), {}) for tensor in inputs]
        if isinstance(op, _WEIGHTED):
            for hidden, units in sources[0].items():
                hidden.outgoing += [(weight, units) for weight in op.weights if weight.ndim > 1]
            active = getattr(op, "activation", None) not in (None, keras.activations.linear)
            found.append(HiddenLayer(op, op.output if active else None, list(op.weights)))
            origins[id(op.output)] = {found[-1]: np.arange(op.output.shape[-1])}
        elif name == "Concatenate" and op.axis in (-1, len(op.output.shape) - 1):
            origins[id(op.output)] = _side_by_side(sources, [t.shape[-1] for t in inputs])
        elif name in _UNIT_BY_UNIT or (isinstance(op, _NORMS) and len(sources[0]) == 1):
            width = op.output.shape[-1]  # flattening repeats the channels
            origins[id(op.output)] = {h: np.resize(u, width) for h, u in sources[0].items()}
            for hidden in (hidden for hidden in sources[0] if hidden.activity is None):
                hidden.incoming += getattr(op, "weights", [])
                hidden.activity = op.output if name in _ACTIVATIONS else None
        else:
            mixed.update(*sources)
    if usable := [h for h in found if h.outgoing and h.activity is not None and h not in mixed]:
        return usable
    raise LayoutError(
        "A variant needs the network's hidden units, and none can be told apart in this one. Use a"
        " functional Keras model with a hidden Dense or Conv2D layer, and no model inside it."
    )


def _side_by_side(
    sources: list[dict[HiddenLayer, np.ndarray]], widths: list[int]
) -> dict[HiddenLayer, np.ndarray]:
    return {
        hidden: np.concatenate(
            [source.get(hidden, np.full(n, -1)) for source, n in zip(sources, widths, strict=True)]
        )
        for source in sources
        for hidden in source
    }
