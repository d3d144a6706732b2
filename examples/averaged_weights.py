"""Evaluates a running average of the online network's weights, and trains as before."""

from collections.abc import Sequence
from typing import Any

import gin
import numpy as np
import tensorflow as tf

from agents import DQNAgent, Turn
from agents.settings import Decay
from replay import Batch


@gin.configurable
class AveragedWeightsAgent(DQNAgent):
    """After each update, the average keeps `decay` of itself. A stored policy has it too."""

    def __init__(self, *args: Any, decay: Decay = 0.99, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.decay = decay
        self.averaged = self.new_network()
        self.averaged.set_weights(self.online_network.get_weights())

    def _train_op(self, batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
        results = super()._train_op(batch)
        for mean, weight in zip(self.averaged.weights, self.online_network.weights, strict=True):
            mean.assign(self.decay * mean + (1 - self.decay) * weight)
        return results

    def _act_op(self, turn: Turn) -> tf.Tensor:
        if not turn.training:
            turn.q_values = self._q_values(self._outputs(self.averaged, turn.observations))
        return super()._act_op(turn)

    def load_policy(self, weights: Sequence[np.ndarray]) -> None:
        super().load_policy(weights)
        self.averaged.set_weights(weights)  # for --init_from
