"""What PPO and PQN share: fill a rollout, work out its returns, and learn from it."""

import abc
import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import gin
import keras
import numpy as np
import tensorflow as tf
from numpy.typing import DTypeLike

from agents import losses, masks
from agents.building import call_factory, network_arguments, observation_scalers
from agents.descent import Descent
from agents.errors import ConfigError, NonFiniteError
from agents.graph.acting import ActionValues
from agents.on_policy.rollout import Collector, Minibatch, Rollout
from agents.optimizers import FusedAdam, OptimizerSetting, create_optimizer
from agents.settings import Fraction, PositiveInt
from agents.task import Task, Transitions, Turn
from agents.turns import TurnTaker

_OBSERVATION_BOUND = 10.0  # deviations, as in CleanRL and Stable-Baselines3


@gin.configurable(denylist=["task"])
class OnPolicyAgent(TurnTaker, Descent):
    """The base of PPO and PQN. Its settings reach both.

    Args:
      optimizer: `@FusedAdam()` or any other optimizer.
      gamma: the discount.
      trace_decay: the lambda of GAE or of Q(lambda).
      rollout_steps: the steps of each environment in a rollout.
      epochs: passes over a rollout.
      minibatches: updates in each pass.
      bootstrap_on_time_limit: False treats a time limit as a termination.
    """

    replacing_hooks: ClassVar[tuple[str, ...]] = ("_returns", "_values", "_loss")
    fixed_settings: ClassVar[tuple[str, ...]] = (
        "gamma",
        "rollout_steps",
        "bootstrap_on_time_limit",
    )
    network: keras.Model
    epsilon_eval = 0.0

    def __init__(
        self,
        task: Task,
        optimizer: OptimizerSetting = FusedAdam,
        gamma: Fraction = 0.99,
        trace_decay: Fraction = 0.95,
        rollout_steps: PositiveInt = 128,
        epochs: PositiveInt = 4,
        minibatches: PositiveInt = 4,
        bootstrap_on_time_limit: bool = True,
    ) -> None:
        super().__init__(task)
        self.batch_size = rollout_steps * self.num_envs // minibatches
        if self.batch_size < 2:
            raise ConfigError(
                f"OnPolicyAgent.rollout_steps, {rollout_steps}, in {self.num_envs} environments are"
                f" too few steps for OnPolicyAgent.minibatches, {minibatches}. Each needs two."
            )
        self.optimizer = create_optimizer(optimizer)
        self.gamma = gamma
        self.trace_decay = trace_decay
        self.rollout_steps = rollout_steps
        self.epochs = epochs
        self.minibatches = minibatches
        self.bootstrap_on_time_limit = bootstrap_on_time_limit
        self.updates = 0
        self._collector = Collector(task, rollout_steps)
        for name in () if task.action_mask is None else (masks.LEGAL, masks.NEXT_LEGAL):
            self.add_extra(name, [task.num_outputs], bool)

    @property
    def epsilon(self) -> float:
        return self._epsilon_at(self.steps)

    def _epsilon_at(self, step: int) -> float:
        return 0.0

    def observe(self, transitions: Transitions) -> None:
        self._collector.add(transitions, self._extras_of(transitions))
        self.steps += self.num_envs

    def learn(self) -> None:
        if self._collector.full:
            rollout, self._collector.filled = self._collector.rollout, 0
            if not self.bootstrap_on_time_limit:
                rollout = rollout._replace(terminated=rollout.terminated | rollout.truncated)
            self._learn_from(self._prepare_rollout(rollout._replace(extras={**rollout.extras})))

    def expected_returns(
        self, observations: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray | None:
        return None if self.task.action_mask else self._run_values(observations, rng=rng)[0]

    def abandon_episode(self, env_id: int) -> None:
        self._collector.end_episode(env_id)

    # Hooks that run in Python.

    def _prepare_rollout(self, rollout: Rollout) -> Rollout:
        """The rollout to learn from, as in `rollout._replace(rewards=...)`."""
        return rollout

    @abc.abstractmethod
    def _returns(self, rollout: Rollout, values: np.ndarray, next_values: np.ndarray) -> np.ndarray:
        """What each step's value should have been. All three are [T, N]."""

    def _learn_from(self, rollout: Rollout) -> None:
        """The schedule, once for each rollout."""
        steps = self._steps_of(rollout)
        for scaler in observation_scalers([self.network], self.task):
            scaler.follow(steps[0])
        orders = [self._update_rng.permutation(len(steps[0])) for _ in range(self.epochs)]
        used = np.array(orders)[:, : self.minibatches * self.batch_size]
        self._update_on(steps, used.reshape(-1, self.batch_size))

    def _update_on(self, steps: list[np.ndarray], minibatches: np.ndarray) -> None:
        for rows in minibatches:
            (loss,) = self._run_train_op(*(leaf.take(rows, axis=0) for leaf in steps))
            if not math.isfinite(loss):
                raise NonFiniteError("The loss", self.steps)
            self.updates += 1
            self._after_each_update()

    def _after_each_update(self) -> None:
        """`self.updates` counts the update already."""

    # Hooks that are traced.

    def _train_op(self, batch: Minibatch) -> tf.Tensor:
        """One gradient update. Returns the loss, []."""
        with tf.GradientTape() as tape:
            outputs = self.network(batch.observations, training=True)
            added = list(self.network.losses)  # the next call would replace them
            loss = tf.reduce_mean(self._loss(batch, outputs)) + self._auxiliary_loss(batch, outputs)
            loss = self._with_added(loss, added)
        self._descend(tape, loss)
        if self.task.diagnostics:
            self.log("Train/TDError", tf.abs(batch.returns - batch.values))
        return loss

    @abc.abstractmethod
    def _loss(self, batch: Minibatch, outputs: Any) -> tf.Tensor:
        """Each sample's loss, [B], given what the network makes of its observation."""

    def _auxiliary_loss(self, batch: Minibatch, outputs: Any) -> tf.Tensor:
        """A scalar that is added to the batch's loss."""
        return tf.zeros([])

    @abc.abstractmethod
    def _values(self, outputs: Any, legal: tf.Tensor | None) -> tf.Tensor:
        """The network's outputs -> what each observation is worth, [B]."""

    @abc.abstractmethod
    def _acting_outputs(self, observations: tf.Tensor) -> tf.Tensor:
        """What `acting_outputs` gives, [N, K]."""

    @abc.abstractmethod
    def _traced_turn(self, turn: Turn, has_values: tf.Tensor) -> tf.Tensor:
        """What `_actions_for` does, for the compiled loop."""

    # What hooks build on.

    def acting_outputs(self, turn: Turn) -> np.ndarray:
        """PPO's logits or Gaussian, or PQN's action values, for a turn's observations."""
        run = self._acting.in_training if turn.training else self._acting
        return run(turn.observations, turn.rng)

    def add_extra(
        self, name: str, shape: Sequence[int] = (), dtype: DTypeLike = np.float32
    ) -> None:
        """Stores `turn.extras[name]` with each step, for `rollout.extras` and `batch.extras`."""
        if self._built or name in self._collector.rollout.extras:
            raise ConfigError(f"add_extra({name!r}) must be called once, in the constructor.")
        self._collector.add_extra(name, shape, dtype)

    @property
    def trainable_variables(self) -> list[Any]:
        """What the optimizer moves. Extend it to train a variant's own weights too."""
        return list(self.network.trainable_variables)

    @property
    def policy_network(self) -> keras.Model:
        return self.network

    def _create_network(self, factory: Callable[..., keras.Model], setting: str) -> keras.Model:
        network = call_factory(factory, network_arguments(self.task), type(self).__name__, setting)
        if not network.built:
            space = self.task.observation_space
            network(tf.zeros((2, *space.shape), space.dtype))
        return network

    def _steps_of(self, rollout: Rollout) -> list[np.ndarray]:
        """The arrays of a `Minibatch` that holds the whole rollout."""
        if not isinstance(rollout, Rollout):
            raise ConfigError("_prepare_rollout must return it, as in rollout._replace(...).")
        values = self._values_of(rollout.observations, rollout.extras.get(masks.LEGAL))
        # Within an episode, the next step's value is known already.
        next_values, ends = np.roll(values, -1, axis=0), rollout.terminated | rollout.truncated
        ends[-1], legal = True, rollout.extras.get(masks.NEXT_LEGAL)
        next_values[ends] = self._values_of(
            rollout.next_observations[ends][None], None if legal is None else legal[ends][None]
        )[0]
        returns = self._returns(rollout, values, next_values)
        if np.shape(returns) != values.shape:
            raise ConfigError(f"_returns gave the shape {np.shape(returns)}, not {values.shape}.")
        return self._leaves(rollout, np.asarray(returns, np.float32), values)

    def _leaves(
        self, rollout: Rollout, returns: np.ndarray, values: np.ndarray
    ) -> list[np.ndarray]:
        extras = {name: rollout.extras[name] for name in self._collector.rollout.extras}
        whole = Minibatch(rollout.observations, rollout.actions, returns, values, extras)
        return [_rows(leaf) for leaf in tf.nest.flatten(whole)]

    def _values_of(self, observations: np.ndarray, legal: np.ndarray | None) -> np.ndarray:
        """[T, N, ...] -> [T, N], a minibatch's worth at a time."""
        given = [_rows(each) for each in (observations, legal) if each is not None]
        size = max(self.batch_size, 512)
        parts = [
            self._run_values(*(each[start : start + size] for each in given))[0]
            for start in range(0, len(given[0]), size)
        ]
        return np.concatenate(parts).reshape(observations.shape[:2])

    @property
    def planned_updates(self) -> int | None:
        if self.task.planned_steps is None:
            return None
        rollouts = self.task.planned_steps // (self.rollout_steps * self.num_envs)
        return rollouts * self.epochs * self.minibatches

    def _first_steps(self) -> dict[str, int]:
        return {"OnPolicyAgent.rollout_steps": self.rollout_steps * self.num_envs}

    def _large_arrays(self) -> dict[str, int]:
        return {"OnPolicyAgent.rollout_steps": 2 * self._collector.rollout.observations.nbytes}

    def _build(self) -> None:
        def values(observations: tf.Tensor, legal: tf.Tensor | None = None) -> tf.Tensor:
            found = self._values(self.network(observations), legal)
            losses.require_shape("The result of _values", found, [None])
            return found

        def _train_op(*leaves: tf.Tensor) -> tf.Tensor:
            layout = Minibatch(0, 0, 0, 0, dict.fromkeys(rollout.extras, 0))
            return self._train_op(tf.nest.pack_sequence_as(layout, leaves))

        super()._build()
        for scaler in observation_scalers([self.network], self.task):
            scaler.bound = _OBSERVATION_BOUND
        rollout, seen = self._collector.rollout, self._observation_spec()
        self._acting = ActionValues(self.network.weights, self.task.has_images)
        self._acting.build(self.compile(self._acting_outputs, seen), self.compile)
        legal = tf.TensorSpec([None, self.task.num_outputs], tf.bool)
        self._run_values = self.compile(values, seen, *[legal] * bool(self.task.action_mask))
        blanks = self._leaves(rollout, rollout.rewards, rollout.rewards)
        specs = (tf.TensorSpec((self.batch_size, *b.shape[1:]), b.dtype) for b in blanks)
        self._run_train_op = self.compile(_train_op, *specs, xla=not self.task.has_images)


def _rows(values: np.ndarray) -> np.ndarray:
    """[T, N, ...] -> [T * N, ...]."""
    return np.reshape(values, (-1, *np.shape(values)[2:]))
