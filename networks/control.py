"""Actors, critics and policies for the agents outside the DQN family."""

import math
from typing import Annotated, Any

import gin
import keras
import numpy as np
from annotated_types import Gt
from keras import ops

from networks.heads import linear
from networks.layers import LogDeviation
from networks.parts import features_of
from networks.torsos import Torso, mlp_torso


def _to_bounds(x: Any, low: np.ndarray, high: np.ndarray) -> Any:
    return ops.tanh(x) * ((high - low) / 2) + (high + low) / 2


@gin.configurable(allowlist=["torso"])
def deterministic_actor(
    observations: Any, low: np.ndarray, high: np.ndarray, torso: Torso = mlp_torso
) -> Any:
    """An action within the bounds. [B, *shape] -> [B, D]."""
    return _to_bounds(linear(torso(observations), len(low)), low, high)


@gin.configurable(allowlist=["torso"])
def gaussian_actor(observations: Any, size: int, torso: Torso = mlp_torso) -> tuple[Any, Any]:
    """The mean and log deviation of a Gaussian. [B, *shape] -> [B, D], [B, D]."""
    features = torso(observations)
    return linear(features, size), ops.clip(linear(features, size), -20.0, 2.0)


@gin.configurable(allowlist=["torso"])
def action_value_network(observations: Any, actions: Any, torso: Torso = mlp_torso) -> Any:
    """Q(s, a). [B, *shape], [B, D] -> [B]."""
    flat = keras.layers.Flatten()(ops.cast(observations, "float32"))
    return linear(torso(ops.concatenate([flat, actions], axis=1)), 1)[:, 0]


@gin.configurable(allowlist=["torso"])
def evolution_policy(
    observations: Any,
    size: int,
    bounds: tuple[np.ndarray, np.ndarray] | None,
    torso: Torso = mlp_torso,
) -> Any:
    """The logits of `size` discrete actions or, given `bounds`, a continuous action."""
    outputs = linear(torso(observations), size)
    return outputs if bounds is None else _to_bounds(outputs, *bounds)


@gin.configurable(allowlist=["torso", "shared", "initial_deviation"])
def actor_critic_network(
    num_actions: int,
    observation_shape: tuple[int, ...],
    observation_dtype: str,
    continuous: bool,
    torso: Torso = mlp_torso,
    shared: bool = False,
    initial_deviation: Annotated[float, Gt(0)] = 1.0,
    observation_parts: Any = None,
) -> keras.Model:
    """Observations -> logits, [B, A], or means and log deviations, [B, 2D]; and values, [B].

    Args:
      torso: observations -> features.
      shared: whether the policy and the values have one torso, or one each.
      initial_deviation: of a continuous action, where its bounds are -1 and 1.
    """
    observations = keras.Input(observation_shape, dtype=observation_dtype)
    features = features_of(torso, observations, observation_parts)
    policy = linear(features, num_actions, keras.initializers.Orthogonal(0.01))
    if continuous:
        policy = LogDeviation(math.log(initial_deviation))(policy)
    critics = features if shared else features_of(torso, observations, observation_parts)
    model = keras.Model(observations, (policy, linear(critics, 1, "orthogonal")[:, 0]))
    model.features = features
    return model
