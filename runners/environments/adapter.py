"""Translates between an environment's spaces and the plain ones that agents use."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import Env, spaces

from agents.errors import ConfigError
from agents.task import Observations
from runners.environments import parts


class Adapter:
    """Agents see uint8 or float32 arrays, and act with indices from 0 or a flat float32 vector.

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
        self._dtype, self._shape = box.dtype, box.shape
        self.action_space: spaces.Discrete | spaces.MultiDiscrete | spaces.Box
        self._start: int | None = None
        if isinstance(action_space, spaces.Discrete):
            self.action_space, self._start = (
                spaces.Discrete(action_space.n),
                int(action_space.start),
            )
        elif isinstance(action_space, spaces.MultiDiscrete):
            self.action_space = spaces.MultiDiscrete(action_space.nvec.ravel())
        elif isinstance(action_space, spaces.Box) and action_space.dtype.kind == "f":
            self.action_space = _float_box(action_space.low.ravel(), action_space.high.ravel())
        else:
            raise ConfigError(
                f"The game's actions are {action_space}. Wrap the environment so that they are"
                " Discrete, MultiDiscrete, or a Box of floats."
            )

    @classmethod
    def of(cls, env: Env) -> "Adapter":
        return cls(*(getattr(env, f"{name}_space", None) for name in ("observation", "action")))  # type: ignore[arg-type]

    def observation(self, raw: Any) -> np.ndarray:
        """A copy, since an environment may reuse its array. Raises `parts.Misfit`."""
        if self._flatten:
            space = self.raw_observations
            return np.asarray(spaces.flatten(space, parts.checked(space, raw)), np.float32)
        if type(raw) is np.ndarray and raw.dtype is self._dtype and raw.shape == self._shape:
            return raw.copy()
        return parts.array(self.raw_observations, raw, self._dtype)

    def observations(self, raw: Any, info: Any, first: Any) -> tuple[Observations, bool]:
        """What a user hands a policy, as a batch, and whether that was a single observation."""
        rows = parts.rows(self.raw_observations, raw)
        try:
            batch = np.array([self.observation(row) for row in ([raw] if rows is None else rows)])
        except parts.Misfit as misfit:
            raise ConfigError(
                f"The policy was given {misfit}. Pass one observation, a list of them, or a vector"
                " environment's batch."
            ) from None
        if not len(batch):
            raise ConfigError("The policy was given an empty batch. Pass at least one observation.")
        if not np.isfinite(batch).all():
            raise ConfigError("The policy was given a NaN or an infinity. Pass finite numbers.")
        count = len(batch)
        if isinstance(info, Mapping):
            info = [info] if rows is None else [_row(info, i, count) for i in range(count)]
        first = np.ravel(True if first is None else first)
        if len(first) not in (1, count) or (info is not None and len(info) != count):
            raise ConfigError(
                f"The policy was given {count} observations. Pass an info and a first for each."
            )
        first = np.full(count, first, bool)
        return Observations(np.arange(count), batch, first=first, infos=info), rows is None

    def action(self, action: Any) -> Any:
        if self._start is not None:
            return int(action) + self._start
        space = self.raw_actions
        if isinstance(space, spaces.MultiDiscrete):
            return np.array(action, space.dtype).reshape(space.shape) + space.start
        assert isinstance(space, spaces.Box)
        # A float32 bound can lie just outside its float64 original.
        raw = np.array(action, space.dtype).reshape(space.shape)
        return np.minimum(np.maximum(raw, space.low), space.high)


def _row(info: Mapping[str, Any], i: int, count: int) -> dict[str, Any]:
    """One environment's share of a vector environment's `info`, in which `_key` says who has it."""
    row = {}
    for key, column in info.items():
        is_flags = str(key).startswith("_") and key[1:] in info
        if not isinstance(column, Mapping) and np.shape(column)[:1] != (count,):
            raise ConfigError(
                f"The policy was given {count} observations, and info[{key!r}] has no row for each."
                " Pass a vector environment's info, or a list of infos."
            )
        if not is_flags and info.get(f"_{key}", [True] * count)[i]:
            row[key] = _row(column, i, count) if isinstance(column, Mapping) else column[i]
    return row


def _float_box(low: np.ndarray, high: np.ndarray) -> spaces.Box:
    with np.errstate(over="ignore"):
        return spaces.Box(low.astype(np.float32), high.astype(np.float32), dtype=np.float32)
