"""Conservative Q-learning (Kumar et al., 2020), for learning from a dataset."""

from typing import Any

import gin
import tensorflow as tf

from agents.dqn.base import Prediction
from agents.dqn.dc import DCAgent
from agents.losses import chosen
from agents.masks import LEGAL, legal_only
from agents.settings import NonNegative
from replay import Batch


@gin.configurable
class CQLAgent(DCAgent):
    """Pushes down the values of the actions that the data does not take.

    Args:
      alpha: the weight of logsumexp Q, less the Q of the data's action.
    """

    def __init__(self, *args: Any, alpha: NonNegative = 1.0, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.penalty_weight = alpha
        if not self.task.offline:
            self.warn("Runner.dataset is not bound, so CQL learns from its own play.")

    def _auxiliary_loss(self, batch: Batch, prediction: Prediction) -> tf.Tensor:
        q = legal_only(prediction.q_values, batch, LEGAL)
        gaps = tf.reduce_logsumexp(q, axis=1) - chosen(q, batch.actions)
        self.log("Losses/ConservativeGap", gaps)
        reduce = tf.reduce_mean if self.loss_reduction == "mean" else tf.reduce_sum
        penalty = self.penalty_weight * reduce(batch.weights * gaps)
        return super()._auxiliary_loss(batch, prediction) + penalty
