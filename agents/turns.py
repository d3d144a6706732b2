"""Acting in the DQN family, PPO and PQN: taking a turn, and choosing epsilon-greedily."""

import abc
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf

from agents import masks
from agents.errors import ConfigError
from agents.protocol import Agent
from agents.task import Actor, Observations, Policy, State, Transitions, Turn


def epsilon_greedy_op(turn: Turn) -> tf.Tensor:
    """Traced: [N] int32. It draws nothing if the turn has no temperature and an epsilon of 0."""
    q = turn.q_values
    if turn.temperature is not None:
        q = q / turn.temperature - tf.math.log(-tf.math.log(tf.random.uniform(tf.shape(q), 1e-30)))
    actions = tf.argmax(masks.among(q, turn.legal), axis=1, output_type=tf.int32)
    if not tf.is_tensor(turn.epsilon) and turn.epsilon == 0:
        return actions
    draws = tf.random.uniform(tf.shape(q) + [0, 1])  # in one op, since each has a fixed cost
    return tf.where(draws[:, 0] < turn.epsilon, _legal_by(draws[:, 1:], turn), actions)


def random_actions_op(turn: Turn) -> tf.Tensor:
    """Traced: a legal action for each environment, each as likely as another. [N] int32."""
    return _legal_by(tf.random.uniform(tf.shape(turn.q_values)), turn)


def _legal_by(draws: tf.Tensor, turn: Turn) -> tf.Tensor:
    return tf.argmax(masks.among(draws, turn.legal), axis=1, output_type=tf.int32)


def epsilon_greedy(
    turn: Turn, q_values: Callable[[np.ndarray, np.random.Generator], np.ndarray], num_actions: int
) -> np.ndarray:
    """The same choice in NumPy. It calls `q_values` only if an environment needs them."""
    rng = turn.rng
    draws = rng.random(len(turn.env_ids)).tolist()
    explorers = [i for i, draw in enumerate(draws) if draw < turn.epsilon]
    if len(explorers) == len(draws):
        return _random_actions(turn, explorers, num_actions)
    q = q_values(turn.observations, rng) if turn.q_values is None else np.asarray(turn.q_values)
    if q.shape != (len(draws), num_actions):
        raise ConfigError(f"turn.q_values has shape {q.shape}, not {len(draws), num_actions}.")
    if turn.temperature is not None:
        q = q / turn.temperature + rng.gumbel(size=q.shape)
    actions = (q if turn.legal is None else np.where(turn.legal, q, -np.inf)).argmax(axis=1)
    if explorers:
        actions[explorers] = _random_actions(turn, explorers, num_actions)
    return actions


def _random_actions(turn: Turn, rows: list[int], num_actions: int) -> np.ndarray:
    if turn.legal is None:
        return turn.rng.integers(num_actions, size=len(rows))
    return (turn.legal[rows] + turn.rng.random((len(rows), num_actions))).argmax(axis=1)


class Memory:
    """The state of each environment, which begins every episode as `initial`."""

    transient = ("initial",)

    def __init__(self, initial: State) -> None:
        self.initial = initial
        self.rows: State = {}

    def read(self, env_ids: np.ndarray, first: np.ndarray) -> State:
        for name, value in self.initial.items():
            rows = self.rows.get(name, value[None][:0])
            if (missing := env_ids.max() + 1 - len(rows)) > 0:
                rows = self.rows[name] = np.concatenate([rows, [value] * missing])
            rows[env_ids[first]] = value
        return {name: self.rows[name][env_ids] for name in self.initial}

    def write(self, env_ids: np.ndarray, state: State) -> None:
        for name, value in state.items():
            shape = (len(env_ids), *self.initial[name].shape) if name in self.initial else None
            if np.shape(value) != shape:
                raise ConfigError(
                    f"turn.state[{name!r}] has shape {np.shape(value)}. Declare it with"
                    " self.add_state in the constructor, and give it a row for each environment."
                )
            self.rows[name][env_ids] = value


class TurnTaker(Agent):
    """Has one hook, `_actions_for`, choose in both training and evaluation."""

    transient: ClassVar[tuple[str, ...]] = ("_acted_extras", "_only_for_training")
    epsilon_eval: float
    softmax_temperature: float | None = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._env_memory = Memory({})
        self._only_for_training: set[str] = set()
        self._acted_extras: dict[str, Any] = {}  # from `act`, for the `observe` that follows

    @property
    @abc.abstractmethod
    def epsilon(self) -> float:
        """The chance of a random action in training, now."""

    @abc.abstractmethod
    def _actions_for(self, turn: Turn) -> np.ndarray:
        """An action for each environment, in training and in evaluation."""

    def act(self, observations: Observations) -> np.ndarray:
        self.build()
        turn = self._turn(observations, self._env_memory, self._exploration_rng, training=True)
        actions = self._take(turn, self._env_memory)
        self._acted_extras = turn.extras
        return actions

    def policy(self, rng: np.random.Generator) -> Policy:
        self.build()
        return Evaluator(self, rng)

    def add_state(self, name: str, initial: Any, in_evaluation: bool = True) -> None:
        """Gives `turn.state[name]` a row for each environment, `initial` as an episode begins."""
        if self._built or name in self._env_memory.initial:
            raise ConfigError(f"add_state({name!r}) must be called once, in the constructor.")
        self._env_memory.initial[name] = np.array(initial)
        if not in_evaluation:
            self._only_for_training.add(name)

    def _initial_state(self) -> State:
        states = self._env_memory.initial.items()
        return {name: value for name, value in states if name not in self._only_for_training}

    def _extras_of(self, transitions: Transitions) -> dict[str, Any]:
        extras = self._acted_extras | transitions.extras
        if self._acted_extras:
            self._acted_extras = {}
        if self.task.action_mask is not None:
            extras[masks.NEXT_LEGAL] = masks.of_next_observations(self.task, transitions)
        return extras

    def _turn(
        self, observations: Observations, memory: Memory, rng: np.random.Generator, training: bool
    ) -> Turn:
        env_ids, values, first, infos = observations
        first = np.ones(len(env_ids), bool) if first is None else first
        infos = infos or [{}] * len(env_ids)
        legal = None if self.task.action_mask is None else masks.of_observations(self.task, infos)
        epsilon = self.epsilon if training else self.epsilon_eval
        state = memory.read(env_ids, first) if memory.initial else {}
        return Turn(
            env_ids, values, first, infos, legal, training, epsilon, rng, state, {}, None,
            self.softmax_temperature,
        )  # fmt: skip

    def _take(self, turn: Turn, memory: Memory) -> np.ndarray:
        env_ids, legal = turn.env_ids, turn.legal
        actions = np.asarray(self._actions_for(turn))
        space: Any = self.task.action_space
        shape, floats = env_ids.shape + space.shape, space.dtype.kind == "f"
        if actions.shape != shape or actions.dtype.kind not in ("f" if floats else "iu"):
            kind = f"rows of {shape[-1]} " * len(shape[1:]) + ("floats" if floats else "integers")
            raise ConfigError(
                f"_actions_for returned {actions!r:.80}. Return {len(env_ids)} {kind}, one for each"
                " environment."
            )
        if turn.state:
            memory.write(env_ids, turn.state)
        if legal is not None:
            if not legal[np.arange(len(actions)), actions].all():
                raise ConfigError("_actions_for returned an illegal action. Keep to turn.legal.")
            turn.extras[masks.LEGAL] = legal
        return actions


class Evaluator(Actor):
    """An agent's evaluation policy, with a memory of its own."""

    def __init__(self, agent: TurnTaker, rng: np.random.Generator) -> None:
        self._agent = agent
        self._memory = Memory(agent._initial_state())
        self._rng = rng
        self.remembers = bool(self._memory.initial)

    def act(self, observations: Observations) -> np.ndarray:
        turn = self._agent._turn(observations, self._memory, self._rng, training=False)
        return self._agent._take(turn, self._memory)

    def get_state(self) -> State:
        return self._memory.rows

    def set_state(self, state: State) -> None:
        self._memory.rows |= {name: np.array(rows) for name, rows in state.items()}
