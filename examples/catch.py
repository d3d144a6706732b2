"""Catch, as a tensor environment: a ball falls, and a paddle on the bottom row must meet it."""

import gymnasium
import numpy as np
import tensorflow as tf

from runners.environments.tensor import TensorEnvironment, as_gymnasium

State = tuple[tf.Tensor, tf.Tensor, tf.Tensor]


class Catch(TensorEnvironment):
    """The state is the ball's column and height, and the paddle's column, each int32 [N]."""

    action_space = gymnasium.spaces.Discrete(3)  # left, stay, right
    draws = 1

    def __init__(self, size: int = 5) -> None:
        self.size = size
        self.observation_space = gymnasium.spaces.Box(0, 1, (3 * size,), np.float32)

    def reset(self, random: tf.Tensor) -> State:
        ball = tf.cast(random[:, 0] * self.size, tf.int32)
        return ball, tf.fill(ball.shape, self.size - 1), tf.fill(ball.shape, self.size // 2)

    def step(
        self, state: State, actions: tf.Tensor, random: tf.Tensor
    ) -> tuple[State, tf.Tensor, tf.Tensor]:
        ball, height, paddle = state
        paddle = tf.clip_by_value(paddle + actions - 1, 0, self.size - 1)
        landed = height == 1
        rewards = tf.where(landed, tf.where(ball == paddle, 1.0, -1.0), 0.0)
        return (ball, height - 1, paddle), rewards, landed

    def observe(self, state: State) -> tf.Tensor:
        return tf.concat([tf.one_hot(part, self.size) for part in state], axis=1)


gymnasium.register("Catch-v0", as_gymnasium(Catch))
