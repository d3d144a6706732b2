"""A user's own environments."""

import os
import signal
import sys

import gin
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
            elif trouble == "exit":
                sys.exit(0)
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


class Level(gymnasium.Env):
    """Shows 2, 5 and 5, whose mean is 4 and variance 2. It pays for action 1."""

    observation_space = spaces.Box(0, 9, (1,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return np.float32([2]), {}

    def step(self, action):
        self.steps += 1
        return np.float32([5]), float(action), self.steps == 2, False, {}


class Counted(gymnasium.Wrapper):
    """A user's own lasting state: each reward gains a little for every step ever taken."""

    def __init__(self, env, gain):
        super().__init__(env)
        self.gain, self.totals = gain, {"steps": 0}

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        self.totals["steps"] += 1
        return observation, reward + self.gain * self.totals["steps"], *rest


@gin.configurable
def normalized(gain=0.0):
    env = gymnasium.wrappers.NormalizeObservation(Counted(Level(), gain))
    return gymnasium.wrappers.NormalizeReward(env) if gain else env
