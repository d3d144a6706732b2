"""What the runner asks of every agent, and the services that every agent gets."""

import abc
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Literal

import keras
import numpy as np
import tensorflow as tf

from agents import schedules
from agents.errors import ConfigError
from agents.graph import internals
from agents.graph.compiled import Compiled
from agents.graph.frozen import guarded_setattr
from agents.graph.metrics import Metrics
from agents.graph.tracer import Tracer
from agents.optimizers import Optimizer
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

    transient: ClassVar[tuple[str, ...]] = ("task", "notes", "num_envs", "_compiled", "_built")
    replacing_hooks: ClassVar[tuple[str, ...]] = ()
    """Hooks that only one of several stacked variants may override."""
    exclusive_hooks: ClassVar[tuple[str, ...]] = ()
    """Hooks that no variant which is stacked with this one may override."""
    overruled_settings: ClassVar[tuple[str, ...]] = ()
    """`Runner` settings that this agent decides for itself."""
    fixed_settings: ClassVar[tuple[str, ...]] = ()
    """Settings that this class's saved state depends on. No resume may change them."""

    replay: ReplayBuffer | None = None
    __setattr__ = guarded_setattr(object.__setattr__)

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
        self._tracer = Tracer(self)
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
        return self._metrics.drain()

    def log(self, name: str, value: Any) -> None:
        """Adds the mean of `value` to the run's metrics. Works in Python and in traced hooks."""
        self._metrics.add(name, value)

    def warn(self, message: str) -> None:
        """Has the runner print `message`, once."""
        if message not in self.notes:
            self.notes.append(message)

    def refuse(self, message: str) -> None:
        """For settings that cannot do what they say. A stored run with them goes on, warned."""
        if self.task.strict:
            raise ConfigError(message)
        self.warn(message)

    def every(
        self,
        k: int,
        function: Callable[[], Any],
        of: Literal["updates", "steps", "syncs"] = "updates",
        start: int = 0,
    ) -> None:
        """Calls `function` if `start` plus that count has reached a new multiple of `k`."""
        self._tracer.every(k, function, of, start)

    def in_steps(self, length: int | str) -> int:
        """A number of steps, or a share of the run's such as '20%', as a number."""
        return schedules.count_of(length, self.task.planned_steps)

    def in_updates(self, length: int | str) -> int:
        """The same for updates."""
        return schedules.count_of(length, self.planned_updates)

    @property
    def planned_updates(self) -> int | None:
        """The updates that a share of the run is a share of, if that is known."""
        return None

    def unread_settings(self) -> dict[str, str]:
        """Settings of the base agent that have no effect on this one, each with the reason."""
        return {}

    def compile(
        self, function: Callable[..., Any], *specs: tf.TensorSpec, xla: bool = False
    ) -> Compiled:
        """Wraps `function` to run as a graph, which is traced once, after all constructors."""
        self._compiled.append(Compiled(function, specs, self._update_rng, xla, self._tracer))
        return self._compiled[-1]

    def build(self) -> None:
        """Finishes construction. `create_agent` calls it once every constructor has run."""
        if self._built:
            return
        self._built = True
        schedules.planned_updates.set(self.planned_updates)
        self._build()
        for function in self._compiled:
            function.trace()
        self._tracer.freezer.freeze()
        self._check_schedules()

    def without_xla(self) -> list[str]:
        """For each traced function that should run as an XLA program and cannot, the reason."""
        wanted = [function for function in self._compiled if function.xla]
        for function in wanted:
            function.prepare()
        lines = (f"{f.name}, since {f.without_xla}" for f in wanted if f.without_xla)
        return list(dict.fromkeys(lines))

    def _build(self) -> None:  # noqa: B027
        """Set-up that must wait for the constructors of subclasses."""

    def _check_schedules(self) -> None:
        planned, steps = self.task.planned_steps, self.task.last_step or self.task.planned_steps
        if not (self.planned_updates and planned and steps):
            return
        updates = self.planned_updates * steps // planned
        optimizers = (each for each in vars(self).values() if isinstance(each, Optimizer))
        if any(optimizer.stops_before(updates) for optimizer in optimizers):
            fix = "linear_decay.decay_updates = '100%'"
            if steps > planned:
                fix = "a Runner.schedule_iterations that equals Runner.num_iterations"
            self.refuse(
                f"The learning rate falls to 0 well before the last of {updates:,} updates, and"
                f" nothing is learned from there. Give its schedule the whole run, as with {fix}."
                " A run that has begun also needs --accept_changes for that."
            )
        totals = {"updates": updates, "steps": steps}
        for name, (k, of) in self._tracer.periods.items():
            if k >= (totals.get(of) or np.inf):
                self.warn(
                    f"{name} is due every {k:,} {of}, and the run has {totals[of]:,}. Lower that"
                    " period, or lengthen the run."
                )

    def _extends(self, hook: str) -> bool:
        """Whether a variant has a `hook` of its own."""
        owners = (vars(cls).get(hook) for cls in type(self).__mro__)
        return sum(not getattr(f, "__isabstractmethod__", f is None) for f in owners) > 1

    def _extras_of(self, transitions: Transitions) -> dict[str, Any]:
        """What is to be stored with them, in a new dict."""
        return dict(transitions.extras)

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
