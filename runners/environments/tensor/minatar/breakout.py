"""Breakout: a ball goes diagonally between a paddle and three rows of bricks."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from runners.environments.tensor.minatar.bits import FULL, PLACES, SIZE, board, line, only
from runners.environments.tensor.minatar.game import LEFT, RIGHT, Game, steer

_WALL = 2 ** (3 * SIZE) - 1


class State(NamedTuple):
    paddle: tf.Tensor
    x: tf.Tensor
    y: tf.Tensor
    dx: tf.Tensor
    dy: tf.Tensor
    trail_x: tf.Tensor
    trail_y: tf.Tensor
    bricks: tf.Tensor  # the lines of rows 1 to 3, end to end in one number
    touching: tf.Tensor  # a ball that met a brick in the last step goes through the next


class Breakout(Game):
    channels = ("paddle", "ball", "trail", "brick")

    def _start(self, zero: tf.Tensor, random: tf.Tensor) -> State:
        from_left = random < 0.5
        x, y, dx = tf.where(from_left, 0, 9), zero + 3, tf.where(from_left, 1, -1)
        return State(zero + 4, x, y, dx, zero + 1, x, y, zero + _WALL, zero > 0)

    def _play(
        self, s: State, key: tf.Tensor, random: tf.Tensor
    ) -> tuple[State, tf.Tensor, tf.Tensor]:
        paddle = steer(s.paddle, key, (LEFT, RIGHT), 0, 9)
        x, y = tf.clip_by_value(s.x + s.dx, 0, 9), s.y + s.dy

        brick = s.bricks & only((y >= 1) & (y <= 3), line(SIZE * (y - 1) + x))
        breaks = (brick > 0) & ~s.touching
        bricks = tf.where((y == 9) & (s.bricks == 0), _WALL, s.bricks - only(breaks, brick))

        on_top = (y == 9) & (s.x == paddle)
        on_corner = (y == 9) & (x == paddle) & ~on_top
        dx = tf.where((x == s.x) | on_corner, -s.dx, s.dx)
        bounces = (y < 0) | breaks | on_top | on_corner
        y, dy = tf.where(bounces, s.y, y), tf.where(bounces, -s.dy, s.dy)
        return State(paddle, x, y, dx, dy, s.x, s.y, bricks, brick > 0), breaks, y == 9

    def _boards(self, s: State) -> list[tf.Tensor]:
        lines = tf.bitwise.right_shift(s.bricks, SIZE * np.clip(PLACES - 1, 0, 2)) & FULL
        return [
            board(line(s.paddle), 9),
            board(line(s.x), s.y),
            board(line(s.trail_x), s.trail_y),
            only((PLACES >= 1) & (PLACES <= 3), lines),
        ]
