"""DQN (Mnih et al., 2015) as Dopamine has it, with a hook for each part of the algorithm."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple

import gin
import keras
import numpy as np
import tensorflow as tf
from gymnasium import spaces

from agents import losses, masks, resets
from agents.building import call_factory, network_arguments
from agents.errors import ConfigError
from agents.graph.acting import ActionValues
from agents.graph.precision import Precision, bfloat16_is_native, computing_in
from agents.off_policy import OffPolicyAgent
from agents.optimizers import FusedRMSProp, OptimizerSetting, create_optimizer
from agents.schedules import EpsilonFn, linearly_decaying_epsilon, without_gin
from agents.settings import Count, Fraction, Positive, PositiveInt
from agents.task import Observations, Policy, Task
from agents.turns import Evaluator, Memory, Turn, epsilon_greedy, take_turn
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
    update_with_xla: ClassVar[bool] = True
    transient: ClassVar[tuple[str, ...]] = (
        "gradient_steps", "_noise_in_evaluation", "_precision", "_network_factory",
    )  # fmt: skip
    _env_memory: Memory | None = None
    _more_targets: tuple[tuple[keras.Layer, keras.Layer], ...] = ()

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
        if task.action_mask is not None:
            self.replay.add_extra(masks.LEGAL, [self.num_actions], bool, with_next=True)
        self._precision, self._network_factory = precision, network
        self.online_network = self._another_network()
        self.target_network = self.online_network
        if use_target_network:
            self.target_network = self._another_network()
        self.optimizer = create_optimizer(optimizer)
        self._action_values = ActionValues(self.online_network.weights, self.task.has_images)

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
        actions, self._acted_extras = take_turn(
            self._actions_for, observations, self.task, self._env_memory, True, epsilon,
            self._exploration_rng,
        )  # fmt: skip
        return actions

    def policy(self, rng: np.random.Generator) -> Policy:
        self.build()
        return Evaluator(self, self._initial_state(), rng)

    def q_values(
        self, observations: np.ndarray, rng: np.random.Generator | None = None
    ) -> np.ndarray:
        """The online network's action values, as in evaluation. [N, *shape] -> [N, A]."""
        self.build()
        return self._evaluation_values(observations, rng)

    def expected_returns(
        self, observations: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray | None:
        return None if self._needs_context else self.q_values(observations, rng).max(axis=1)

    # Hooks that run in Python. `OffPolicyAgent` has those on transitions, batches and updates.

    def _actions_for(self, turn: Turn) -> np.ndarray:
        """An action for each environment, [N], in training and in evaluation."""
        values = self._action_values.in_training if turn.training else self.q_values
        return epsilon_greedy(turn, values, self.num_actions, self.softmax_temperature)

    def _create_network(self, factory: Callable[..., keras.Model]) -> keras.Model:
        """The online network, the target network, or new values for a reset."""
        offered = self._network_arguments()
        network = call_factory(factory, offered, type(self).__name__, "DQNAgent.network")
        if not network.built:
            space = self.task.observation_space
            self._outputs(network, tf.zeros((2, *space.shape), space.dtype))
        return network

    def _network_arguments(self) -> dict[str, Any]:
        """What the `network` function is offered. The constructor calls this."""
        return network_arguments(self.task)

    def _after_weight_reset(self, weight: Any, where: np.ndarray) -> None:
        """Those entries of an online weight are new. Forget what was kept about them."""

    def _train_step(self) -> None:
        if self.steps > self.min_replay_history:
            if self.steps % self.update_period == 0:
                for _ in range(self.gradient_steps):
                    self._update()
            if self.steps % self.target_update_period == 0 and self.use_target_network:
                self._sync_targets()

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
        masks.require_read(batch, type(self).__name__)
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
        return tf.argmax(masks.legal_only(next_q_values, batch), axis=1, output_type=tf.int32)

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

    def _deterministic_step(self, observations: tf.Tensor, state: Any, legal: Any) -> Any:
        values, state = self._deterministic_values(observations, state)
        return tf.argmax(masks.among(values, legal), axis=1), state

    def _deterministic_values(self, observations: tf.Tensor, state: Any) -> tuple[tf.Tensor, Any]:
        """Action values that draw nothing, [N, A], and the state after them. For `export`."""
        return self._q_values(self._outputs(self.online_network, observations)), state

    # What hooks build on. The base calls the private twins of `run_sync` and `new_network`, since
    # a variant that is older than those names may use them for something else.

    def run_sync(self) -> None:
        """Moves the target networks, for a schedule of one's own."""
        self._sync_targets()

    def _sync_targets(self) -> None:
        self._run_sync_op()
        self.syncs += 1

    def add_state(self, name: str, initial: Any) -> None:
        """Gives `turn.state[name]` a row for each environment, `initial` as an episode begins."""
        declared = self._initial_state()
        if self._built or name in declared:
            raise ConfigError(f"add_state({name!r}) must be called once, in the constructor.")
        self._env_memory = Memory(declared | {name: np.array(initial)})

    def add_target(self, network: keras.Layer, target: keras.Layer) -> None:
        """Has each sync move `target` towards `network`, as it moves the target network."""
        if [w.shape for w in network.weights] != [w.shape for w in target.weights] or self._built:
            raise ConfigError("add_target takes two built networks of one shape, in a constructor.")
        self._more_targets += ((network, target),)

    def new_network(self) -> keras.Model:
        """One more like the online network, with weights of its own."""
        return self._another_network()

    def _another_network(self) -> keras.Model:
        with computing_in(self._precision), coming_from(self.task.observation_space, self.warn):
            return self._create_network(self._network_factory)

    def reset_weights(
        self, weights: Iterable[Any], keep: float = 0.0, in_target: bool = False
    ) -> None:
        """Moves online weights to new initial values, but for the share `keep`."""
        self._apply_reset([resets.Change(weight, keep, 1 - keep) for weight in weights], in_target)

    def reset_units(self, units: Mapping[keras.Layer, np.ndarray]) -> None:
        """Gives the chosen units of online layers new inputs, and outputs of 0."""
        self._apply_reset(list(resets.of_units(self.online_network, units)), in_target=False)

    def _apply_reset(self, changes: Sequence[resets.Change], in_target: bool) -> None:
        fresh, online = self._another_network().weights, self.online_network.weights
        trained = self.trainable_variables
        for change in changes:
            if (i := resets.position(change.weight, online)) is None:
                raise ConfigError("reset_weights takes weights of self.online_network alone.")
            change.apply(change.weight, fresh[i])
            if in_target and self.use_target_network:
                change.apply(self.target_network.weights[i], fresh[i])
            if (i := resets.position(change.weight, trained)) is not None:
                self.optimizer.clear(i, change.where)
            self._after_weight_reset(change.weight, change.where)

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
        """Each weight of the online network, or of one given to `add_target`, with its twin."""
        for network, target in ((self.online_network, self.target_network), *self._more_targets):
            yield from zip(network.weights, target.weights, strict=True)

    def _copy_to_target(self) -> None:
        for online, target in self._weight_pairs():
            target.assign(online)

    def _networks(self) -> Sequence[keras.Model]:
        return self.online_network, self.target_network

    def _initial_state(self) -> dict[str, np.ndarray]:
        return self._env_memory.initial if self._env_memory else {}

    @property
    def _needs_context(self) -> bool:
        """Whether an observation alone is too little to act on."""
        return self._env_memory is not None or self.task.action_mask is not None

    def _passengers(self) -> list[tf.Tensor]:
        return self._action_values.weights()

    def _receive(self, passengers: list[np.ndarray]) -> None:
        self._action_values.take_weights(passengers)

    def _build(self) -> None:
        if self.sync_at_start:
            self._copy_to_target()
        self.optimizer.build(self.trainable_variables)
        if self._needs_context and type(self).policy is not DQNAgent.policy:
            raise ConfigError(
                f"{type(self).__name__} overrides policy, which gets no action mask and no state."
                " Override _actions_for instead: turn.training is False in evaluation."
            )

        def q_values(observations: tf.Tensor) -> tf.Tensor:
            values = self._q_values(self._outputs(self.online_network, observations))
            losses.require_shape("The network's output", values, [None, self.num_actions])
            return tf.cast(values, tf.float32)

        self._action_values.build(self.compile(q_values, self._observation_spec()), self.compile)
        self._evaluation_values = self._action_values
        if not self._noise_in_evaluation:
            self._evaluation_values = ActionValues([], self.task.has_images)
            quiet = self.compile(without_noise()(q_values), self._observation_spec())
            self._evaluation_values.build(quiet, self.compile)
        self._run_sync_op = self.compile(self._sync_op)
        # oneDNN's convolutions beat XLA's. For a small network, XLA's single kernel wins.
        self._compile_update(xla=self.update_with_xla and not self.task.has_images)
