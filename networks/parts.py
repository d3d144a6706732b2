"""Takes a flattened `Dict` observation apart again, inside the network."""

import itertools
from collections.abc import Mapping
from typing import Any

import gin
from gymnasium import spaces
from keras import ops

from networks.layers import Part
from networks.layout import LayoutError
from networks.torsos import ObservationError, Torso, mlp_torso


def split(observations: Any, parts: spaces.Dict) -> dict[Any, Any]:
    """[B, F] -> by key, [B, ...]. A `Box` gets its shape back, and any other space stays flat."""
    starts = itertools.accumulate(map(spaces.flatdim, parts.values()), initial=0)
    return {
        key: Part(start, _box(space))(observations)
        for start, (key, space) in zip(starts, parts.items(), strict=False)
    }


def features_of(torso: Torso, observations: Any, parts: spaces.Dict | None) -> Any:
    if parts is None:
        return torso(observations)
    try:
        return torso(split(observations, parts))
    except AttributeError as error:
        if "'dict' object" not in str(error):
            raise
        raise LayoutError(
            "With Runner.flatten_observations = False, the torso gets a dict, which this one does"
            " not take. Bind the torso to @dict_torso, as in q_network.torso = @dict_torso."
        ) from None


def _box(space: spaces.Space) -> Any:
    return space if isinstance(space, spaces.Box) and space.shape else spaces.flatten_space(space)


@gin.configurable(denylist=["observations"])
def dict_torso(
    observations: Any, torsos: Mapping[str, Torso] | None = None, others: Torso = mlp_torso
) -> Any:
    """Gives each part of a `Dict` observation a torso, and joins their features.

    Args:
      torsos: by key, such as {'image': @conv_torso}.
      others: the torso for each part that is not named there.
    """
    if not isinstance(observations, dict):
        raise ObservationError(
            "dict_torso needs Dict observations, and Runner.flatten_observations = False"
        )
    torsos = torsos or {}
    if unknown := [key for key in torsos if key not in observations]:
        raise ObservationError(
            f"dict_torso.torsos names {unknown[0]!r}, but the keys are {list(observations)}"
        )
    features = [torsos.get(key, others)(part) for key, part in observations.items()]
    return ops.concatenate(features, axis=1)
