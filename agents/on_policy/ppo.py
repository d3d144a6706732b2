"""Proximal policy optimization (Schulman et al., 2017), with the details that CleanRL has."""

from collections.abc import Callable
from typing import Any

import gin
import keras
import numpy as np
import tensorflow as tf

from agents import losses
from agents.building import ops_behind
from agents.errors import ConfigError
from agents.masks import LEGAL
from agents.on_policy.base import OnPolicyAgent
from agents.on_policy.policies import policy_for
from agents.on_policy.returns import RewardScale, gae
from agents.on_policy.rollout import Minibatch, Rollout
from agents.settings import NonNegative, Positive
from agents.task import Turn
from agents.turns import epsilon_greedy_op
from networks import actor_critic_network


@gin.configurable
class PPOAgent(OnPolicyAgent):
    """A categorical or a Gaussian policy, and a value for each observation.

    Args:
      network: returns a Keras model from observations to the policy's outputs and the values.
      clip: how far from 1 the ratio of the probabilities still has a gradient.
      value_clip: the same, for a value's distance from what it was. None sets no limit.
      value_weight: of the values' loss, which is half their squared error.
      entropy_weight: of the bonus for the policy's entropy.
      normalize_advantages: whether those of each minibatch become z-scores.
      normalize_rewards: whether rewards are divided by the deviation of the returns so far.
      sample_in_evaluation: False evaluates the most likely action.
    """

    replacing_hooks = (*OnPolicyAgent.replacing_hooks, "_policy_loss", "_value_loss")
    fixed_settings = (*OnPolicyAgent.fixed_settings, "normalize_rewards")

    def __init__(
        self,
        *args: Any,
        network: Callable[..., keras.Model] = actor_critic_network,
        clip: Positive = 0.2,
        value_clip: Positive | None = None,
        value_weight: NonNegative = 0.5,
        entropy_weight: NonNegative = 0.01,
        normalize_advantages: bool = True,
        normalize_rewards: bool = False,
        sample_in_evaluation: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self.clip, self.value_clip = clip, value_clip
        self.value_weight, self.entropy_weight = value_weight, entropy_weight
        self.normalize_advantages = normalize_advantages
        self.sample_in_evaluation = sample_in_evaluation
        self.reward_scale = RewardScale(self.num_envs) if normalize_rewards else None
        self.distribution = policy_for(self.task.action_space)
        self.network = self._create_network(network, "PPOAgent.network")
        self.add_extra("behaviour", [self.distribution.size])
        self.add_extra("drawn", self.distribution.shape, self.distribution.dtype)

    def _actions_for(self, turn: Turn) -> np.ndarray:
        outputs = turn.extras["behaviour"] = self.acting_outputs(turn)
        rng = turn.rng if turn.training or self.sample_in_evaluation else None
        drawn = turn.extras["drawn"] = self.distribution.draw(outputs, turn.legal, rng)
        return self.distribution.action(drawn)

    def _traced_turn(self, turn: Turn, has_values: tf.Tensor) -> tf.Tensor:
        turn.q_values = turn.extras["behaviour"] = self._acting_outputs(turn.observations)
        turn.epsilon = 0.0
        turn.temperature = 1.0 if turn.training or self.sample_in_evaluation else None
        turn.extras["drawn"] = epsilon_greedy_op(turn)
        return turn.extras["drawn"]

    def _returns(self, rollout: Rollout, values: np.ndarray, next_values: np.ndarray) -> np.ndarray:
        ends = rollout.terminated, rollout.truncated
        rewards = rollout.rewards
        if self.reward_scale:
            rewards = self.reward_scale(rewards, np.logical_or(*ends), self.gamma)
        return values + gae(rewards, values, next_values, *ends, self.gamma, self.trace_decay)

    def _loss(self, batch: Minibatch, outputs: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        (policy, values), legal = outputs, batch.extras.get(LEGAL)
        now, then = (
            self.distribution.log_probability(each, legal, batch.extras["drawn"])
            for each in (policy, batch.extras["behaviour"])
        )
        ratios, advantages = tf.exp(now - then), batch.returns - batch.values
        if self.normalize_advantages:
            advantages = losses.z_scores(advantages)
        policy_loss = self._policy_loss(batch, ratios, advantages)
        value_loss = self._value_loss(batch, values)
        for hook, loss in (("_policy_loss", policy_loss), ("_value_loss", value_loss)):
            losses.require_shape(f"The result of {hook}", loss, ratios.shape)
        entropy = self.distribution.entropy(policy, legal)
        self.log("Losses/PolicyLoss", policy_loss)
        self.log("Losses/ValueLoss", value_loss)
        self.log("Train/Entropy", entropy)
        self.log("Train/ApproximateKL", ratios - 1 - (now - then))
        self.log("Train/ClippedShare", tf.abs(ratios - 1) > self.clip)
        return policy_loss + self.value_weight * value_loss - self.entropy_weight * entropy

    def _policy_loss(self, batch: Minibatch, ratios: tf.Tensor, advantages: tf.Tensor) -> tf.Tensor:
        """[B], given each action's probability over what it was when it was drawn."""
        clipped = tf.clip_by_value(ratios, 1 - self.clip, 1 + self.clip)
        return -tf.minimum(ratios * advantages, clipped * advantages)

    def _value_loss(self, batch: Minibatch, values: tf.Tensor) -> tf.Tensor:
        """[B]."""
        errors = tf.square(values - batch.returns)
        reach = self.value_clip
        if reach is not None:
            near = tf.clip_by_value(values, batch.values - reach, batch.values + reach)
            errors = tf.maximum(errors, tf.square(near - batch.returns))
        return errors / 2

    def _values(self, outputs: tuple[tf.Tensor, tf.Tensor], legal: tf.Tensor | None) -> tf.Tensor:
        return outputs[1]

    def _acting_outputs(self, observations: tf.Tensor) -> tf.Tensor:
        outputs = self.network(observations)
        if not isinstance(outputs, tuple | list):
            raise ConfigError("PPOAgent.network must give a pair: the policy, and the values.")
        policy = outputs[0]
        losses.require_shape("The network's first output", policy, [None, self.distribution.size])
        return policy

    def _deterministic_step(self, observations: tf.Tensor, state: Any, legal: Any) -> Any:
        return self.distribution.mode(self._acting_outputs(observations), legal), state

    def _build(self) -> None:
        spec = self._observation_spec(2)
        acting, learning = (ops_behind(self.network, spec, mode) for mode in (False, True))
        if acting != learning or any("Random" in op for op in acting):
            self.refuse(
                "PPO's policy has dropout, batch normalisation or noise, so its ratio would compare"
                " two different policies before any weight has moved. Remove that layer, or use"
                " layer normalisation."
            )
        super()._build()

    def expected_returns(
        self, observations: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray | None:
        values = super().expected_returns(observations, rng)
        scale = self.reward_scale.deviation if self.reward_scale else 1.0
        return None if values is None else values * scale
