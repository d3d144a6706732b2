"""Forward-backward DQN: Lookahead (Zhang et al., 2019) on the online network."""

from collections.abc import Iterator
from typing import Any

import gin
import numpy as np
import tensorflow as tf

from agents.dqn.dc import DCAgent
from agents.resets import position
from agents.settings import Fraction, PositiveInt


@gin.configurable
class FBAgent(DCAgent):
    """Every k updates, pulls the weights back towards where they stood after the last pull-back.

    Args:
      alpha: the share of the way forward that is kept.
      k: updates between pull-backs.
    """

    transient = ("_coming_updates",)
    _coming_updates: Iterator[int] = iter(())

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
        count = 0 if rest or self.steps <= self.min_replay_history else self.gradient_steps
        self._coming_updates = iter(range(periods * count, (periods + 1) * count))
        self._pull_back_if_due()
        super()._train_step()

    def _after_each_update(self) -> None:
        super()._after_each_update()
        self._pull_back_if_due()

    def _pull_back_if_due(self) -> None:
        """Before each update whose number, counted from step 0, is a multiple of k."""
        number = next(self._coming_updates, None)
        if number is not None and number % self.k == 0:
            # With alpha 1, the first pull-back only takes the snapshot.
            self._run_pull_back(np.float32(self.alpha if self.pull_backs else 1))
            self.pull_backs += 1

    def _after_weight_reset(self, weight: Any, where: np.ndarray) -> None:
        super()._after_weight_reset(weight, where)
        if (i := position(weight, self.online_network.trainable_weights)) is not None:
            slow = self.slow_weights[i]  # or the next pull-back would undo part of the reset
            slow.assign(np.where(where, weight.numpy(), slow.numpy()))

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
