"""Categorical DQN (Bellemare, Dabney and Munos, 2017)."""

from typing import Annotated, Any

import gin
import tensorflow as tf
from annotated_types import Ge

from agents import distributions
from agents.dqn.base import Prediction
from agents.dqn.dc import DCAgent
from agents.errors import ConfigError
from agents.losses import chosen
from replay import Batch


@gin.configurable
class C51Agent(DCAgent):
    """Learns each action's distribution of returns, as logits over fixed atoms: [B, A, atoms].

    Args:
      num_atoms: how many returns the distribution has, evenly spaced.
      vmax: the highest of them.
      vmin: the lowest. None means -vmax.
    """

    loss_name = "CrossEntropyLoss"
    fixed_settings = (*DCAgent.fixed_settings, "num_atoms", "vmax", "vmin")

    def __init__(
        self,
        *args: Any,
        num_atoms: Annotated[int, Ge(2)] = 51,
        vmax: float = 10.0,
        vmin: float | None = None,
        **kwargs: Any,
    ) -> None:
        vmin = -vmax if vmin is None else vmin
        if not vmin < vmax:
            raise ConfigError(f"C51Agent.vmax, {vmax}, must be above C51Agent.vmin, {vmin}.")
        self.num_atoms = num_atoms
        super().__init__(*args, **kwargs)
        self.support = tf.linspace(float(vmin), float(vmax), num_atoms)

    def _network_arguments(self) -> dict[str, Any]:
        return {**super()._network_arguments(), "atoms": self.num_atoms}

    def _q_values(self, outputs: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(tf.nn.softmax(outputs) * self.support, axis=2)

    def _target(self, batch: Batch) -> tf.Tensor:
        logits = self._outputs(self.target_network, batch.next_observations)
        action = self._next_action(batch, self._q_values(logits))
        returns = batch.rewards[:, None] + batch.discounts[:, None] * self.support
        return distributions.project(returns, tf.nn.softmax(chosen(logits, action)), self.support)

    def _loss(self, batch: Batch, prediction: Prediction, targets: tf.Tensor) -> tf.Tensor:
        return distributions.cross_entropy(chosen(prediction.outputs, batch.actions), targets)
