"""Retrace(λ) (Munos et al., 2016): a variant that stores a value and learns from sequences."""

from typing import Any

import gin
import numpy as np
import tensorflow as tf

from agents import ConfigError, DQNAgent, Turn
from agents.losses import chosen
from agents.masks import legal_only
from agents.settings import Fraction, PositiveInt
from replay import Batch


@gin.configurable
class RetraceAgent(DQNAgent):
    """Follows up to `length` steps, each traced by λ min(1, π / μ). π is `epsilon`-greedy."""

    # A variant with these would change μ, or a batch without its sequence.
    exclusive_hooks = ("_actions_for", "_prepare_batch")

    def __init__(
        self, *args: Any, lam: Fraction = 0.9, length: PositiveInt = 8, epsilon: Fraction = 0.01,
        **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(*args, **kwargs)
        if self.update_horizon != 1 or self.softmax_temperature is not None:
            raise ConfigError("RetraceAgent needs update_horizon = 1 and no softmax_temperature.")
        self.trace_decay, self.trace_length, self.target_epsilon = lam, length, epsilon
        self.replay.add_extra("mu")
        self.replay.draw_sequences(length)

    def _actions_for(self, turn: Turn) -> np.ndarray:
        q = turn.q_values = self.q_values(turn.observations, turn.rng)
        actions = super()._actions_for(turn)
        legal = np.ones(q.shape, bool) if turn.legal is None else turn.legal
        greedy = actions == np.where(legal, q, -np.inf).argmax(axis=1)
        turn.extras["mu"] = turn.epsilon / legal.sum(axis=1) + (1 - turn.epsilon) * greedy
        return actions

    def _target(self, batch: Batch) -> tf.Tensor:
        rest = [batch.sequence.map(lambda x, t=t: x[:, t]) for t in range(1, self.trace_length)]
        target = later = None
        for step in reversed([batch, *rest]):
            q = self._q_values(self._outputs(self.target_network, step.next_observations))
            legal = tf.nn.relu(legal_only(tf.ones_like(q), step))
            greedy = tf.one_hot(self._next_action(step, legal_only(q, step)), self.num_actions)
            pi = greedy + self.target_epsilon * (legal / tf.reduce_sum(legal, 1, True) - greedy)
            value = tf.reduce_sum(pi * q, axis=1)
            if later is not None:  # Its weight is 0 where the sequence has ended early.
                ratio = tf.minimum(chosen(pi, later.actions) / later.extras["mu"], 1.0)
                trace = tf.where(later.weights > 0, self.trace_decay * ratio, 0.0)
                value += trace * (target - chosen(q, later.actions))
            target, later = step.rewards + step.discounts * value, step
        return target
