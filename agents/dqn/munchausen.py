"""Munchausen DQN (Vieillard, Pietquin and Geist, 2020)."""

from typing import Annotated, Any

import gin
import tensorflow as tf
from annotated_types import Le

from agents.dqn.dc import DCAgent
from agents.losses import chosen
from agents.masks import LEGAL, legal_only
from agents.settings import Fraction, Positive
from replay import Batch


@gin.configurable
class MunchausenAgent(DCAgent):
    """Bootstraps from a soft maximum, and adds the action's scaled log-policy to its reward.

    Args:
      tau: the temperature of the policy, softmax(Q / tau) of the target network.
      alpha: the weight of the log-policy.
      min_log_policy: tau times the log-policy is clipped from below at this.
    """

    def __init__(
        self,
        *args: Any,
        tau: Positive = 0.03,
        alpha: Fraction = 0.9,
        min_log_policy: Annotated[float, Le(0)] = -1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        # Other variants have an alpha and a tau too, and stacked ones share their attributes.
        self.temperature = tau
        self.log_policy_weight = alpha
        self.min_log_policy = min_log_policy

    def _target(self, batch: Batch) -> tf.Tensor:
        q, next_q = (
            self._q_values(self._outputs(self.target_network, observations))
            for observations in (batch.observations, batch.next_observations)
        )
        q, next_q = legal_only(q, batch, LEGAL), legal_only(next_q, batch)
        log_policy = chosen(q, batch.actions) - self._soft_maximum(q)
        bonus = self.log_policy_weight * tf.maximum(log_policy, self.min_log_policy)
        return batch.rewards + bonus + batch.discounts * self._soft_maximum(next_q)

    def _soft_maximum(self, q: tf.Tensor) -> tf.Tensor:
        """The policy's mean of Q - tau * log(policy). [B, A] -> [B]."""
        return self.temperature * tf.reduce_logsumexp(q / self.temperature, axis=1)
