"""Averaged-DQN (Anschel, Baram and Shimkin, 2017): a variant that keeps more networks."""

from itertools import pairwise
from typing import Any

import gin
import tensorflow as tf

from agents import ConfigError, DQNAgent
from agents.losses import chosen
from agents.masks import legal_only
from agents.settings import PositiveInt
from replay import Batch


@gin.configurable
class AveragedAgent(DQNAgent):
    """Bootstraps from the mean action values of the last `num_targets` target networks."""

    fixed_settings = ("num_targets",)

    def __init__(self, *args: Any, num_targets: PositiveInt = 5, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if not self.use_target_network:
            raise ConfigError("AveragedAgent needs DQNAgent.use_target_network = True.")
        self.past_targets = [self.new_network() for _ in range(num_targets - 1)]  # Oldest first.
        first = self.online_network if self.sync_at_start else self.target_network
        for network in [*self.past_targets, self.target_network]:
            network.set_weights(first.get_weights())

    def _sync_op(self) -> None:
        for older, newer in pairwise([*self.past_targets, self.target_network]):
            for weight, value in zip(older.weights, newer.weights, strict=True):
                weight.assign(value)
        super()._sync_op()

    def _target(self, batch: Batch) -> tf.Tensor:
        networks = [*self.past_targets, self.target_network]
        each = [self._q_values(self._outputs(net, batch.next_observations)) for net in networks]
        q = tf.reduce_mean(each, axis=0)
        actions = self._next_action(batch, legal_only(q, batch))
        return batch.rewards + batch.discounts * chosen(q, actions)
