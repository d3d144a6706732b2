"""Asterix: gold and enemies cross eight lanes, ever sooner and faster. A lane holds one at most."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from runners.environments.tensor.minatar import bits
from runners.environments.tensor.minatar.bits import PLACES, ahead, board, edge, line, meet, only
from runners.environments.tensor.minatar.game import DOWN, LEFT, RIGHT, UP, Game, pick, steer, tick

_LANES = (PLACES >= 1) & (PLACES <= 8)
_ABOVE = np.tri(bits.SIZE, k=-1, dtype=bool)
_ARRIVAL_STEPS, _MOVE_STEPS = 10, 5  # at level 0
_LEVEL_STEPS = 102  # what the package's ramp_interval of 100 comes to


class State(NamedTuple):
    x: tf.Tensor
    y: tf.Tensor
    clock: tf.Tensor
    arrival_wait: tf.Tensor
    move_wait: tf.Tensor
    things: tf.Tensor  # this and the rest are [N, 10]
    rightward: tf.Tensor
    gold: tf.Tensor


class Asterix(Game):
    channels = ("player", "enemy", "trail", "gold")
    constants = {
        "ramp_interval": 100,
        "init_spawn_speed": _ARRIVAL_STEPS,
        "init_move_interval": _MOVE_STEPS,
    }
    draws = 4

    def _start(self, zero: tf.Tensor, random: tf.Tensor) -> State:
        empty = zero * PLACES
        waits = zero + _ARRIVAL_STEPS, zero + _MOVE_STEPS
        return State(zero + 5, zero + 5, zero, *waits, empty, empty > 0, empty > 0)

    def _play(
        self, s: State, key: tf.Tensor, random: tf.Tensor
    ) -> tuple[State, tf.Tensor, tf.Tensor]:
        arrives, moves = s.arrival_wait == 0, s.move_wait == 0
        free = (s.things == 0) & _LANES
        free_above = tf.reduce_sum(only(free[:, None] & _ABOVE, 1), axis=2)
        new = arrives & free & (free_above == pick(random[:, 2:3], free_above[:, -1:]))
        rightward = tf.where(new, random[:, 0:1] < 1 / 2, s.rightward)
        gold = tf.where(new, random[:, 1:2] < 1 / 3, s.gold)
        before = tf.where(new, edge(rightward), s.things)
        after = tf.where(moves, ahead(before, rightward), before)

        x, y = steer(s.x, key, (LEFT, RIGHT), 0, 9), steer(s.y, key, (UP, DOWN), 1, 8)
        touched = meet(before | after, board(line(x), y))

        level = s.clock // _LEVEL_STEPS if self.ramping else 0
        state = State(
            x=x,
            y=y,
            clock=s.clock + 1,
            arrival_wait=tick(s.arrival_wait, arrives, _ARRIVAL_STEPS - level),
            move_wait=tick(s.move_wait, moves, _MOVE_STEPS - level // 2),
            things=only(~(touched & gold), after),
            rightward=rightward,
            gold=gold,
        )
        return state, bits.some(touched & gold), bits.some(touched & ~gold)

    def _boards(self, s: State) -> list[tf.Tensor]:
        trails = ahead(s.things, ~s.rightward)
        return [board(line(s.x), s.y), only(~s.gold, s.things), trails, only(s.gold, s.things)]
