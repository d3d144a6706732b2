"""Hindsight experience replay (Andrychowicz et al., 2017), and the paper's bit-flipping task."""

from typing import Any

import gin
import gymnasium
import numpy as np
from gymnasium import spaces

from agents import DQNAgent, Transitions


class BitFlip(gymnasium.Env):
    """An action flips one bit. Each step costs 1, until the bits are the goal's."""

    def __init__(self, bits: int = 15) -> None:
        self._bits = bits
        state = spaces.MultiBinary(bits)
        self.observation_space = spaces.Dict(achieved_goal=state, desired_goal=state)
        self.action_space = spaces.Discrete(bits)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._state, self._goal = self.np_random.integers(2, size=(2, self._bits), dtype=np.int8)
        self._steps = 0
        return self._observation(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._state[action] ^= 1
        self._steps += 1
        won = bool((self._state == self._goal).all())
        return self._observation(), won - 1.0, won, self._steps >= self._bits, {"is_success": won}

    def _observation(self) -> dict[str, np.ndarray]:
        return {"achieved_goal": self._state.copy(), "desired_goal": self._goal}


gymnasium.register("BitFlip-v0", BitFlip)  # type: ignore[arg-type]


@gin.configurable
class HindsightAgent(DQNAgent):
    """Stores each step `goals` more times, as if a later state of its episode had been the goal."""

    def __init__(self, *args: Any, goals: int = 4, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.goals = goals

    def _after_episode(self, episode: Transitions) -> None:
        super()._after_episode(episode)
        achieved, desired = map(self.task.columns, ("achieved_goal", "desired_goal"))
        reached, length = episode.next_observations[:, achieved], len(episode.rewards)
        for _ in range(self.goals):
            goals = reached[self.rng.integers(np.arange(length), length)]
            before, after = episode.observations.copy(), episode.next_observations.copy()
            before[:, desired] = after[:, desired] = goals
            won = (reached == goals).all(axis=1)
            self.add_transitions(
                episode._replace(
                    observations=before, next_observations=after, rewards=won - 1.0, terminated=won
                )
            )
