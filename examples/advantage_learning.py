"""Advantage learning (Bellemare et al., 2016): a DQN variant that lives outside the package."""

from typing import Any

import gin
import tensorflow as tf

from agents import DQNAgent
from agents.losses import chosen
from agents.settings import Fraction
from replay import Batch


@gin.configurable
class AdvantageAgent(DQNAgent):
    """Lowers each target by a share of its action's gap to the best, which widens that gap."""

    def __init__(self, *args: Any, alpha: Fraction = 0.5, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.gap_weight = alpha

    def _target(self, batch: Batch) -> tf.Tensor:
        q = self._q_values(self._outputs(self.target_network, batch.observations))
        gap = tf.reduce_max(q, axis=1) - chosen(q, batch.actions)
        self.log("Train/ActionGap", gap)
        return super()._target(batch) - self.gap_weight * gap
