"""Small games and wrappers that put the boundary to the test."""

import collections

import gin
import gymnasium
import numpy as np
from gymnasium import spaces, wrappers

import agents


class Doors(gymnasium.Env):
    """Shows 50 at one of two doors, and 40 at the other. Each of 4 steps pays `pay`."""

    action_space = spaces.Discrete(2)

    def __init__(self, keys=("north", "south"), pay=3.0):
        self.observation_space = spaces.Dict([(key, spaces.Box(40, 50, (1,))) for key in keys])
        self.pay = pay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.seen(), {}

    def step(self, action):
        self.steps += 1
        return self.seen(), self.pay, self.steps == 4, False, {}

    def seen(self):
        values = self.np_random.permutation(np.float32([[40], [50]]))
        return dict(zip(sorted(self.observation_space), values, strict=True))


gymnasium.register("Doors-v0", "my_games:Doors")


class Centred(gymnasium.Wrapper):
    """Takes the mean of what it has seen from each observation."""

    def __init__(self, env):
        super().__init__(env)
        self.recent = collections.deque(maxlen=50)

    def step(self, action):
        observation, *rest = self.env.step(action)
        self.recent.append(observation)
        return observation - np.mean(self.recent, axis=0), *rest


class Visits(gymnasium.Wrapper):
    """Pays a bonus for seldom seen observations, and leaves them as they are."""

    def __init__(self, env):
        super().__init__(env)
        self.visits = {}

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        key = tuple(observation.round(1).tolist())
        self.visits[key] = self.visits.get(key, 0) + 1
        return observation, reward + 1 / self.visits[key], *rest


_WRAPPERS = {
    "normalized": wrappers.NormalizeObservation,
    "clipped": lambda env: wrappers.TransformObservation(env, lambda x: x.clip(-5, 5), None),
    "scaled": wrappers.NormalizeReward,
    "timed": wrappers.RecordEpisodeStatistics,
    "centred": Centred,
    "visits": Visits,
}
_ONLY = Doors()


@gin.configurable
def wrapped(names=()):
    env = wrappers.FlattenObservation(gymnasium.make("Doors-v0"))
    for name in names:
        env = _WRAPPERS[name](env)
    return env


@gin.configurable
def one_object():
    return wrappers.TimeLimit(_ONLY, 9)


@gin.configurable
class Careful(agents.DQNAgent):
    """Takes the other action where the pole leans past `angle`: in training, or always."""

    def __init__(self, *args, angle=0.0, always=True, **kwargs):
        super().__init__(*args, **kwargs)
        self.angle, self.always = angle, always

    def _actions_for(self, turn):
        turn.rng.random()
        actions = super()._actions_for(turn)
        if turn.training or self.always:
            return np.where(turn.observations[:, 2] > self.angle, 1 - actions, actions)
        return actions


class Dials(gymnasium.Env):
    """One step. Each dial pays 1 at its own setting: -1 for the first, and 7 for the second."""

    observation_space = gymnasium.spaces.Box(0, 1, (2,))
    action_space = gymnasium.spaces.MultiDiscrete([2, 3], start=[-1, 5])

    def reset(self, *, seed=None, options=None):
        return np.ones(2, np.float32), {}

    def step(self, action):
        assert action in self.action_space
        right = int(np.sum(action == [-1, 7]))
        return np.ones(2, np.float32), float(right), True, False, {"is_success": right == 2}


gymnasium.register("Dials-v0", Dials)
