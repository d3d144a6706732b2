"""Heads turn features into outputs. They compute in float32, whatever the torso does.

A distributional agent passes `atoms`, and gets that many outputs for each action: [B, A, atoms].
"""

from collections.abc import Callable, Sequence
from typing import Any

import gin
import keras
from keras import ops

from networks.layers import NoisyDense
from networks.torsos import Initializer, Size, fresh

Head = Callable[[Any, int], Any]


def linear(
    features: Any, size: int, initializer: Initializer = "glorot_uniform", noisy: bool = False
) -> Any:
    if noisy:
        return NoisyDense(size, dtype="float32")(features)
    layer = keras.layers.Dense(size, kernel_initializer=fresh(initializer), dtype="float32")
    return layer(features)


def _stream(
    x: Any, size: int, atoms: int | None, hidden: Sequence[int], initializer: Initializer,
    noisy: bool,
) -> Any:  # fmt: skip
    for width in hidden:
        x = ops.relu(linear(x, width, initializer, noisy))
    x = linear(x, size * (atoms or 1), initializer, noisy)
    return x if atoms is None else ops.reshape(x, (-1, size, atoms))


@gin.configurable(denylist=["features", "num_actions", "atoms"])
def linear_head(
    features: Any,
    num_actions: int,
    initializer: Initializer = "glorot_uniform",
    hidden: Sequence[Size] = (),
    noisy: bool = False,
    atoms: int | None = None,
) -> Any:
    """One value for each action. [B, F] -> [B, A].

    Args:
      initializer: a Keras initializer, or its name. Noisy layers have their own.
      hidden: the sizes of ReLU layers before the output.
      noisy: whether the head's layers are noisy (Fortunato et al., 2018).
    """
    return _stream(features, num_actions, atoms, hidden, initializer, noisy)


@gin.configurable(denylist=["features", "num_actions", "atoms"])
def dueling_head(
    features: Any,
    num_actions: int,
    centred: bool = True,
    initializer: Initializer = "glorot_uniform",
    hidden: Sequence[Size] = (),
    noisy: bool = False,
    atoms: int | None = None,
) -> Any:
    """Q = V + A - mean(A) (Wang et al., 2016), or V + A if not `centred`. [B, F] -> [B, A].

    The other settings are those of `linear_head`. V and A have hidden layers of their own.
    """
    value = _stream(features, 1, atoms, hidden, initializer, noisy)
    advantages = _stream(features, num_actions, atoms, hidden, initializer, noisy)
    if centred:
        advantages = advantages - ops.mean(advantages, axis=1, keepdims=True)
    return value + advantages
