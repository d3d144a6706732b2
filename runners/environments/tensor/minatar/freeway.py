"""Freeway: a chicken crosses eight lanes of cars, as often as it can in a fixed time."""

from typing import NamedTuple

import tensorflow as tf

from runners.environments.tensor.minatar import bits
from runners.environments.tensor.minatar.bits import PLACES, ahead, board, edge, meet, only
from runners.environments.tensor.minatar.game import DOWN, UP, Game, pick, steer, tick

_CROSSING = 1 << 4  # the chicken's column
_LANES = (PLACES >= 1) & (PLACES <= 8)
_HOP_STEPS = 3
_TIME = 2500


class State(NamedTuple):
    y: tf.Tensor
    hop_wait: tf.Tensor
    clock: tf.Tensor
    cars: tf.Tensor  # this and the rest are [N, 10]
    rightward: tf.Tensor
    pauses: tf.Tensor  # the steps that a car stands still between two moves
    waits: tf.Tensor


def _traffic(random: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Each lane's direction and pause, from one draw."""
    kind = pick(tf.pad(random[:, :8], [[0, 0], [1, 1]]), 10)
    return kind >= 5, tf.where(kind >= 5, kind - 4, kind + 1)


def _around(cars: tf.Tensor, rightward: tf.Tensor) -> tf.Tensor:
    """One column on, where the road's ends are joined."""
    return tf.where(cars == edge(~rightward), edge(rightward), ahead(cars, rightward))


class Freeway(Game):
    channels = ("chicken", "car", "speed1", "speed2", "speed3", "speed4", "speed5")
    constants = {"player_speed": _HOP_STEPS, "time_limit": _TIME}
    draws = 9

    def _start(self, zero: tf.Tensor, random: tf.Tensor) -> State:
        rightward, pauses = _traffic(random)
        cars = only(_LANES, zero + bits.LEFTMOST)
        return State(zero + 9, zero + _HOP_STEPS, zero, cars, rightward, pauses, pauses)

    def _play(
        self, s: State, key: tf.Tensor, random: tf.Tensor
    ) -> tuple[State, tf.Tensor, tf.Tensor]:
        hops = (s.hop_wait == 0) & ((key == UP) | (key == DOWN))
        y = tf.where(hops, steer(s.y, key, (UP, DOWN), 0, 9), s.y)

        across = y == 0
        rightward, pauses = _traffic(random)
        waits = tf.where(across, pauses, s.waits)
        rightward = tf.where(across, rightward, s.rightward)
        pauses = tf.where(across, pauses, s.pauses)

        cars = tf.where(waits == 0, _around(s.cars, rightward), s.cars)
        hit = bits.some((y == PLACES) & meet(s.cars | cars, _CROSSING))
        state = State(
            y=tf.where(across | hit, 9, y),
            hop_wait=tick(s.hop_wait, hops, _HOP_STEPS),
            clock=s.clock + 1,
            cars=cars,
            rightward=rightward,
            pauses=pauses,
            waits=tick(waits, waits == 0, pauses + 1),
        )
        return state, across, s.clock >= _TIME

    def _boards(self, s: State) -> list[tf.Tensor]:
        trails = _around(s.cars, ~s.rightward)
        by_pause = [only(s.pauses == pause, trails) for pause in range(1, 6)]
        return [board(tf.fill(s.y.shape, _CROSSING), s.y), s.cars, *by_pause]
