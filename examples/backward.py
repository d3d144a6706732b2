"""Episodic backward update (Lee, Choi and Chung, 2019): a variant that makes its own batches."""

from typing import Any

import gin
import numpy as np
import tensorflow as tf

from agents import ConfigError, DQNAgent
from agents.settings import Fraction
from replay import Batch


@gin.configurable
class BackwardAgent(DQNAgent):
    """Works out one episode's targets from its end, and learns from them in that order.

    Args:
      beta: how much of a step's target passes into the value that the step before it reads.
    """

    def __init__(self, *args: Any, beta: Fraction = 0.5, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.update_horizon != 1 or self.task.action_mask:
            raise ConfigError("BackwardAgent needs DQNAgent.update_horizon = 1, and no mask.")
        self.beta = beta
        self.waiting = self.replay.blank_batch().map(lambda rows: rows[:0])  # with their targets
        self._target_values = self.compile(
            lambda seen: self._q_values(self._outputs(self.target_network, seen)),
            self._observation_spec(),
        )

    def run_update(self) -> None:
        size, waiting = self.replay.batch_size, self.waiting
        while len(waiting.rewards) < size:
            slot = int(self.rng.integers(len(self.replay)))
            steps = self.backwards(self.replay.episode(slot))
            waiting = tf.nest.map_structure(lambda *both: np.concatenate(both), waiting, steps)
        self.learn_from(waiting.map(lambda rows: rows[:size]))
        self.waiting = waiting.map(lambda rows: rows[size:])

    def backwards(self, episode: Batch) -> Batch:
        """The episode in reverse, with each target as a reward that nothing follows."""
        next_q = np.array(self._target_values(episode.next_observations)[0])
        targets = episode.rewards.copy()
        for t in reversed(range(len(targets))):
            if t + 1 < len(targets):
                taken = episode.actions[t + 1]
                next_q[t, taken] += self.beta * (targets[t + 1] - next_q[t, taken])
            targets[t] += episode.discounts[t] * next_q[t].max()
        known = episode._replace(rewards=targets, discounts=0 * episode.discounts)
        return known.map(lambda rows: rows[::-1])
