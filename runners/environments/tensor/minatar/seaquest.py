"""Seaquest: a submarine shoots fish and enemy submarines, and brings divers up for air.

Each kind of thing has a fixed number of slots, and the rules can fill no more:
- A shot lasts 10 steps at most, and reloading takes 5, so there are two.
- A diver lasts 60 steps, and one comes every 30, so there are two.
- Enemies come at most once a step, and at that level last 30 steps. They take turns at 32 slots.
- A torpedo lasts 10 steps at most, an enemy fires every 11, and its torpedo leaves the screen
  before it would itself. So a torpedo stays in its enemy's slot.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from runners.environments.tensor.minatar import bits
from runners.environments.tensor.minatar.bits import ahead, board, edge, line, meet, only
from runners.environments.tensor.minatar.game import (
    DOWN,
    FIRE,
    LEFT,
    RIGHT,
    UP,
    Game,
    pick,
    steer,
    tick,
)

_SLOTS = 32
_OXYGEN, _OXYGEN_PER_CELL = 200, 20
_SEATS = 6
_RELOAD_STEPS, _DIVER_STEPS = 5, 30
_DIVER_PAUSE, _TORPEDO_PAUSE = 5, 10  # a pause is the steps between two events
_ARRIVAL_STEPS, _ENEMY_PAUSE = 20, 5  # at level 0


class Things(NamedTuple):
    """Each is [N, slots]."""

    lines: tf.Tensor
    rows: tf.Tensor
    rightward: tf.Tensor

    @classmethod
    def none(cls, zero: tf.Tensor, slots: int) -> "Things":
        empty = tf.tile(zero, [1, slots])
        return cls(empty, empty, empty > 0)

    @classmethod
    def entering(cls, random: tf.Tensor) -> "Things":
        """One at either side, in rows 1 to 8, from two draws."""
        rightward = random[:, :1] < 1 / 2
        return cls(edge(rightward), 1 + pick(random[:, 1:], 8), rightward)

    def put(self, slots: tf.Tensor, new: "Things") -> "Things":
        return Things(*(tf.where(slots, *pair) for pair in zip(new, self, strict=True)))

    def pushed(self, condition: tf.Tensor, new: "Things") -> "Things":
        """Of two slots, the first has the newer."""
        both = (tf.concat([a, b[:, :1]], axis=1) for a, b in zip(new, self, strict=True))
        return self.put(condition, Things(*both))

    def moved(self, condition: tf.Tensor | bool = True) -> "Things":
        lines = tf.where(condition, ahead(self.lines, self.rightward), self.lines)
        return self._replace(lines=lines)

    def without(self, condition: tf.Tensor) -> "Things":
        return self._replace(lines=only(~condition, self.lines))

    def at(self, lines: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
        return meet(self.lines, lines) & (self.rows == rows)

    def board(self) -> tf.Tensor:
        return board(self.lines, self.rows)

    def trails(self) -> tf.Tensor:
        return board(ahead(self.lines, ~self.rightward), self.rows)


class State(NamedTuple):
    x: tf.Tensor
    y: tf.Tensor
    rightward: tf.Tensor
    oxygen: tf.Tensor
    aboard: tf.Tensor  # it is -1 after a full load, and can fall further, as in the package
    level: tf.Tensor
    clock: tf.Tensor
    reload_wait: tf.Tensor
    arrival_wait: tf.Tensor
    arrivals: tf.Tensor
    shots: Things
    divers: Things
    enemies: Things
    armed: tf.Tensor  # this and the rest are [N, 32], for the enemies
    move_waits: tf.Tensor
    torpedo_waits: tf.Tensor
    torpedoes: tf.Tensor


def _collide(shots: Things, targets: Things, ranks: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Which shots are spent, and which targets sunk. A shot takes the highest rank in its cell.

    Ranks are distinct and positive. Two shots never share a cell.
    """
    grid = Things(*(each[:, None] for each in targets))
    there = grid.at(shots.lines[..., None], shots.rows[..., None])
    best = tf.reduce_max(only(there, ranks[:, None]), axis=2)
    return best > 0, (ranks == best[:, :1]) | (ranks == best[:, 1:])


class Seaquest(Game):
    channels = (
        "sub_front",
        "sub_back",
        "friendly_bullet",
        "trail",
        "enemy_bullet",
        "enemy_fish",
        "enemy_sub",
        "oxygen_guage",
        "diver_guage",
        "diver",
    )
    constants = {
        "max_oxygen": _OXYGEN,
        "init_spawn_speed": _ARRIVAL_STEPS,
        "diver_spawn_speed": _DIVER_STEPS,
        "init_move_interval": _ENEMY_PAUSE,
        "shot_cool_down": _RELOAD_STEPS,
        "enemy_shot_interval": _TORPEDO_PAUSE,
        "diver_move_interval": _DIVER_PAUSE,
    }
    draws = 6

    def _start(self, zero: tf.Tensor, random: tf.Tensor) -> State:
        two, enemies = Things.none(zero, 2), Things.none(zero, _SLOTS)
        return State(
            x=zero + 5,
            y=zero,
            rightward=zero > 0,
            oxygen=zero + _OXYGEN,
            aboard=zero,
            level=zero,
            clock=zero,
            reload_wait=zero,
            arrival_wait=zero + _ARRIVAL_STEPS,
            arrivals=zero,
            shots=two,
            divers=two,
            enemies=enemies,
            armed=enemies.rightward,
            move_waits=enemies.lines,
            torpedo_waits=enemies.lines,
            torpedoes=enemies.lines,
        )

    def _play(
        self, s: State, key: tf.Tensor, random: tf.Tensor
    ) -> tuple[State, tf.Tensor, tf.Tensor]:
        was_under = s.y > 0
        s = _sail(_admit_enemy(s, random[:, :3]), key)
        s = _rescue(s, random[:, 3:5])
        s, points, struck = _fight(s)

        comes_up = was_under & (s.y == 0)
        refills, full = comes_up & (s.aboard != 0), comes_up & (s.aboard == _SEATS)
        points += only(full, s.oxygen // _OXYGEN_PER_CELL)
        over = struck | (s.oxygen <= 0) | (comes_up & ~refills)
        s = s._replace(
            oxygen=tf.where(refills, _OXYGEN, s.oxygen - only(s.y > 0, 1)),
            aboard=only(~full, s.aboard) - only(refills, 1),
            level=s.level + only(refills & self.ramping, 1),
            clock=s.clock + 1,
        )
        return s, points, over

    def _boards(self, s: State) -> list[tf.Tensor]:
        player = Things(line(s.x), s.y, s.rightward)
        oxygen = line(tf.maximum(s.oxygen, 0) // _OXYGEN_PER_CELL) - 1
        seats = bits.RIGHTMOST - line(9 - tf.maximum(s.aboard, 0))
        return [
            player.board(),
            player.trails(),
            s.shots.board(),
            s.enemies.trails() | s.divers.trails(),
            board(s.torpedoes, s.enemies.rows),
            s.enemies.without(s.armed).board(),
            s.enemies.without(~s.armed).board(),
            board(oxygen, 9),
            board(seats, 9),
            s.divers.board(),
        ]


def _enemy_pause(s: State) -> tf.Tensor:
    return tf.maximum(_ENEMY_PAUSE - s.level // 2, 2)


def _admit_enemy(s: State, random: tf.Tensor) -> State:
    """None enters a row against the enemies that are in it."""
    due, new = s.arrival_wait == 0, Things.entering(random[:, :2])
    against = s.enemies.at(bits.FULL, new.rows) & (s.enemies.rightward ^ new.rightward)
    slot = due & ~bits.some(against) & (s.arrivals % _SLOTS == np.arange(_SLOTS))
    return s._replace(
        arrival_wait=tick(s.arrival_wait, due, _ARRIVAL_STEPS - s.level),
        arrivals=s.arrivals + only(due, 1),
        enemies=s.enemies.put(slot, new),
        armed=tf.where(slot, random[:, 2:] < 1 / 3, s.armed),
        move_waits=tf.where(slot, _enemy_pause(s), s.move_waits),
        torpedo_waits=tf.where(slot, _TORPEDO_PAUSE, s.torpedo_waits),
    )


def _sail(s: State, key: tf.Tensor) -> State:
    """The player and its shots move."""
    fires = (key == FIRE) & (s.reload_wait == 0)
    return s._replace(
        x=steer(s.x, key, (LEFT, RIGHT), 0, 9),
        y=steer(s.y, key, (UP, DOWN), 0, 8),
        rightward=(key == RIGHT) | (s.rightward & (key != LEFT)),
        reload_wait=tick(s.reload_wait, fires, _RELOAD_STEPS),
        shots=s.shots.pushed(fires, Things(line(s.x), s.y, s.rightward)).moved(),
    )


def _rescue(s: State, random: tf.Tensor) -> State:
    """Divers come, swim and board. The newer of two gets the last seat."""
    comes = (s.clock > 0) & (s.clock % _DIVER_STEPS == 0)
    before = s.divers.pushed(comes, Things.entering(random))
    after = before.moved(s.clock % (_DIVER_PAUSE + 1) == _DIVER_PAUSE)
    met = before.at(line(s.x), s.y) | after.at(line(s.x), s.y)
    boards = met & (s.aboard + only(met[:, :1], [0, 1]) < _SEATS)
    return s._replace(divers=after.without(boards), aboard=s.aboard + bits.count(boards))


def _fight(s: State) -> tuple[State, tf.Tensor, tf.Tensor]:
    """Also gives the enemies sunk, and whether the player was struck.

    A shot that flies into several takes the oldest fish, or else the oldest submarine. Of several
    that swim into a shot, the order is the reverse.
    """
    ranks = 1 + (np.arange(_SLOTS) - s.arrivals) % _SLOTS + only(s.armed, _SLOTS)
    flew_into, sunk = _collide(s.shots, s.enemies, 2 * _SLOTS + 1 - ranks)
    shots, before = s.shots.without(flew_into), s.enemies.without(sunk)

    moves, player = s.move_waits == 0, (line(s.x), s.y)
    after = before.moved(moves)
    swum_into, sunk = _collide(shots, after.without(after.at(*player)), ranks)

    fires = s.armed & (s.torpedo_waits == 0)
    torpedoes = after._replace(lines=tf.where(fires, after.lines, s.torpedoes))
    dangers = before.lines | after.lines | torpedoes.lines | torpedoes.moved().lines
    s = s._replace(
        shots=shots.without(swum_into),
        enemies=after.without(sunk),
        move_waits=tick(s.move_waits, moves, _enemy_pause(s) + 1),
        torpedo_waits=tick(s.torpedo_waits, fires, _TORPEDO_PAUSE + 1),
        torpedoes=torpedoes.moved().lines,
    )
    struck = bits.some(after._replace(lines=dangers).at(*player))
    return s, bits.count(flew_into | swum_into), struck
