"""Gymnasium's classic control tasks. Each takes its constants from the real game.

States are float64, as there, so a step differs from the real one only by rounding.
"""

import math
from typing import Any

import tensorflow as tf

from runners.environments.tensor.base import TensorEnvironment


def _uniform(random: tf.Tensor, low: float, high: float) -> tf.Tensor:
    return low + (high - low) * tf.cast(random, tf.float64)


class _Classic(TensorEnvironment):
    def __init__(self, game: Any) -> None:
        self.game = game
        self.observation_space = game.observation_space
        self.action_space = game.action_space

    def observe(self, state: tf.Tensor) -> tf.Tensor:
        return tf.cast(state, tf.float32)


class CartPole(_Classic):
    """The state is the cart's position and speed, then the pole's angle and spin."""

    draws = 4

    def reset(self, random: tf.Tensor) -> tf.Tensor:
        return _uniform(random, -0.05, 0.05)

    def step(
        self, state: tf.Tensor, actions: tf.Tensor, random: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        game = self.game
        x, speed, angle, spin = tf.unstack(state, axis=1)
        sin, cos = tf.sin(angle), tf.cos(angle)
        force = tf.cast(2 * actions - 1, tf.float64) * game.force_mag
        push = (force + game.polemass_length * spin * spin * sin) / game.total_mass
        inertia = game.length * (4 / 3 - game.masspole * cos * cos / game.total_mass)
        spin_rate = (game.gravity * sin - cos * push) / inertia
        speed_rate = push - game.polemass_length * spin_rate * cos / game.total_mass

        new_speed, new_spin = speed + game.tau * speed_rate, spin + game.tau * spin_rate
        if game.kinematics_integrator != "euler":
            speed, spin = new_speed, new_spin
        x, angle = x + game.tau * speed, angle + game.tau * spin

        fell = (tf.abs(x) > game.x_threshold) | (tf.abs(angle) > game.theta_threshold_radians)
        rewards = tf.where(fell, -1.0, 0.0) if game._sutton_barto_reward else tf.ones(fell.shape)
        return tf.stack([x, new_speed, angle, new_spin], axis=1), rewards, fell


class MountainCar(_Classic):
    """The state is the car's position and speed."""

    draws = 1

    def reset(self, random: tf.Tensor) -> tf.Tensor:
        return tf.pad(_uniform(random, -0.6, -0.4), [[0, 0], [0, 1]])

    def step(
        self, state: tf.Tensor, actions: tf.Tensor, random: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        game = self.game
        x, speed = tf.unstack(state, axis=1)
        speed += tf.cast(actions - 1, tf.float64) * game.force - tf.cos(3 * x) * game.gravity
        speed = tf.clip_by_value(speed, -game.max_speed, game.max_speed)
        x = tf.clip_by_value(x + speed, game.min_position, game.max_position)
        speed = tf.where(x <= game.min_position, tf.nn.relu(speed), speed)
        arrived = (x >= game.goal_position) & (speed >= game.goal_velocity)
        return tf.stack([x, speed], axis=1), -tf.ones(arrived.shape), arrived


class Acrobot(_Classic):
    """The state is the two joints' angles, then their spins (Sutton and Barto, 1998, 11.3)."""

    draws = 4

    def reset(self, random: tf.Tensor) -> tf.Tensor:
        return _uniform(random, -0.1, 0.1)

    def step(
        self, state: tf.Tensor, actions: tf.Tensor, random: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        game, dt = self.game, self.game.dt
        torques = tf.constant(game.AVAIL_TORQUE, tf.float64)
        torque = tf.where(actions < 1, torques[0], tf.where(actions < 2, torques[1], torques[2]))
        if game.torque_noise_max > 0:
            torque += _uniform(random[:, 0], -game.torque_noise_max, game.torque_noise_max)

        # One step of fourth-order Runge-Kutta.
        k1 = self._rates(state, torque)
        k2 = self._rates(state + dt / 2 * k1, torque)
        k3 = self._rates(state + dt / 2 * k2, torque)
        k4 = self._rates(state + dt * k3, torque)
        state += dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)

        wrapped = state - math.tau * tf.floor((state + math.pi) / math.tau)
        limits = tf.constant([math.inf, math.inf, game.MAX_VEL_1, game.MAX_VEL_2], tf.float64)
        state = tf.where([True, True, False, False], wrapped, state)
        state = tf.clip_by_value(state, -limits, limits)
        high = -tf.cos(state[:, 0]) - tf.cos(state[:, 0] + state[:, 1]) > 1
        return state, tf.where(high, 0.0, -1.0), high

    def observe(self, state: tf.Tensor) -> tf.Tensor:
        angle1, angle2, spin1, spin2 = tf.unstack(state, axis=1)
        parts = [tf.cos(angle1), tf.sin(angle1), tf.cos(angle2), tf.sin(angle2), spin1, spin2]
        return tf.cast(tf.stack(parts, axis=1), tf.float32)

    def _rates(self, state: tf.Tensor, torque: tf.Tensor) -> tf.Tensor:
        """The state's derivative. [N, 4], [N] -> [N, 4]."""
        game, gravity = self.game, 9.8
        m1, m2, length, moment = (
            game.LINK_MASS_1,
            game.LINK_MASS_2,
            game.LINK_LENGTH_1,
            game.LINK_MOI,
        )
        c1, c2 = game.LINK_COM_POS_1, game.LINK_COM_POS_2
        angle1, angle2, spin1, spin2 = tf.unstack(state, axis=1)
        sin, cos = m2 * length * c2 * tf.sin(angle2), m2 * length * c2 * tf.cos(angle2)

        d1 = m1 * c1**2 + m2 * (length**2 + c2**2) + 2 * moment + 2 * cos
        d2 = m2 * c2**2 + moment + cos
        phi2 = m2 * c2 * gravity * tf.sin(angle1 + angle2)
        weight = (m1 * c1 + m2 * length) * gravity * tf.sin(angle1)
        phi1 = weight + phi2 - sin * spin2 * (spin2 + 2 * spin1)
        drive = torque + d2 / d1 * phi1 - phi2
        if game.book_or_nips != "nips":
            drive -= sin * spin1 * spin1
        rate2 = drive / (m2 * c2**2 + moment - d2 * d2 / d1)
        return tf.stack([spin1, spin2, -(d2 * rate2 + phi1) / d1, rate2], axis=1)
