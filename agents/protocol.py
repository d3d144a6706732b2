"""What the runner asks of every agent, and the services that every agent gets."""

import abc
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar

import keras
import numpy as np
import tensorflow as tf

from agents.errors import ConfigError
from agents.graph import internals
from agents.graph.acting import pad_batch as pad_batch
from agents.graph.baked import Baked
from agents.graph.compiled import Compiled
from agents.graph.metrics import Metrics
from agents.task import Observations, Policy, Stream, Task, Transitions
from replay import ReplayBuffer


class Agent(abc.ABC):
    """The runner calls `act`, `observe` and `learn` in turn, on batches of environments.

    A checkpoint saves every attribute. Name those that it must leave alone in `transient`.

    Attributes:
      task: the spaces, the number of environments and the seed.
      steps: how many transitions the schedule has seen.
      rng: a seeded generator for a variant's own use.
      notes: the warnings given so far.
    """

    transient: ClassVar[tuple[str, ...]] = (
        "task",
        "notes",
        "num_envs",
        "_compiled",
        "_built",
        "_baked",
    )
    replacing_hooks: ClassVar[tuple[str, ...]] = ()
    """Hooks that only one of several stacked variants may override."""
    exclusive_hooks: ClassVar[tuple[str, ...]] = ()
    """Hooks that no variant which is stacked with this one may override."""
    overruled_settings: ClassVar[tuple[str, ...]] = ()
    """`Runner` settings that this agent decides for itself."""
    idle_settings: ClassVar[tuple[str, ...]] = ()
    """Settings of its base class that this agent's hooks never read."""
    fixed_settings: ClassVar[tuple[str, ...]] = ()
    """Settings of a user's class that its saved state depends on. No resume may change them."""

    replay: ReplayBuffer | None = None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "__init__" not in vars(cls):
            # gin would pin the parent's constructor here, and skip a variant stacked between.
            def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
                super(cls, self).__init__(*args, **kwargs)

            cls.__init__ = __init__  # type: ignore[method-assign]

    def __init__(self, task: Task) -> None:
        self.task = task
        self.num_envs = task.num_envs
        self.steps = 0
        self.notes: list[str] = []
        self.rng = task.rng(Stream.USER)
        self._exploration_rng = task.rng(Stream.EXPLORATION)
        self._update_rng = task.rng(Stream.UPDATES)
        self._compiled: list[Compiled] = []
        self._built = False
        self._baked = Baked()
        keras.utils.set_random_seed(int(task.rng(Stream.WEIGHTS).integers(2**31)))
        self._metrics = Metrics()
        if internals.MISSING:
            self.warn(
                f"This TensorFlow lacks {internals.MISSING[0]}, so the run may be slower, and may"
                " not repeat or resume exactly. Install the version in Gimlet's constraints.txt."
            )

    @abc.abstractmethod
    def act(self, observations: Observations) -> np.ndarray:
        """Chooses a training action for each observation."""

    @abc.abstractmethod
    def observe(self, transitions: Transitions) -> None:
        """Takes what those actions led to."""

    @abc.abstractmethod
    def learn(self) -> None:
        """Does the learning that the transitions observed since the last call have earned."""

    @abc.abstractmethod
    def policy(self, rng: np.random.Generator) -> Policy:
        """The evaluation policy. It draws only from `rng`, and leaves the agent as it is."""

    @property
    @abc.abstractmethod
    def policy_network(self) -> keras.Model:
        """The network whose weights are all that `policy` needs."""

    def load_policy(self, weights: Sequence[np.ndarray]) -> None:
        """Takes the weights of another run's `policy_network`."""
        self.policy_network.set_weights(weights)

    def expected_returns(
        self, observations: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray | None:
        """What the agent expects `policy` to get from each, discounted by `self.gamma`, [N]."""
        return None

    def active_envs(self, steps_left: int) -> Sequence[int]:
        """The environments that step next, in rising order. None at all ends the iteration."""
        return range(self.num_envs if steps_left > 0 else 0)

    def end_iteration(self) -> None:  # noqa: B027
        """Called after an iteration's last step, before its evaluation."""

    def abandon_episode(self, env_id: int) -> None:  # noqa: B027
        """An episode could not be resumed, and a new one starts in its environment."""

    def metrics(self) -> dict[str, float | np.ndarray]:
        """What was logged since the last call: means, and arrays for histograms."""
        for name, reader in self._baked.changed(self).items():
            self.warn(
                f"self.{name} has changed, but {reader} keeps what it was at the start. Keep a"
                " changing number in a tf.Variable, and give a network new weights with"
                " set_weights."
            )
        return self._metrics.drain()

    def log(self, name: str, value: Any) -> None:
        """Sends the mean of `value` to TensorBoard. Works in Python and in traced hooks."""
        self._metrics.add(name, value)

    def warn(self, message: str) -> None:
        """Has the runner print `message`, once."""
        if message not in self.notes:
            self.notes.append(message)

    def compile(
        self, function: Callable[..., Any], *specs: tf.TensorSpec, xla: bool = False
    ) -> Compiled:
        """Wraps `function` to run as a graph, which is traced once, after all constructors."""
        tracing = partial(self._baked.noting, self)
        self._compiled.append(Compiled(function, specs, self._update_rng, xla, tracing))
        return self._compiled[-1]

    def build(self) -> None:
        """Finishes construction. `create_agent` calls it once every constructor has run."""
        if not self._built:
            self._built = True
            self._build()
            for function in self._compiled:
                function.trace()

    def _build(self) -> None:  # noqa: B027
        """Set-up that must wait for the constructors of subclasses."""

    def _first_steps(self) -> dict[str, int]:
        """For each warm-up and period, by its gin name, the step at which it first acts."""
        return {}

    def _large_arrays(self) -> dict[str, int]:
        """By the gin name that decides it, the bytes that a batch or a rollout takes."""
        return {}

    def _initial_state(self) -> dict[str, np.ndarray]:
        """What the policy remembers of one environment as an episode begins."""
        return {}

    def _deterministic_step(
        self, observations: tf.Tensor, state: dict[str, tf.Tensor], legal: tf.Tensor | None
    ) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
        """Traced: the greedy or the mean actions, with no noise, and the state after them."""
        raise ConfigError(
            f"{type(self).__name__} has no deterministic policy. Give it a _deterministic_step."
        )

    def _observation_spec(self, batch_size: int | None = None) -> tf.TensorSpec:
        """For `compile`: a batch of observations, by default of any size."""
        space = self.task.observation_space
        return tf.TensorSpec((batch_size, *space.shape), space.dtype)

    def _observation_input(self) -> Any:
        space = self.task.observation_space
        return keras.Input(space.shape, dtype=str(space.dtype))
