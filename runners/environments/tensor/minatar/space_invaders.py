"""Space Invaders: a cannon shoots waves of aliens, which march down and drop bombs."""

from typing import NamedTuple

import tensorflow as tf

from runners.environments.tensor.minatar import bits
from runners.environments.tensor.minatar.bits import PLACES, ahead, board, edge, line, meet, only
from runners.environments.tensor.minatar.game import FIRE, LEFT, RIGHT, Game, steer, tick

_WAVE = (PLACES < 4) * PLACES.dtype.type(0b0011111100)
_RELOAD_STEPS, _BOMB_STEPS = 5, 10
_SLOWEST, _FASTEST = 12, 6  # a wave's steps from one move to the next, while it has as many aliens


class State(NamedTuple):
    x: tf.Tensor
    rightward: tf.Tensor
    pace: tf.Tensor
    reload_wait: tf.Tensor
    march_wait: tf.Tensor
    bomb_wait: tf.Tensor
    aliens: tf.Tensor  # this and the rest are boards
    shots: tf.Tensor
    bombs: tf.Tensor


def _bomber(aliens: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    """A board of the lowest alien in the column nearest to x. The left one wins a tie."""
    distances = 2 * tf.abs(PLACES - x) + only(x < PLACES, 1)
    ranks = tf.where(meet(bits.union(aliens), 1 << PLACES), 16 * distances + PLACES, 1000)
    column = line(tf.reduce_min(ranks, axis=1, keepdims=True) & 15)
    return board(column, tf.reduce_max(only(meet(aliens, column), PLACES), axis=1, keepdims=True))


class SpaceInvaders(Game):
    channels = ("cannon", "alien", "alien_left", "alien_right", "friendly_bullet", "enemy_bullet")
    constants = {
        "shot_cool_down": _RELOAD_STEPS,
        "enemy_move_interval": _SLOWEST,
        "enemy_shot_interval": _BOMB_STEPS,
    }

    def _start(self, zero: tf.Tensor, random: tf.Tensor) -> State:
        empty, pace = zero * PLACES, zero + _SLOWEST
        waits = zero, pace, zero + _BOMB_STEPS
        return State(zero + 5, zero > 0, pace, *waits, zero + _WAVE, empty, empty)

    def _play(
        self, s: State, key: tf.Tensor, random: tf.Tensor
    ) -> tuple[State, tf.Tensor, tf.Tensor]:
        x = steer(s.x, key, (LEFT, RIGHT), 0, 9)
        fires = (key == FIRE) & (s.reload_wait == 0)
        shots = tf.pad(s.shots[:, 1:], [[0, 0], [0, 1]]) | board(only(fires, line(x)), 8)
        bombs = tf.pad(s.bombs[:, :-1], [[0, 0], [1, 0]])

        marches = s.march_wait == 0
        turns = marches & meet(bits.union(s.aliens), edge(~s.rightward))
        aliens = tf.where(marches, ahead(s.aliens, s.rightward), s.aliens)
        aliens = tf.where(turns, tf.concat([s.aliens[:, 9:], s.aliens[:, :9]], axis=1), aliens)
        landed = turns & (s.aliens[:, 9:] > 0)
        struck = meet((bombs | s.aliens | aliens)[:, 9:], line(x))

        drops = s.bomb_wait == 0
        bombs |= only(drops, _bomber(aliens, x))
        hits = aliens & shots
        points = bits.count(hits > 0)
        sizes = tf.cast(tf.raw_ops.PopulationCount(x=s.aliens), tf.int32)
        alive = tf.reduce_sum(sizes, axis=1, keepdims=True)
        cleared = points == alive
        state = State(
            x=x,
            rightward=s.rightward ^ turns,
            pace=tf.maximum(s.pace - only(cleared & self.ramping, 1), _FASTEST),
            reload_wait=tick(s.reload_wait, fires, _RELOAD_STEPS),
            march_wait=tick(s.march_wait, marches, tf.minimum(alive, s.pace)),
            bomb_wait=tick(s.bomb_wait, drops, _BOMB_STEPS),
            aliens=tf.where(cleared, _WAVE, aliens - hits),
            shots=shots - hits,
            bombs=bombs,
        )
        return state, points, landed | struck

    def _boards(self, s: State) -> list[tf.Tensor]:
        going = only(~s.rightward, s.aliens), only(s.rightward, s.aliens)
        return [board(line(s.x), 9), s.aliens, *going, s.shots, s.bombs]
