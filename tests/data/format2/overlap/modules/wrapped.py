import gin
import gymnasium


@gin.configurable
def normalized():
    return gymnasium.wrappers.NormalizeObservation(gymnasium.make("CartPole-v1"))
