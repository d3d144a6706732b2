"""Temporally extended exploration (Dabney, Ostrovski and Barreto, 2021)."""

from typing import Any

import gin
import numpy as np
import tensorflow as tf

from agents.dqn.base import DQNAgent
from agents.losses import chosen
from agents.settings import NonNegative, PositiveInt
from agents.task import Turn
from agents.turns import random_actions_op


@gin.configurable
class EZGreedyAgent(DQNAgent):
    """With probability epsilon, takes a random action and holds it for a random number of steps.

    Args:
      exponent: a hold of n steps has a chance in proportion to n ** -exponent.
      longest_hold: the most steps of a hold.
    """

    def __init__(
        self,
        *args: Any,
        exponent: NonNegative = 2.0,
        longest_hold: PositiveInt = 100,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        chances = np.arange(1.0, longest_hold + 1) ** -exponent
        self.chances_of_longer = np.float32(1 - chances.cumsum()[:-1] / chances.sum())
        self.add_state("held", np.int32(0), in_evaluation=False)
        self.add_state("steps_left", np.int32(0), in_evaluation=False)

    def _act_op(self, turn: Turn) -> tf.Tensor:
        if not turn.training:
            return super()._act_op(turn)
        epsilon, turn.epsilon = turn.epsilon, 0.0
        greedy, held, left = super()._act_op(turn), turn.state["held"], turn.state["steps_left"]
        if turn.legal is not None:  # no hold outlasts its action's legality
            left *= chosen(tf.cast(turn.legal, tf.int32), held)
        whether, how_long = tf.unstack(tf.random.uniform([2, tf.shape(left)[0]]))
        starts = (left == 0) & (whether < epsilon)
        longer = tf.cast(how_long[:, None] < self.chances_of_longer, tf.int32)
        left = tf.where(starts, 1 + tf.reduce_sum(longer, axis=1), left)
        held = turn.state["held"] = tf.where(starts, random_actions_op(turn), held)
        turn.state["steps_left"] = tf.maximum(left - 1, 0)
        return tf.where(left > 0, held, tf.cast(greedy, tf.int32))
