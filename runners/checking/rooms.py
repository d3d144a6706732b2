"""Tiny tasks with known answers. Each state is a room, with observations of any wanted space."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces

GAMMA = 0.5
ACTIONS = 2


class Room(NamedTuple):
    rewards: tuple[float, float]
    """For each of the two actions."""
    value: float
    """The best action's return, with a discount of `GAMMA`."""
    leads_to: int | None = None
    """Another room's number, or None for a termination."""
    time_limit: bool = False


CONSTANT = (Room((1.0, 1.0), 1.0),)
POOR, RICH, LEFT, RIGHT, HALL, LOOP = range(6)
HOUSE = (
    Room((0.2, 0.2), 0.2),
    Room((0.8, 0.8), 0.8),
    Room((1.0, 0.0), 1.0),
    Room((0.0, 1.0), 1.0),
    Room((0.0, 0.0), GAMMA * 1.0, leads_to=RIGHT),
    Room((0.5, 0.5), 0.5 / (1 - GAMMA), leads_to=LOOP, time_limit=True),
)


def observation(space: spaces.Box, room: int) -> np.ndarray:
    """Every pixel of an image is the same, so that a shift or a crop keeps the room's identity."""
    channels = 1 if len(space.shape) == 2 else space.shape[-1]
    if channels >= 3:  # the room's number in binary
        levels = (room + 1 >> np.arange(channels) % 3) & 1
    else:
        levels = (room + 1) * np.array([1, 3][:channels]) % 7 / 6
    values = 50 + 150 * levels if space.dtype == np.uint8 else 2 * levels - 1
    return np.broadcast_to(values.astype(space.dtype), space.shape)


class Rooms(gymnasium.Env):
    """An episode starts in a random room.

    Every fourth time limit lets the episode go on. Otherwise an agent with a memory would never
    learn the value of the step behind one, from which it must bootstrap.
    """

    def __init__(self, space: spaces.Box, rooms: Sequence[Room]) -> None:
        self.observation_space = space
        self.action_space = spaces.Discrete(ACTIONS)
        self._rooms = rooms
        self._limits = 0
        self._observations = [observation(space, room).copy() for room in range(len(rooms))]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._here = int(self.np_random.integers(len(self._rooms)))
        return self._observations[self._here], {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        room = self._rooms[self._here]
        self._here = self._here if room.leads_to is None else room.leads_to
        reward, over = room.rewards[action], room.leads_to is None
        self._limits += room.time_limit
        cut = room.time_limit and self._limits % 4 > 0
        return self._observations[self._here], reward, over, cut, {}
