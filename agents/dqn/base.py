"""DQN (Mnih et al., 2015) as Dopamine has it, with a hook for each part of the algorithm."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Literal, NamedTuple

import gin
import keras
import numpy as np
import tensorflow as tf
from gymnasium import spaces

from agents import losses
from agents.errors import ConfigError
from agents.graph.acting import ActionValues
from agents.graph.precision import Precision, bfloat16_is_native, computing_in
from agents.off_policy import OffPolicyAgent
from agents.optimizers import FusedRMSProp, OptimizerSetting, create_optimizer
from agents.schedules import EpsilonFn, linearly_decaying_epsilon, without_gin
from agents.settings import Count, Fraction, Positive, PositiveInt
from agents.task import Observations, Policy, Task
from networks import q_network
from networks.images import coming_from
from networks.layers import without_noise
from replay import Batch


class Prediction(NamedTuple):
    """What the online network made of a batch's observations."""

    outputs: Any
    """Whatever the network returns. For plain DQN, the Q-values."""
    q_values: tf.Tensor
    """[B, A]."""
    added_losses: list[tf.Tensor]
    """The scalars from `add_loss` and regularizers in that call."""


@gin.configurable(denylist=["task"])
class DQNAgent(OffPolicyAgent):
    """Deep Q-learning. Periods count steps, summed over environments.

    Args:
      network: returns a Keras model. It is given those of `num_actions`, `observation_shape`
        and `observation_dtype` that it takes.
      optimizer: `@FusedRMSProp()`, `@FusedAdam()` or any Keras optimizer.
      gamma: the discount.
      update_horizon: the n of n-step returns.
      min_replay_history: steps before the first update.
      update_period: steps between updates.
      target_update_period: steps between syncs.
      epsilon_fn: `@linearly_decaying_epsilon` or `@constant_epsilon`.
      epsilon_train: the final chance of a random action in training.
      epsilon_eval: that chance in evaluation.
      epsilon_decay_period: steps from the end of the warm-up to `epsilon_train`.
      sync_at_start: whether the target network starts as a copy of the online one.
      bootstrap_on_time_limit: False treats a time limit as a termination.
      double: whether the online network picks the next action (van Hasselt et al., 2016).
      use_target_network: False lets the online network make its own targets.
      loss: TD errors -> losses, `@huber_loss` or `@squared_error`.
      loss_reduction: how the weighted losses of a batch combine.
      softmax_temperature: if set, actions are drawn from softmax(Q / temperature), not greedily.
      precision: 'bfloat16' computes the torso in that type. The weights stay float32.
      gradient_steps: updates at each `update_period`.
      noise_in_evaluation: False evaluates noisy layers at their mean weights.
    """

    replacing_hooks = (
        "_outputs", "_q_values", "_next_action", "_target", "_loss", "_priority", "_sync_op",
    )  # fmt: skip
    minimises_added_losses = False
    transient: ClassVar[tuple[str, ...]] = ("gradient_steps", "_noise_in_evaluation")

    def __init__(
        self,
        task: Task,
        network: Callable[..., keras.Model] = q_network,
        optimizer: OptimizerSetting = FusedRMSProp,
        gamma: Fraction = 0.99,
        update_horizon: PositiveInt = 1,
        min_replay_history: Count = 20_000,
        update_period: PositiveInt = 4,
        target_update_period: PositiveInt = 8000,
        epsilon_fn: EpsilonFn = linearly_decaying_epsilon,
        epsilon_train: Fraction = 0.01,
        epsilon_eval: Fraction = 0.001,
        epsilon_decay_period: PositiveInt = 250_000,
        sync_at_start: bool = True,
        bootstrap_on_time_limit: bool = True,
        double: bool = False,
        use_target_network: bool = True,
        loss: Callable[[tf.Tensor], tf.Tensor] = losses.huber_loss,
        loss_reduction: Literal["mean", "sum"] = "mean",
        softmax_temperature: Positive | None = None,
        precision: Precision = "float32",
        gradient_steps: PositiveInt = 1,
        noise_in_evaluation: bool = True,
    ) -> None:
        if not isinstance(task.action_space, spaces.Discrete):
            raise task.mismatch("DQN needs discrete actions, and these are continuous")
        super().__init__(task, gamma, update_horizon, bootstrap_on_time_limit)
        self.num_actions = int(task.action_space.n)
        self.min_replay_history = min_replay_history
        self.update_period = update_period
        self.target_update_period = target_update_period
        self.epsilon_fn = without_gin(epsilon_fn)
        self.epsilon_train = epsilon_train
        self.epsilon_eval = epsilon_eval
        self.epsilon_decay_period = epsilon_decay_period
        self.sync_at_start = sync_at_start
        self.double = double
        self.use_target_network = use_target_network
        self.loss = loss
        self.loss_reduction = loss_reduction
        self.softmax_temperature = softmax_temperature
        self.gradient_steps = gradient_steps
        self._noise_in_evaluation = noise_in_evaluation
        self.syncs = 0
        if precision == "bfloat16" and not bfloat16_is_native():
            self.warn(
                "DQNAgent.precision is 'bfloat16', which this processor can only emulate."
                " 'float32' will be much faster."
            )
        with computing_in(precision), coming_from(task.observation_space, self.warn):
            self.online_network = self._create_network(network)
            self.target_network = (
                self._create_network(network) if use_target_network else self.online_network
            )
        self.optimizer = create_optimizer(optimizer)
        self._action_values = ActionValues(self.online_network.weights, self._sees_images)

    # Acting.

    @property
    def epsilon(self) -> float:
        return self.epsilon_fn(
            self.epsilon_decay_period, self.steps, self.min_replay_history, self.epsilon_train
        )

    def act(self, observations: Observations) -> np.ndarray:
        self.build()
        epsilon = self.epsilon
        self.log("Train/Epsilon", epsilon)
        values = self._action_values.in_training
        return self._choose(values, observations.values, epsilon, self._exploration_rng)

    def policy(self, rng: np.random.Generator) -> Policy:
        return lambda values: self._choose(self.q_values, values, self.epsilon_eval, rng)

    def q_values(
        self, observations: np.ndarray, rng: np.random.Generator | None = None
    ) -> np.ndarray:
        """The online network's action values, as in evaluation. [N, *shape] -> [N, A]."""
        self.build()
        return self._evaluation_values(observations, rng)

    def expected_returns(self, observations: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.q_values(observations, rng).max(axis=1)

    def _choose(
        self,
        q_values: Callable[[np.ndarray, np.random.Generator], np.ndarray],
        observations: np.ndarray,
        epsilon: float,
        rng: np.random.Generator,
    ) -> np.ndarray:
        draws = rng.random(len(observations)).tolist()
        explorers = [i for i, draw in enumerate(draws) if draw < epsilon]
        if len(explorers) == len(draws):
            return rng.integers(self.num_actions, size=len(draws))
        q = q_values(observations, rng)
        if self.softmax_temperature is not None:
            q = q / self.softmax_temperature + rng.gumbel(size=q.shape)
        actions = q.argmax(axis=1)
        if explorers:
            actions[explorers] = rng.integers(self.num_actions, size=len(explorers))
        return actions

    # Hooks that run in Python. `_prepare_batch` is inherited.

    def _network_arguments(self) -> dict[str, Any]:
        """What the `network` function is offered. The constructor calls this."""
        space = self.task.observation_space
        return {
            "num_actions": self.num_actions,
            "observation_shape": space.shape,
            "observation_dtype": str(space.dtype),
        }

    def _train_step(self) -> None:
        if self.steps > self.min_replay_history:
            if self.steps % self.update_period == 0:
                for _ in range(self.gradient_steps):
                    self._update()
            if self.steps % self.target_update_period == 0 and self.use_target_network:
                self._run_sync_op()
                self.syncs += 1

    def _first_steps(self) -> dict[str, int]:
        warm_up = self.min_replay_history
        periods = ["update_period", *["target_update_period"] * self.use_target_network]
        return {"DQNAgent.min_replay_history": warm_up + 1} | {
            f"DQNAgent.{name}": self._multiple_after(warm_up, getattr(self, name))
            for name in periods
        }

    # Hooks that are traced.

    def _train_op(self, batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
        targets = tf.nest.map_structure(tf.stop_gradient, self._target(batch))
        variables = self.trainable_variables
        with tf.GradientTape() as tape:
            outputs = self._outputs(self.online_network, batch.observations, training=True)
            added_losses = list(self.online_network.losses)  # the next call would replace them
            if added_losses and not self.minimises_added_losses:
                self.warn(
                    f"The network adds losses, but {type(self).__name__} ignores them. To minimise"
                    " them, bind create_agent.agent = @DCAgent or add it to create_agent.variants."
                )
            prediction = Prediction(outputs, self._q_values(outputs), added_losses)
            sample_losses = self._loss(batch, prediction, targets)
            losses.require_shape("The result of _loss", sample_losses, batch.weights.shape)
            reduce = tf.reduce_mean if self.loss_reduction == "mean" else tf.reduce_sum
            loss = reduce(batch.weights * sample_losses)
            auxiliary_loss = tf.convert_to_tensor(
                self._auxiliary_loss(batch, prediction), tf.float32
            )
            losses.require_shape("The result of _auxiliary_loss", auxiliary_loss, [])
            total_loss = loss + auxiliary_loss
        gradients = tape.gradient(total_loss, variables)
        if self.task.diagnostics:
            self.log("Train/GradientNorm", tf.linalg.global_norm(gradients))
        self.optimizer.apply(gradients, variables)
        self.log(f"Losses/{self.loss_name}", loss)
        self.log("Losses/Total_loss", total_loss)
        self.log("Train/MeanQ", prediction.q_values)
        return total_loss, self._priority(batch, prediction, targets, sample_losses)

    def _outputs(
        self, network: keras.Model, observations: tf.Tensor, training: bool = False
    ) -> Any:
        """Calls the online or the target network. `training` marks the call that is trained."""
        return network(observations, training=training)

    def _q_values(self, outputs: Any) -> tf.Tensor:
        """A network's outputs -> action values, [B, A]."""
        return outputs

    def _next_action(self, batch: Batch, next_q_values: tf.Tensor) -> tf.Tensor:
        """The action to bootstrap from, [B], given the target network's values, [B, A]."""
        if self.double:
            outputs = self._outputs(self.online_network, batch.next_observations)
            next_q_values = self._q_values(outputs)
        return tf.argmax(next_q_values, axis=1, output_type=tf.int32)

    def _target(self, batch: Batch) -> tf.Tensor:
        """What each chosen action's value should have been, [B]."""
        next_q_values = self._q_values(self._outputs(self.target_network, batch.next_observations))
        next_value = losses.chosen(next_q_values, self._next_action(batch, next_q_values))
        return batch.rewards + batch.discounts * next_value

    def _loss(self, batch: Batch, prediction: Prediction, targets: Any) -> tf.Tensor:
        """Each sample's loss before weighting, [B]."""
        return self.loss(losses.td_errors(prediction.q_values, batch.actions, targets))

    def _auxiliary_loss(self, batch: Batch, prediction: Prediction) -> tf.Tensor:
        """A scalar that is added to the batch's loss."""
        return tf.zeros([])

    def _priority(
        self, batch: Batch, prediction: Prediction, targets: Any, sample_losses: tf.Tensor
    ) -> tf.Tensor:
        """Each sample's non-negative error, [B], for prioritized replay."""
        if not tf.is_tensor(targets) or len(targets.shape) != 1:  # a distribution has no TD error
            return tf.abs(sample_losses)
        return tf.abs(losses.td_errors(prediction.q_values, batch.actions, targets))

    def _sync_op(self) -> None:
        """Moves the target network."""
        self._copy_to_target()

    # What hooks build on.

    @property
    def trainable_variables(self) -> list[Any]:
        """What the optimizer moves. Extend it to train a variant's own weights too."""
        return list(self.online_network.trainable_variables)

    @property
    def loss_name(self) -> str:
        """The loss's tag in TensorBoard: `huber_loss` gives 'HuberLoss'."""
        return getattr(self.loss, "__name__", "loss").title().replace("_", "")

    @property
    def policy_network(self) -> keras.Model:
        return self.online_network

    def load_policy(self, weights: Sequence[np.ndarray]) -> None:
        super().load_policy(weights)
        self._copy_to_target()

    def _weight_pairs(self) -> Iterator[tuple[Any, Any]]:
        """Each weight of the online network, with its twin in the target network."""
        return zip(self.online_network.weights, self.target_network.weights, strict=True)

    def _copy_to_target(self) -> None:
        for online, target in self._weight_pairs():
            target.assign(online)

    def _networks(self) -> Sequence[keras.Model]:
        return self.online_network, self.target_network

    @property
    def _sees_images(self) -> bool:
        return len(self.task.observation_space.shape) > 1

    def _create_network(self, factory: Callable[..., keras.Model]) -> keras.Model:
        space, offered = self.task.observation_space, self._network_arguments()
        constructor = inspect.getattr_static(factory, "__init__")
        taken = inspect.signature(constructor if inspect.isclass(factory) else factory).parameters
        if missing := offered.keys() - DQNAgent._network_arguments(self).keys() - taken.keys():
            raise ConfigError(
                f"DQNAgent.network must take {' and '.join(sorted(missing))} to serve"
                f" {type(self).__name__}. Add that parameter, or bind @q_network."
            )
        network = factory(**{name: offered[name] for name in offered if name in taken})
        if not isinstance(network, keras.Layer):
            raise ConfigError(
                f"DQNAgent.network must return a Keras model, but returned {network!r:.80}."
            )
        if not network.built:
            self._outputs(network, tf.zeros((2, *space.shape), space.dtype))
        return network

    def _passengers(self) -> list[tf.Tensor]:
        return self._action_values.weights()

    def _receive(self, passengers: list[np.ndarray]) -> None:
        self._action_values.take_weights(passengers)

    def _build(self) -> None:
        if self.sync_at_start:
            self._copy_to_target()
        self.optimizer.build(self.trainable_variables)

        def q_values(observations: tf.Tensor) -> tf.Tensor:
            values = self._q_values(self._outputs(self.online_network, observations))
            losses.require_shape("The network's output", values, [None, self.num_actions])
            return tf.cast(values, tf.float32)

        self._action_values.build(self.compile(q_values, self._observation_spec()), self.compile)
        self._evaluation_values = self._action_values
        if not self._noise_in_evaluation:
            self._evaluation_values = ActionValues([], self._sees_images)
            quiet = self.compile(without_noise()(q_values), self._observation_spec())
            self._evaluation_values.build(quiet, self.compile)
        self._run_sync_op = self.compile(self._sync_op)
        # oneDNN's convolutions beat XLA's. For a small network, XLA's single kernel wins.
        self._compile_update(xla=not self._sees_images)
