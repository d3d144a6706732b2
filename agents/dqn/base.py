"""DQN (Mnih et al., 2015) as Dopamine has it: the schedule, the update, and the hooks."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import gin
import keras
import tensorflow as tf

from agents import losses, masks
from agents.graph.precision import Precision
from agents.optimizers import FusedRMSProp, OptimizerSetting, create_optimizer
from agents.schedules import EpsilonFn, epsilon_schedule, linearly_decaying_epsilon
from agents.settings import Changeable, Count, Fraction, Length, Positive, PositiveInt
from agents.task import Task, Turn
from agents.turns import epsilon_greedy_op
from agents.value_based.agent import ValueBasedAgent
from networks import q_network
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
class DQNAgent(ValueBasedAgent):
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
        epsilon_fn: Changeable[EpsilonFn] = linearly_decaying_epsilon,
        epsilon_train: Fraction = 0.01,
        epsilon_eval: Fraction = 0.001,
        epsilon_decay_period: Length = 250_000,
        sync_at_start: bool = True,
        bootstrap_on_time_limit: bool = True,
        double: bool = False,
        use_target_network: bool = True,
        loss: Changeable[Callable[[tf.Tensor], tf.Tensor]] = losses.huber_loss,
        loss_reduction: Literal["mean", "sum"] = "mean",
        softmax_temperature: Positive | None = None,
        precision: Precision = "float32",
        gradient_steps: PositiveInt = 1,
        noise_in_evaluation: bool = True,
    ) -> None:
        super().__init__(task, gamma, update_horizon, bootstrap_on_time_limit)
        self.min_replay_history = min_replay_history
        self.update_period = update_period
        self.gradient_steps = gradient_steps
        self.target_update_period = target_update_period
        self.epsilon_fn = epsilon_schedule(epsilon_fn, task.pretrained)
        self.epsilon_train = epsilon_train
        self.epsilon_eval = epsilon_eval
        self.epsilon_decay_period = self.in_steps(epsilon_decay_period)
        self.softmax_temperature = softmax_temperature
        self.noise_in_evaluation = noise_in_evaluation
        self.sync_at_start = sync_at_start
        self.use_target_network = use_target_network
        self.double = double
        self.loss = loss
        self.loss_reduction = loss_reduction
        self._create_networks(network, precision)
        self.optimizer = create_optimizer(optimizer)

    # The schedule, in Python.

    def _train_step(self) -> None:
        """Runs once for each transition, which `self.steps` counts already."""
        if self.steps > self.min_replay_history:
            if self.steps % self.update_period == 0:
                for _ in range(self.gradient_steps):
                    self.run_update()
            if self.steps % self.target_update_period == 0 and self.use_target_network:
                self.run_sync()

    @property
    def epsilon(self) -> float:
        return self.epsilon_fn(
            self.epsilon_decay_period, self.steps, self.min_replay_history, self.epsilon_train
        )

    # The update, which is traced, as are the hooks below it.

    def _train_op(self, batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
        """Takes one gradient step. Returns the loss, [], and each sample's priority, [B]."""
        targets = tf.nest.map_structure(tf.stop_gradient, self._target(batch))
        with tf.GradientTape() as tape:
            outputs = self._outputs(self.online_network, batch.observations, training=True)
            added_losses = list(self.online_network.losses)  # the next call would replace them
            prediction = Prediction(outputs, self._q_values(outputs), added_losses)
            sample_losses = self._loss(batch, prediction, targets)
            reduce = tf.reduce_mean if self.loss_reduction == "mean" else tf.reduce_sum
            loss = reduce(batch.weights * sample_losses)
            total_loss = self._with_added(
                loss + self._auxiliary_loss(batch, prediction), added_losses
            )
        self._descend(tape, total_loss)
        self.log(f"Losses/{self.loss_name}", loss)
        self.log("Train/MeanQ", prediction.q_values)
        return total_loss, self._priority(batch, prediction, targets, sample_losses)

    # The hooks. B is the batch size, A the number of actions, and N that of environments.

    def _outputs(self, network: keras.Model, observations: Any, training: bool = False) -> Any:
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
        for online, target in self._weight_pairs():
            target.assign(online)

    def _act_op(self, turn: Turn) -> tf.Tensor:
        """An action for each environment, [N], in training and in evaluation."""
        return epsilon_greedy_op(turn)
