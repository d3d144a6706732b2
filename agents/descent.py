"""The gradient step of DQN, PPO and PQN, and the checks on the losses that lead to it."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from agents import losses
from agents.optimizers import Optimizer
from agents.protocol import Agent


class Descent(Agent):
    """For an agent with one optimizer, a `_loss` for each sample, and an `_auxiliary_loss`."""

    minimises_added_losses = False
    """Whether a variant's own hooks see to the losses that the network adds."""
    optimizer: Optimizer
    trainable_variables: Any

    def _with_added(self, loss: tf.Tensor, added: Sequence[tf.Tensor]) -> tf.Tensor:
        """`loss`, and the mean of what the network's regularizers and `add_loss` gave."""
        if not added or self.minimises_added_losses:
            return loss
        return loss + losses.mean_of_added(added)

    def _descend(self, tape: tf.GradientTape, loss: tf.Tensor) -> None:
        variables = self.trainable_variables
        gradients = tape.gradient(loss, variables)
        if self.task.diagnostics:
            self.log("Train/GradientNorm", tf.linalg.global_norm(gradients))
        self.optimizer.apply(gradients, variables)
        self.log("Losses/Total_loss", loss)

    def _check_results_of(self, name: str, check: Callable[[Any, Any, Any], Any]) -> None:
        """Has `check(agent, batch, result)` give the result of a hook, after all its overrides."""
        hook = getattr(self, name)

        @functools.wraps(hook)
        def checked(batch: Any, *args: Any, **kwargs: Any) -> Any:
            return check(self, batch, hook(batch, *args, **kwargs))

        setattr(self, name, checked)

    def _build(self) -> None:
        self.optimizer.build(self.trainable_variables)
        self._check_results_of("_loss", _one_for_each_sample)
        self._check_results_of("_auxiliary_loss", _scalar)
        super()._build()


def _one_for_each_sample(agent: Agent, batch: Any, result: tf.Tensor) -> tf.Tensor:
    losses.require_shape("The result of _loss", result, batch.actions.shape[:1])
    return result


def _scalar(agent: Agent, batch: Any, result: Any) -> tf.Tensor:
    result = tf.convert_to_tensor(result, tf.float32)
    losses.require_shape("The result of _auxiliary_loss", result, [])
    return result
