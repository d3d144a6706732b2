import gin
import gymnasium
import keras
import numpy as np


class Spot(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1, (4, 10, 10))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(0)[0], {}

    def step(self, action):
        image = np.zeros((4, 10, 10), np.float32)
        image[:, self.np_random.integers(10)] = 1
        return image, float(action), False, False, {}


@gin.configurable
def spot():
    return Spot()


@gin.configurable(denylist=["observations"])
def normed_torso(observations):
    dense = keras.layers.Dense(4, kernel_regularizer="l2")
    return keras.layers.BatchNormalization()(dense(observations))


@gin.configurable
def normalized():
    return gymnasium.wrappers.NormalizeObservation(gymnasium.make("CartPole-v1"))
