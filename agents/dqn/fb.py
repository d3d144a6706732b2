"""Forward-backward DQN: Lookahead (Zhang et al., 2019) on the online network."""

from typing import Any

import gin
import keras
import numpy as np
import tensorflow as tf

from agents.dqn.dc import DCAgent
from agents.settings import Fraction, PositiveInt


@gin.configurable
class FBAgent(DCAgent):
    """Every k updates, pulls the weights back towards where they stood after the last pull-back.

    Args:
      alpha: the share of the way forward that is kept.
      k: updates between pull-backs.
    """

    def __init__(
        self, *args: Any, alpha: Fraction = 0.5, k: PositiveInt = 30, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self.alpha = alpha
        self.k = k
        # Like every period of DQN's, this one is counted from step 0, through the warm-up.
        self.first_update = (
            self.min_replay_history // self.update_period + 1
        ) * self.gradient_steps
        self.pull_backs = keras.Variable(0, dtype="int64", trainable=False)
        fast = self.online_network.trainable_weights
        self.slow_weights = [keras.Variable(tf.zeros_like(w), trainable=False) for w in fast]

    def _before_train_op(self) -> None:
        super()._before_train_op()
        self.every(self.k, self._pull_back, start=self.first_update)

    def _pull_back(self) -> None:
        alpha = tf.where(
            self.pull_backs > 0, float(self.alpha), 1.0
        )  # the first only takes the snapshot
        for fast, slow in zip(
            self.online_network.trainable_weights, self.slow_weights, strict=True
        ):
            slow.assign(fast.assign(alpha * fast + (1 - alpha) * slow))
        self.pull_backs.assign_add(1)

    def _after_weight_reset(self, weight: Any, where: np.ndarray) -> None:
        super()._after_weight_reset(weight, where)
        for fast, slow in zip(
            self.online_network.trainable_weights, self.slow_weights, strict=True
        ):
            if fast is weight:  # or the next pull-back would undo part of the reset
                slow.assign(tf.where(where, fast, slow))
