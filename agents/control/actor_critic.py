"""A continuous actor-critic with a Gaussian policy of fixed width."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal

import gin
import keras
import tensorflow as tf
from annotated_types import Ge

from agents.control.base import ContinuousAgent
from agents.losses import gaussian_log_density
from agents.settings import Positive
from networks import deterministic_actor
from replay import Batch


@gin.configurable
class ActorCriticAgent(ContinuousAgent):
    """One actor and one critic, with no target network.

    Args:
      actor: observations, low, high -> the Gaussian's mean, on Keras tensors.
      sigma: the Gaussian's deviation, in the units of the actions.
      weighting: 'advantage' weights the log density of fresh actions by their Q less the mean Q.
        'td_error' weights that of the stored action by the critic's error, which measures the
        critic's fit and not the action's worth, and does not learn.
      action_samples: fresh actions for each state.
    """

    def __init__(
        self,
        *args: Any,
        actor: Callable[..., Any] = deterministic_actor,
        sigma: Positive = 0.05,
        weighting: Literal["advantage", "td_error"] = "advantage",
        action_samples: Annotated[int, Ge(2)] = 8,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self.sigma = float(sigma)
        self.weighting = weighting
        self.action_samples = action_samples
        self.actor = self._create_actor(lambda x: actor(x, self.low, self.high))
        self.critic = self._create_critic()
        self.actor_optimizer.build(self.actor.trainable_variables)
        self.critic_optimizer.build(self.critic.trainable_variables)

    def _mode_action(self, observations: tf.Tensor) -> tf.Tensor:
        return self.actor(observations)

    def _sample_action(self, observations: tf.Tensor) -> tf.Tensor:
        mean = self.actor(observations)
        return self._bound(mean + self.sigma * tf.random.normal(tf.shape(mean)))

    def _train_op(self, batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
        next_actions = self._sample_action(batch.next_observations)
        next_values = self.critic([batch.next_observations, next_actions])
        targets = batch.rewards + batch.discounts * next_values
        critic_loss, errors = self._fit_critics([self.critic], batch, batch.actions, targets)
        with self._learning(self.actor) as tape:
            actor_loss = self._with_added(self._actor_loss(batch, errors))
        self._minimise(self.actor_optimizer, tape, actor_loss, self.actor.trainable_variables)
        self.log("Losses/ActorLoss", actor_loss)
        return critic_loss + actor_loss, tf.abs(errors)

    def _actor_loss(self, batch: Batch, td_errors: tf.Tensor) -> tf.Tensor:
        mean = self._outputs(self.actor, batch.observations)
        if self.weighting == "td_error":
            actions, weights = batch.actions, td_errors
        else:
            noise = tf.random.normal([self.action_samples, *mean.shape])
            actions = tf.stop_gradient(mean + self.sigma * noise)  # [K, B, D]
            # The critic sees the action that would be played, the density the one that was drawn.
            played = tf.reshape(self._bound(actions), [-1, len(self.low)])
            states = tf.concat([batch.observations] * self.action_samples, axis=0)
            values = tf.reshape(self.critic([states, played]), [self.action_samples, -1])
            weights = values - tf.reduce_mean(values, axis=0)
        density = gaussian_log_density(actions, mean, self.sigma)
        return -tf.reduce_mean(tf.stop_gradient(weights) * density)

    def _bound(self, actions: tf.Tensor) -> tf.Tensor:
        return tf.clip_by_value(actions, self.low, self.high)

    def _networks(self) -> Sequence[keras.Model]:
        return self.actor, self.critic
