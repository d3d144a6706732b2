"""A Q-network is a torso and a head."""

from collections.abc import Callable
from typing import Annotated, Any

import gin
import keras

from networks.heads import Head, linear_head
from networks.torsos import Torso, nature_torso


@gin.configurable(allowlist=["torso", "head", "feature_loss"])
def q_network(
    num_actions: int,
    observation_shape: tuple[int, ...],
    observation_dtype: str,
    torso: Torso = nature_torso,
    head: Head = linear_head,
    feature_loss: Callable[[Annotated[Any, "features"]], Any] | None = None,
) -> keras.Model:
    """Observations -> action values.

    Args:
      torso: observations -> features.
      head: features, number of actions -> outputs.
      feature_loss: passes the features through and adds a loss, as `@decorrelation` does.
    """
    observations = keras.Input(observation_shape, dtype=observation_dtype)
    features = torso(observations)
    if feature_loss is not None:
        features = feature_loss(features)
    return keras.Model(observations, head(features, num_actions))
