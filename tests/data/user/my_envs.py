"""A user's own environments."""

import os
import signal

import gymnasium
import numpy as np
from gymnasium import spaces


class Odd(gymnasium.Env):
    """Pays for the highest action, and insists on valid ones. Episodes last five steps."""

    def __init__(self, observation_space, action_space):
        self.observation_space = observation_space
        self.action_space = action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.steps = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.steps += 1
        return self.observation_space.sample(), float(np.sum(action)), self.steps == 5, False, {}


class Troubled(gymnasium.Wrapper):
    """Any game, with the trouble that the variable TROUBLE names at this process's n-th step."""

    total_steps = 0

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        Troubled.total_steps += 1
        trouble, _, step = os.environ.get("TROUBLE", ":0").partition(":")
        if trouble == "noise":
            observation = observation + np.float32(np.random.default_rng().random() * 1e-3)
        if Troubled.total_steps == int(step):
            if trouble == "reward":
                reward = float("nan")
            elif trouble == "observation":
                observation = observation * np.inf
            elif trouble == "exception":
                raise KeyError("the user's own bug")
            else:
                os.killpg(0, getattr(signal, trouble))
        return observation, reward, *rest


def _register(name, observation_space, action_space):
    gymnasium.register(name, lambda: Odd(observation_space, action_space))


_register("Grid-v0", spaces.Discrete(5, start=2), spaces.Discrete(3, start=-1))
_register(
    "Dict-v0",
    spaces.Dict(cell=spaces.Discrete(3), speed=spaces.Box(-1, 1, (2,), np.float64)),
    spaces.Discrete(2, start=7),
)
_register(
    "Wide-v0",
    spaces.Box(-1, 1, (3,), np.float64),
    spaces.Box(np.float32([0, -1]), np.float32([10, 1])),
)
_register("Noise-v0", spaces.Box(0, 255, (84, 84, 3), np.uint8), spaces.Discrete(2))
gymnasium.register("TroubledPole-v0", lambda: Troubled(gymnasium.make("CartPole-v1")))
