"""A stored policy as one TensorFlow function, from the environment's own spaces to its actions."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from gymnasium import spaces

from agents.errors import ConfigError
from runners.environments import parts
from runners.exporting.scaling import Scaling
from runners.run.loading import Run


def _inputs(space: spaces.Space) -> Iterator[tuple[str, Any]]:
    """The name of the input for each part of an observation, and its space."""
    for path, part in parts.leaves(space):
        if not isinstance(part, parts.ARRAYS):
            raise ConfigError(
                f"A graph cannot take {part!s:.80}. Wrap the game so that it is a Box."
            )
        keys = (re.sub("[^a-z0-9]", "_", str(key).lower()) for key in path)
        yield "_".join(["observations", *keys]), part


def _dtype(space: Any) -> tf.DType:
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return tf.int64
    return tf.uint8 if space.dtype == np.uint8 else tf.float32


def _flat(values: tf.Tensor, space: Any) -> tf.Tensor:
    """What `gymnasium.spaces.flatten` makes of each row."""
    rows = tf.reshape(values, [-1, int(np.prod(space.shape))])
    if _dtype(space) != tf.int64:
        return tf.cast(rows, tf.float32)
    counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
    starts = np.ravel(space.start)
    hot = [rows[:, i : i + 1] == np.arange(n) + starts[i] for i, n in enumerate(counts)]
    return tf.cast(tf.concat(hot, axis=1), tf.float32)


class PolicyGraph:
    """`function` takes `inputs`, and gives a dict of `outputs`. Both are in their public order."""

    def __init__(self, run: Run, scaling: Scaling | None) -> None:
        self._adapter, self._policy = run.experiment.adapter, run.deterministic_policy
        self._scaling = scaling
        self._parts = list(_inputs(scaling.space if scaling else self._adapter.raw_observations))
        states = [f"state_{name}" for name in self._policy.initial]
        states = ["state"] if len(states) == 1 else states
        self.inputs = [tf.TensorSpec((None, *s.shape), _dtype(s), name) for name, s in self._parts]
        others = zip(self._policy.specs[1:], [*states, "mask"], strict=False)
        self.inputs += [tf.TensorSpec.from_spec(spec, name) for spec, name in others]
        self.outputs = ["actions", *(f"next_{name}" for name in states)]
        if len(dict(self._parts)) < len(self._parts):
            raise ConfigError("Two keys of the observations differ only in case or punctuation.")
        self.function = tf.function(self._act, input_signature=self.inputs)

    def _act(self, *tensors: tf.Tensor) -> dict[str, tf.Tensor]:
        given, rest = tensors[: len(self._parts)], tensors[len(self._parts) :]
        raw = self._adapter.raw_observations
        if self._scaling:
            scaled = (tf.cast(given[0], tf.float32) - self._scaling.mean) / self._scaling.deviation
            observations = tf.reshape(scaled, [-1, *self._adapter.observation_space.shape])
        elif isinstance(raw, spaces.Box) and raw.shape:
            observations = given[0]
        else:
            flat = [_flat(part, space) for part, (_, space) in zip(given, self._parts, strict=True)]
            observations = tf.concat(flat, axis=1)
        actions, *state = self._policy.step(observations, *rest)
        space: Any = self._adapter.raw_actions
        actions = tf.reshape(actions, [-1, *space.shape])
        if not isinstance(space, spaces.Box):
            actions = tf.cast(actions, tf.int64) + np.int64(space.start)
        return dict(zip(self.outputs, [actions, *state], strict=True))

    def examples(self, rows: int = 3) -> dict[str, np.ndarray]:
        """Valid values for each input."""
        values: list[Any] = []
        for _, space in self._parts:
            space.seed(0)
            values.append([np.clip(space.sample(), -255, 255) for _ in range(rows)])
        values += [[initial] * rows for initial in self._policy.initial.values()]
        values += [np.ones((rows, self.inputs[-1].shape[-1] or 1))]
        pairs = zip(self.inputs, values, strict=False)
        return {spec.name: np.array(value, spec.dtype.as_numpy_dtype) for spec, value in pairs}
