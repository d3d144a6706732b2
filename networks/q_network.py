"""A Q-network is a torso and a head."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

import gin
import keras
import numpy as np
from keras import ops

from networks.heads import Head, linear, linear_head
from networks.torsos import Initializer, Torso, nature_torso


class HeadError(ValueError):
    """A head cannot give what the agent needs."""


@gin.configurable(allowlist=["torso", "head", "feature_loss"])
def q_network(
    num_actions: int,
    observation_shape: tuple[int, ...],
    observation_dtype: str,
    torso: Torso = nature_torso,
    head: Head = linear_head,
    feature_loss: Callable[[Annotated[Any, "features"]], Any] | None = None,
    atoms: int | None = None,
    quantile_embedding_dim: int | None = None,
) -> keras.Model:
    """Observations -> action values, [B, A], or what a distributional agent asks for.

    Args:
      torso: observations -> features.
      head: features, number of actions -> outputs.
      feature_loss: passes the features through and adds a loss, as `@decorrelation` does.
      atoms: makes the outputs [B, A, atoms].
      quantile_embedding_dim: makes the model take (observations, fractions), the second [B, N],
        and give the return at each fraction, [B, A, N].
    """
    observations = keras.Input(observation_shape, dtype=observation_dtype)
    features = torso(observations)
    if feature_loss is not None:
        features = feature_loss(features)
    if quantile_embedding_dim is not None:
        fractions = keras.Input((None,), dtype="float32")
        embedded = cosine_embedding(fractions, features.shape[-1], quantile_embedding_dim)
        mixed = ops.cast(features, "float32")[:, None, :] * embedded
        # The head sees each pair of an observation and a fraction as one row.
        rows = head(ops.reshape(mixed, (-1, features.shape[-1])), num_actions)
        return keras.Model((observations, fractions), _ByObservation()(rows, fractions))
    if atoms is None:
        return keras.Model(observations, head(features, num_actions))
    if "atoms" not in inspect.signature(head).parameters:
        raise HeadError(
            f"q_network.head gives one value for each action, but this agent needs {atoms}. Give"
            " the head a parameter `atoms`, and return [batch, actions, atoms]."
        )
    return keras.Model(observations, head(features, num_actions, atoms=atoms))  # type: ignore[call-arg]


@gin.configurable(allowlist=["initializer"])
def cosine_embedding(
    fractions: Any, size: int, cosines: int, initializer: Initializer = "glorot_uniform"
) -> Any:
    """A ReLU layer on cos(pi * i * fraction), for i from 0. [B, N] -> [B, N, size]."""
    frequencies = np.pi * np.arange(cosines, dtype=np.float32)
    return ops.relu(linear(ops.cos(fractions[:, :, None] * frequencies), size, initializer))


class _ByObservation(keras.layers.Layer):
    """[B * N, A], given the fractions, [B, N] -> [B, A, N]."""

    def __init__(self) -> None:
        super().__init__(dtype="float32")

    def call(self, rows: Any, fractions: Any) -> Any:
        grouped = ops.reshape(rows, (*ops.shape(fractions), rows.shape[-1]))
        return ops.transpose(grouped, (0, 2, 1))
