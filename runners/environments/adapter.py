"""Translates between an environment's spaces and the plain ones that agents use."""

from typing import Any

import numpy as np
from gymnasium import Env, spaces

from agents.errors import ConfigError


class Adapter:
    """Agents see uint8 or float32 arrays, and act with an index from 0 or a flat float32 vector.

    Observations that are not a `Box` are flattened, with `Discrete` parts one-hot.
    """

    def __init__(self, observation_space: spaces.Space, action_space: spaces.Space) -> None:
        for name, space in (("observation", observation_space), ("action", action_space)):
            if not isinstance(space, spaces.Space):
                raise ConfigError(
                    f"The game's {name}_space is {space!r:.60}. Make it one of gymnasium.spaces,"
                    " and not of the old Gym's."
                )
        self.raw_observations = observation_space
        self.raw_actions = action_space
        self._flatten = not isinstance(observation_space, spaces.Box) or not observation_space.shape
        box = observation_space
        if self._flatten:
            if not observation_space.is_np_flattenable:
                raise ConfigError(
                    f"The game's observations, {observation_space}, have no fixed size. Wrap the"
                    " environment so that they do."
                )
            box = spaces.flatten_space(observation_space)
        assert isinstance(box, spaces.Box)
        if self._flatten or box.dtype != np.uint8:
            box = _float_box(box.low, box.high)
        self.observation_space = box
        self.action_space: spaces.Discrete | spaces.Box
        self._start: int | None = None
        if isinstance(action_space, spaces.Discrete):
            self.action_space, self._start = (
                spaces.Discrete(action_space.n),
                int(action_space.start),
            )
        elif isinstance(action_space, spaces.Box) and action_space.dtype.kind == "f":
            self.action_space = _float_box(action_space.low.ravel(), action_space.high.ravel())
        else:
            raise ConfigError(
                f"The game's actions are {action_space}. Wrap the environment so that they are"
                " Discrete, or a Box of floats."
            )

    @classmethod
    def of(cls, env: Env) -> "Adapter":
        return cls(*(getattr(env, f"{name}_space", None) for name in ("observation", "action")))  # type: ignore[arg-type]

    def observation(self, raw: Any) -> np.ndarray:
        """A copy, since an environment may reuse its array."""
        try:
            flat = spaces.flatten(self.raw_observations, raw) if self._flatten else raw
            observation = np.array(flat, self.observation_space.dtype, order="C")
        except (LookupError, TypeError, ValueError, OverflowError):
            raise self._misfit(f"the observation {raw!r:.80}") from None
        if observation.itemsize == 1 and getattr(raw, "dtype", None) != np.uint8:
            lost = np.abs(observation - np.asarray(raw, float)).max()
            if lost >= 1 or (lost and observation.max() <= 1):  # more than rounding
                raise self._misfit(f"values from {np.min(raw):g} to {np.max(raw):g}, not as uint8")
        return observation

    def _misfit(self, given: str) -> ConfigError:
        return ConfigError(
            f"The game gave {given}, but its observation_space says {self.raw_observations}."
            " Make the two agree."
        )

    def is_single(self, raw: Any) -> bool:
        """Whether `raw` is one observation, and not a batch of them."""
        space = self.raw_observations
        if isinstance(space, spaces.Dict | spaces.Tuple):
            return not isinstance(raw, list)
        return np.shape(raw) == space.shape

    def action(self, action: Any) -> Any:
        if self._start is not None:
            return int(action) + self._start
        space = self.raw_actions
        assert isinstance(space, spaces.Box)
        # A float32 bound can lie just outside its float64 original.
        raw = np.array(action, space.dtype).reshape(space.shape)
        return np.minimum(np.maximum(raw, space.low), space.high)


def _float_box(low: np.ndarray, high: np.ndarray) -> spaces.Box:
    with np.errstate(over="ignore"):
        return spaces.Box(low.astype(np.float32), high.astype(np.float32), dtype=np.float32)
