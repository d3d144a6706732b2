"""What the actor-critic and SAC share: bounded actions, a warm-up, and critics Q(s, a)."""

import abc
import contextlib
import contextvars
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar

import gin
import keras
import numpy as np
import tensorflow as tf

from agents import losses
from agents.graph.acting import pad_batch
from agents.off_policy import OffPolicyAgent
from agents.optimizers import FusedAdam, Optimizer, OptimizerSetting, create_optimizer
from agents.settings import Count, Fraction, PositiveInt
from agents.task import Observations, Policy, Task
from networks import Standardize, action_value_network
from replay import Batch

# Within `_learning`: the networks that learn, and the losses that they have added so far.
_LEARNING = contextvars.ContextVar[tuple[Any, Any]]("learning", default=((), ()))


@gin.configurable(denylist=["task"])
class ContinuousAgent(OffPolicyAgent):
    """The base of the agents with an actor and critics. Its settings reach both.

    Args:
      critic: observations, actions -> values, on Keras tensors.
      actor_optimizer: `@FusedAdam()` or any other optimizer.
      critic_optimizer: the same, for the critics.
      gamma: the discount.
      update_horizon: the n of n-step returns.
      min_replay_history: steps of uniform actions before the first update.
      update_period: steps between updates.
      epsilon_train: the chance of a uniform action after the warm-up.
      standardize_observations: whether to scale them by the warm-up's mean and deviation.
      bootstrap_on_time_limit: False treats a time limit as a termination.
      training_mode: whether a network learns as in Keras: with `training=True`, its added losses,
        and a target that follows all its weights.
      gradient_steps: updates at each `update_period`.
    """

    fixed_settings: ClassVar[tuple[str, ...]] = (
        "gamma",
        "update_horizon",
        "standardize_observations",
        "bootstrap_on_time_limit",
        "training_mode",
    )
    actor: keras.Model

    def __init__(
        self,
        task: Task,
        critic: Callable[..., Any] = action_value_network,
        actor_optimizer: OptimizerSetting = FusedAdam,
        critic_optimizer: OptimizerSetting = FusedAdam,
        gamma: Fraction = 0.99,
        update_horizon: PositiveInt = 1,
        min_replay_history: Count = 1000,
        update_period: PositiveInt = 1,
        epsilon_train: Fraction = 0.0,
        standardize_observations: bool = True,
        bootstrap_on_time_limit: bool = True,
        training_mode: bool = True,
        gradient_steps: PositiveInt = 1,
    ) -> None:
        self.low, self.high = task.action_bounds(type(self).__name__)
        super().__init__(task, gamma, update_horizon, bootstrap_on_time_limit)
        self.min_replay_history = min_replay_history
        self.update_period = update_period
        self.gradient_steps = gradient_steps
        self.epsilon_train = epsilon_train
        self.actor_optimizer = create_optimizer(actor_optimizer)
        self.critic_optimizer = create_optimizer(critic_optimizer)
        self.training_mode = training_mode
        self._critic_fn = critic
        self._scaler = Standardize() if standardize_observations else keras.layers.Identity()

    def act(self, observations: Observations) -> np.ndarray:
        self.build()
        rng, count = self._exploration_rng, len(observations.values)
        is_new = self.steps < self.min_replay_history and not self.task.pretrained
        epsilon = 1.0 if is_new else self.epsilon_train
        self.log("Train/Epsilon", epsilon)
        explores = rng.random((count, 1)) < epsilon
        actions = self.low + (self.high - self.low) * rng.random((count, len(self.low)))
        if not explores.all():
            drawn = self._run_sample(pad_batch(observations.values), rng=rng)[0][:count]
            actions = np.where(explores, actions, drawn)
        return self._clip(actions)

    def policy(self, rng: np.random.Generator) -> Policy:
        self.build()
        return lambda values: self._clip(self._run_mode(pad_batch(values))[0][: len(values)])

    @property
    def policy_network(self) -> keras.Model:
        return self.actor

    @abc.abstractmethod
    def _sample_action(self, observations: tf.Tensor) -> tf.Tensor:
        """The training action, traced. [N, *shape] -> [N, D]."""

    @abc.abstractmethod
    def _mode_action(self, observations: tf.Tensor) -> tf.Tensor:
        """The evaluation action, traced. [N, *shape] -> [N, D]."""

    def _deterministic_step(self, observations: tf.Tensor, state: Any, legal: Any) -> Any:
        return self._mode_action(observations), state

    def _train_step(self) -> None:
        if self.steps >= self.min_replay_history and self.steps % self.update_period == 0:
            for _ in range(self.gradient_steps):
                self.run_update()

    @property
    def planned_updates(self) -> int | None:
        return self._updates_after(max(self.min_replay_history - 1, 0))

    def _first_steps(self) -> dict[str, int]:
        warm_up, period = self.min_replay_history, self.update_period
        return {
            "ContinuousAgent.min_replay_history": warm_up,
            "ContinuousAgent.update_period": (max(warm_up - 1, 0) // period + 1) * period,
        }

    def _outputs(self, network: keras.Model, inputs: Any) -> Any:
        """Calls a network, in training mode if `_learning` has named it."""
        learners, added = _LEARNING.get()
        training = self.training_mode and network in learners
        outputs = network(inputs, training=training)
        if training:
            added.extend(network.losses)
        return outputs

    @contextlib.contextmanager
    def _learning(self, *networks: keras.Model) -> Iterator[tf.GradientTape]:
        """A tape for a loss of these networks. Within it, `_with_added` completes that loss."""
        token = _LEARNING.set((networks, []))
        try:
            with tf.GradientTape() as tape:
                yield tape
        finally:
            _LEARNING.reset(token)

    def _with_added(self, loss: tf.Tensor) -> tf.Tensor:
        _, added = _LEARNING.get()
        return loss + losses.mean_of_added(added) if added else loss

    def _create_actor(self, outputs: Callable[[Any], Any]) -> keras.Model:
        observations = self._observation_input()
        return keras.Model(observations, outputs(self._scaler(observations)))

    def _create_critic(self) -> keras.Model:
        observations, actions = self._observation_input(), keras.Input(self.low.shape)
        values = self._critic_fn(self._scaler(observations), actions)
        return keras.Model([observations, actions], values)

    def _fit_critics(
        self, critics: Sequence[keras.Model], batch: Batch, actions: tf.Tensor, targets: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """One step on the mean squared error. Returns it, and the first critic's TD errors."""
        with self._learning(*critics) as tape:
            values = [self._outputs(critic, [batch.observations, actions]) for critic in critics]
            losses.require_shape("The critic's output", values[0], targets.shape)
            errors = [tf.stop_gradient(targets) - value for value in values]
            loss = self._with_added(tf.reduce_mean(batch.weights * tf.square(errors)))
        self._minimise(self.critic_optimizer, tape, loss, self._weights_of(critics))
        self.log("Losses/CriticLoss", loss)
        self.log("Train/MeanQ", values[0])
        return loss, errors[0]

    @staticmethod
    def _minimise(
        optimizer: Optimizer, tape: tf.GradientTape, loss: tf.Tensor, variables: Sequence[Any]
    ) -> None:
        optimizer.apply(tape.gradient(loss, variables), variables)

    @staticmethod
    def _weights_of(networks: Sequence[keras.Model]) -> list[Any]:
        return [weight for network in networks for weight in network.trainable_variables]

    def _clip(self, actions: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum(actions.astype(np.float32), self.low), self.high)

    def _build(self) -> None:
        self._run_sample = self.compile(self._sample_action, self._observation_spec(), xla=True)
        self._run_mode = self.compile(self._mode_action, self._observation_spec(), xla=True)
        self._compile_update(xla=True)
