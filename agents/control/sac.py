"""Soft actor-critic with a learned temperature (Haarnoja et al., 2018)."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import gin
import keras
import numpy as np
import tensorflow as tf

from agents.control.base import ContinuousAgent
from agents.losses import gaussian_log_density, tanh_log_slope
from agents.optimizers import FusedAdam, OptimizerSetting, create_optimizer
from agents.settings import Fraction, Positive
from networks import gaussian_actor
from replay import Batch


@gin.configurable
class SACAgent(ContinuousAgent):
    """A tanh-squashed Gaussian actor and twin critics. Inside, actions run from -1 to 1.

    Args:
      actor: observations, action size -> mean and log deviation, on Keras tensors.
      tau: how far each update moves the target critics towards the critics.
      initial_temperature: the first weight of the entropy.
      target_entropy: what the temperature steers to. None means the next setting decides.
      entropy_per_dimension: that target, for each dimension of the actions.
      reward_scale: the critics learn the rewards times this.
      temperature_optimizer: `@FusedAdam()` or any other optimizer.
    """

    fixed_settings = (*ContinuousAgent.fixed_settings, "reward_scale")

    def __init__(
        self,
        *args: Any,
        actor: Callable[..., Any] = gaussian_actor,
        tau: Fraction = 0.005,
        initial_temperature: Positive = 1.0,
        target_entropy: float | None = None,
        temperature_optimizer: OptimizerSetting = FusedAdam,
        entropy_per_dimension: float = -1.0,
        reward_scale: Positive = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self.tau = tau
        self.reward_scale = reward_scale
        self.target_entropy = (
            entropy_per_dimension * len(self.low) if target_entropy is None else target_entropy
        )
        self.actor = self._create_actor(lambda x: actor(x, len(self.low)))
        self.critics = [self._create_critic() for _ in range(2)]
        self.target_critics = [self._create_critic() for _ in range(2)]
        self.log_temperature = keras.Variable(math.log(initial_temperature))
        self.temperature_optimizer = create_optimizer(temperature_optimizer)
        self.actor_optimizer.build(self.actor.trainable_variables)
        self.critic_optimizer.build(self._weights_of(self.critics))
        self.temperature_optimizer.build([self.log_temperature])
        self._middle = (self.high + self.low) / 2
        self._reach = np.maximum((self.high - self.low) / 2, np.finfo(np.float32).tiny)
        self._move_targets(1.0)

    def _mode_action(self, observations: tf.Tensor) -> tf.Tensor:
        return self._middle + self._reach * tf.tanh(self.actor(observations)[0])

    def _sample_action(self, observations: tf.Tensor) -> tf.Tensor:
        return self._middle + self._reach * self._draw(observations)[0]

    def _draw(self, observations: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Reparameterised actions, [B, D], and their log densities, [B]."""
        mean, log_deviation = self._outputs(self.actor, observations)
        noise = tf.random.normal(tf.shape(mean))
        raw = mean + tf.exp(log_deviation) * noise
        density = gaussian_log_density(noise, 0.0, 1.0) - tf.reduce_sum(log_deviation, axis=-1)
        return tf.tanh(raw), density - tanh_log_slope(raw)

    def _soft_value(
        self, critics: Sequence[keras.Model], observations: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """min Q - temperature * log density for a fresh action, and that log density."""
        actions, density = self._draw(observations)
        value = tf.minimum(*(critic([observations, actions]) for critic in critics))
        return value - tf.exp(self.log_temperature) * density, density

    def _train_op(self, batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
        next_value, _ = self._soft_value(self.target_critics, batch.next_observations)
        targets = self.reward_scale * batch.rewards + batch.discounts * next_value
        actions = (batch.actions - self._middle) / self._reach
        critic_loss, errors = self._fit_critics(self.critics, batch, actions, targets)

        with self._learning(self.actor) as tape:
            value, density = self._soft_value(self.critics, batch.observations)
            actor_loss = self._with_added(-tf.reduce_mean(value))
        self._minimise(self.actor_optimizer, tape, actor_loss, self.actor.trainable_variables)

        entropy = -tf.reduce_mean(density)
        self.temperature_optimizer.apply([entropy - self.target_entropy], [self.log_temperature])
        self._move_targets(self.tau)
        self.log("Losses/ActorLoss", actor_loss)
        self.log("Train/Entropy", entropy)
        self.log("Train/Temperature", tf.exp(self.log_temperature))
        return critic_loss + actor_loss, tf.abs(errors)

    def _move_targets(self, share: float) -> None:
        kind = "weights" if self.training_mode else "trainable_weights"
        for critic, twin in zip(self.critics, self.target_critics, strict=True):
            for online, target in zip(getattr(critic, kind), getattr(twin, kind), strict=True):
                if not keras.backend.is_float_dtype(online.dtype):
                    target.assign(online)
                elif online is not target:  # they share the scaler
                    target.assign(share * online + (1 - share) * target)

    def _networks(self) -> Sequence[keras.Model]:
        return self.actor, *self.critics, *self.target_critics
