"""Heads turn features into outputs. They compute in float32, whatever the torso does."""

from collections.abc import Callable
from typing import Any

import gin
import keras
from keras import ops

from networks.torsos import Initializer, fresh

Head = Callable[[Any, int], Any]


def linear(features: Any, size: int, initializer: Initializer = "glorot_uniform") -> Any:
    layer = keras.layers.Dense(size, kernel_initializer=fresh(initializer), dtype="float32")
    return layer(features)


@gin.configurable(denylist=["features", "num_actions"])
def linear_head(
    features: Any, num_actions: int, initializer: Initializer = "glorot_uniform"
) -> Any:
    """One value for each action. [B, F] -> [B, A]."""
    return linear(features, num_actions, initializer)


@gin.configurable(denylist=["features", "num_actions"])
def dueling_head(
    features: Any, num_actions: int, centred: bool = True,
    initializer: Initializer = "glorot_uniform",
) -> Any:  # fmt: skip
    """Q = V + A - mean(A) (Wang et al., 2016), or V + A if not `centred`. [B, F] -> [B, A]."""
    value = linear(features, 1, initializer)
    advantages = linear(features, num_actions, initializer)
    if centred:
        advantages = advantages - ops.mean(advantages, axis=1, keepdims=True)
    return value + advantages
