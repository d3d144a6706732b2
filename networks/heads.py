"""Heads turn features into outputs. They compute in float32, whatever the torso does.

A distributional agent passes `atoms`, and gets that many outputs for each action: [B, A, atoms].
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any

import gin
import keras
from annotated_types import Ge
from keras import ops

from networks.layers import NoisyDense
from networks.torsos import Initializer, Size, fresh

Head = Callable[[Any, int], Any]
Noise = Annotated[float, Ge(0)]


def linear(
    features: Any, size: int, initializer: Initializer = "glorot_uniform", noisy: bool = False,
    initial_noise: float = 0.5, bias: bool = True,
) -> Any:  # fmt: skip
    if noisy:
        return NoisyDense(size, initial_noise, dtype="float32")(features)
    layer = keras.layers.Dense(size, None, bias, fresh(initializer), dtype="float32")
    return layer(features)


def _hidden(x: Any, widths: Sequence[int], layer: Head) -> Any:
    for width in widths:
        x = ops.relu(layer(x, width))
    return x


def _outputs(x: Any, size: int, atoms: int | None, layer: Head) -> Any:
    x = layer(x, size * (atoms or 1))
    return x if atoms is None else ops.reshape(x, (-1, size, atoms))


@gin.configurable(denylist=["features", "num_actions", "atoms"])
def linear_head(
    features: Any,
    num_actions: int,
    initializer: Initializer = "glorot_uniform",
    hidden: Sequence[Size] = (),
    noisy: bool = False,
    atoms: int | None = None,
    initial_noise: Noise = 0.5,
    bias: bool = True,
) -> Any:
    """One value for each action. [B, F] -> [B, A].

    Args:
      initializer: a Keras initializer, or its name. Noisy layers have their own.
      hidden: the sizes of ReLU layers before the output.
      noisy: whether the head's layers are noisy (Fortunato et al., 2018).
      initial_noise: their sigma_0.
      bias: whether its layers have one. Noisy layers always do.
    """
    layer = partial(
        linear, initializer=initializer, noisy=noisy, initial_noise=initial_noise, bias=bias
    )
    return _outputs(_hidden(features, hidden, layer), num_actions, atoms, layer)


@gin.configurable(denylist=["features", "num_actions", "atoms"])
def dueling_head(
    features: Any,
    num_actions: int,
    centred: bool = True,
    initializer: Initializer = "glorot_uniform",
    hidden: Sequence[Size] = (),
    noisy: bool = False,
    atoms: int | None = None,
    initial_noise: Noise = 0.5,
    shared: Sequence[Size] = (),
) -> Any:
    """Q = V + A - mean(A) (Wang et al., 2016), or V + A if not `centred`. [B, F] -> [B, A].

    The other settings are those of `linear_head`. V and A each have their own `hidden` layers,
    after the `shared` ones.
    """
    layer = partial(linear, initializer=initializer, noisy=noisy, initial_noise=initial_noise)
    features = _hidden(features, shared, layer)
    value = _outputs(_hidden(features, hidden, layer), 1, atoms, layer)
    advantages = _outputs(_hidden(features, hidden, layer), num_actions, atoms, layer)
    if centred:
        advantages = advantages - ops.mean(advantages, axis=1, keepdims=True)
    return value + advantages
