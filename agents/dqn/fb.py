"""Forward-backward DQN: Lookahead (Zhang et al., 2019) on the online network."""

from typing import Any

import gin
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
        self.pull_backs = 0
        fast = self.online_network.trainable_weights
        self.slow_weights = [tf.Variable(tf.zeros_like(w), trainable=False) for w in fast]
        self._run_pull_back = self.compile(self._pull_back, tf.TensorSpec([]), xla=True)

    def _train_step(self) -> None:
        periods, rest = divmod(self.steps, self.update_period)
        due = not rest and periods * self.gradient_steps % self.k < self.gradient_steps
        if self.steps > self.min_replay_history and due:
            # With alpha 1, the first pull-back only takes the snapshot.
            self._run_pull_back(np.float32(self.alpha if self.pull_backs else 1))
            self.pull_backs += 1
        super()._train_step()

    def _first_steps(self) -> dict[str, int]:
        period = -(-self.k // self.gradient_steps) * self.update_period
        first = self._multiple_after(self.min_replay_history, period) + period
        return super()._first_steps() | {"FBAgent.k": first}

    def _pull_back(self, alpha: tf.Tensor) -> None:
        for fast, slow in zip(
            self.online_network.trainable_weights, self.slow_weights, strict=True
        ):
            blend = alpha * fast + (1 - alpha) * slow
            fast.assign(blend)
            slow.assign(blend)
