"""A Q-network is a torso and a head."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

import gin
import keras
import numpy as np
from keras import ops

from networks.heads import Head, linear, linear_head
from networks.layers import Core
from networks.parts import features_of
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
    memory_size: int | None = None,
    observation_parts: Any = None,
) -> keras.Model:
    """Observations -> action values, [B, A], or what a distributional agent asks for.

    Args:
      torso: observations -> features.
      head: features, number of actions -> outputs.
      feature_loss: passes the features through and adds a loss, as `@decorrelation` does.
      atoms: makes the outputs [B, A, atoms].
      quantile_embedding_dim: makes the model take (observations, fractions), the second [B, N],
        and give the return at each fraction, [B, A, N].
      memory_size: puts a GRU before the head. The model then takes the observations of T steps of
        B sequences, [B * T, ...], the state, [B, memory_size], and which steps are real, [B, T].
        It gives the outputs, [B * T, ...], and the state after them.
      observation_parts: the `Dict` space of the flat observations. The torso then gets a dict.
    """
    observations = keras.Input(observation_shape, dtype=observation_dtype)
    features = features_of(torso, observations, observation_parts)
    x = features if feature_loss is None else feature_loss(features)
    if quantile_embedding_dim is not None:
        fractions = keras.Input((None,), dtype="float32")
        embedded = cosine_embedding(fractions, x.shape[-1], quantile_embedding_dim)
        mixed = ops.cast(x, "float32")[:, None, :] * embedded
        # The head sees each pair of an observation and a fraction as one row.
        rows = head(ops.reshape(mixed, (-1, x.shape[-1])), num_actions)
        model = keras.Model((observations, fractions), _ByObservation()(rows, fractions))
    elif memory_size is not None:
        state, real = keras.Input((memory_size,)), keras.Input((None,), dtype="bool")
        x, after = Core(memory_size)(x, state, real)
        model = keras.Model(
            (observations, state, real), (_head(head, x, num_actions, atoms), after)
        )
    else:
        model = keras.Model(observations, _head(head, x, num_actions, atoms))
    model.features = features
    return model


def _head(head: Head, features: Any, num_actions: int, atoms: int | None) -> Any:
    if atoms is None:
        return head(features, num_actions)
    if "atoms" not in inspect.signature(head).parameters:
        raise HeadError(
            f"q_network.head gives one value for each action, but this agent needs {atoms}. Give"
            " the head a parameter `atoms`, and return [batch, actions, atoms]."
        )
    return head(features, num_actions, atoms=atoms)  # type: ignore[call-arg]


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
