"""Decoupled weight decay (Loshchilov and Hutter, 2019), with any optimizer."""

from typing import Any

import gin
import tensorflow as tf

from agents.dqn.dc import DCAgent
from agents.settings import Fraction
from replay import Batch


@gin.configurable
class WeightDecayAgent(DCAgent):
    """Shrinks the trained kernels after each update. Biases and other vectors are left alone.

    Args:
      decay: the share that an update takes off. AdamW's is its decay times its learning rate.
    """

    def __init__(self, *args: Any, decay: Fraction = 1e-5, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.weight_decay = decay

    def _train_op(self, batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
        results = super()._train_op(batch)
        for weight in self.trainable_variables:
            if len(weight.shape) > 1:
                weight.assign_sub(self.weight_decay * weight)
        return results
