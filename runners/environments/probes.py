"""Small tasks that each need one ability: deep exploration, memory, or doubt about luck."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

_Reset = tuple[np.ndarray, dict[str, Any]]
_Step = tuple[np.ndarray, float, bool, bool, dict[str, Any]]


def register() -> None:
    for name in ("DeepSea", "Cue", "Casino", "BlindCartPole"):
        if f"Gimlet/{name}-v0" not in gymnasium.registry:
            limit = 500 if name == "BlindCartPole" else None
            gymnasium.register(f"Gimlet/{name}-v0", f"{__name__}:{name}", max_episode_steps=limit)


class _Probe(gymnasium.Env):
    """Counts the steps of an episode. A subclass says what is seen, and what a step pays."""

    def __init__(self, size: int, actions: int = 2) -> None:
        self.observation_space = spaces.Box(-1, 1, (size,), np.float32)
        self.action_space = spaces.Discrete(actions)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> _Reset:
        super().reset(seed=seed)
        self.time = 0
        self._begin()
        return self._seen(), {}

    def step(self, action: int) -> _Step:
        reward, over = self._take(action)
        self.time += 1
        return self._seen(), float(reward), bool(over), False, {}

    def _begin(self) -> None:
        pass

    def _seen(self) -> np.ndarray:
        raise NotImplementedError

    def _take(self, action: int) -> tuple[float, bool]:
        """The reward, and whether the episode ends."""
        raise NotImplementedError


class DeepSea(_Probe):
    """Osband et al. (2019). Going right costs a little, and doing so at every step pays 1.

    Which action goes right differs from cell to cell, and follows from `layout`.
    """

    def __init__(self, size: int = 14, layout: int = 0) -> None:
        super().__init__(size * size)
        self.size = size
        self.right = np.random.default_rng(layout).integers(2, size=(size, size))

    def _begin(self) -> None:
        self.column = 0

    def _seen(self) -> np.ndarray:
        return np.float32(np.arange(self.size**2) == self.time * self.size + self.column)  # type: ignore[return-value]

    def _take(self, action: int) -> tuple[float, bool]:
        right = action == self.right[self.time, self.column]
        reward = right * ((self.column == self.size - 1) - 0.01 / self.size)
        self.column = min(self.column + 1, self.size - 1) if right else max(self.column - 1, 0)
        return reward, self.time == self.size - 1


class Cue(_Probe):
    """The first observation shows an action. Taking it `delay` steps later pays 1, the other -1."""

    def __init__(self, delay: int = 10) -> None:
        super().__init__(2)
        self.delay = delay

    def _begin(self) -> None:
        self.cue = self.np_random.integers(2)

    def _seen(self) -> np.ndarray:
        shown = 2 * self.cue - 1 if self.time == 0 else 0
        return np.array([shown, self.time == self.delay], np.float32)

    def _take(self, action: int) -> tuple[float, bool]:
        asked = self.time == self.delay
        return asked * (1 if action == self.cue else -1), asked


class Casino(_Probe):
    """A door, then one of several bets, which all pay noise around -0.1. Action 0 stays outside.

    After Sutton and Barto (2018), example 6.7. Going in is worth -0.1 times the discount.
    """

    def __init__(self, bets: int = 8, deviation: float = 1.0) -> None:
        super().__init__(3, bets)
        self.deviation = deviation

    def _seen(self) -> np.ndarray:
        return np.eye(3, dtype=np.float32)[self.time]

    def _take(self, action: int) -> tuple[float, bool]:
        if self.time == 0:
            return 0.0, action == 0
        return self.np_random.normal(-0.1, self.deviation), True


def BlindCartPole(render_mode: str | None = None) -> gymnasium.Env:
    """CartPole that shows the cart's position and the pole's angle, and neither velocity."""
    env = gymnasium.make("CartPole-v1", render_mode=render_mode).unwrapped
    high = env.observation_space.high[::2]  # type: ignore[attr-defined]
    return gymnasium.wrappers.TransformObservation(env, lambda x: x[::2], spaces.Box(-high, high))
