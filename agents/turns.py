"""Acting in the DQN family, PPO and PQN: what a choice may look at, and what it remembers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from agents import masks
from agents.errors import ConfigError
from agents.task import Actor, Infos, Observations, Task

State = dict[str, np.ndarray]


@dataclass(slots=True)
class Turn:
    """One choice of an action in each of N environments, in training or in evaluation."""

    env_ids: np.ndarray
    observations: np.ndarray
    first: np.ndarray
    """Which episodes have just begun, [N]."""
    infos: Infos
    legal: np.ndarray | None
    """[N, A], if there is an action mask."""
    training: bool
    epsilon: float
    rng: np.random.Generator
    """Draw from this alone, so that an evaluation leaves training as it is."""
    state: State
    """What `add_state` declared, [N, ...]. What is left here comes back at the next step."""
    extras: dict[str, Any] = field(default_factory=dict)
    """What the replay is to store with these steps, [N, ...]."""
    q_values: np.ndarray | None = None
    """If set, [N, A], the greedy choice goes by these and not by the online network's."""


def epsilon_greedy(
    turn: Turn,
    q_values: Callable[[np.ndarray, np.random.Generator], np.ndarray],
    num_actions: int,
    temperature: float | None,
) -> np.ndarray:
    """Calls `q_values` only if an environment needs it. With a `temperature`, draws by softmax."""
    rng = turn.rng
    draws = rng.random(len(turn.env_ids)).tolist()
    explorers = [i for i, draw in enumerate(draws) if draw < turn.epsilon]
    if len(explorers) == len(draws):
        return random_actions(turn, explorers, num_actions)
    q = q_values(turn.observations, rng) if turn.q_values is None else np.asarray(turn.q_values)
    if q.shape != (len(draws), num_actions):
        raise ConfigError(f"turn.q_values has shape {q.shape}, not {len(draws), num_actions}.")
    if temperature is not None:
        q = q / temperature + rng.gumbel(size=q.shape)
    actions = (q if turn.legal is None else np.where(turn.legal, q, -np.inf)).argmax(axis=1)
    if explorers:
        actions[explorers] = random_actions(turn, explorers, num_actions)
    return actions


def random_actions(turn: Turn, rows: list[int], num_actions: int) -> np.ndarray:
    """A legal action for each of those rows, each as likely as another."""
    if turn.legal is None:
        return turn.rng.integers(num_actions, size=len(rows))
    return (turn.legal[rows] + turn.rng.random((len(rows), num_actions))).argmax(axis=1)


class Memory:
    """The state of each environment, which begins every episode as `initial`."""

    def __init__(self, initial: State) -> None:
        self.initial = initial
        self.rows = {name: value[None][:0] for name, value in initial.items()}

    def read(self, env_ids: np.ndarray, first: np.ndarray) -> State:
        for name, value in self.initial.items():
            rows = self.rows[name]
            if (missing := env_ids.max() + 1 - len(rows)) > 0:
                rows = self.rows[name] = np.concatenate([rows, [value] * missing])
            rows[env_ids[first]] = value
        return {name: rows[env_ids] for name, rows in self.rows.items()}

    def write(self, env_ids: np.ndarray, state: State) -> None:
        for name, value in state.items():
            shape = (len(env_ids), *self.initial[name].shape) if name in self.initial else None
            if np.shape(value) != shape:
                raise ConfigError(
                    f"turn.state[{name!r}] has shape {np.shape(value)}. Declare it with"
                    " self.add_state in the constructor, and give it a row for each environment."
                )
            self.rows[name][env_ids] = value


def take_turn(
    choose: Callable[[Turn], np.ndarray], observations: Observations, task: Task,
    memory: Memory | None, training: bool, epsilon: float, rng: np.random.Generator,
) -> tuple[np.ndarray, dict[str, Any]]:  # fmt: skip
    """Returns the actions, and the extras to store with them."""
    env_ids, values = observations
    first = np.ones(len(env_ids), bool) if observations.first is None else observations.first
    infos = [{}] * len(env_ids) if observations.infos is None else observations.infos
    legal = None if task.action_mask is None else masks.of_observations(task, infos)
    state = memory.read(env_ids, first) if memory else {}
    turn = Turn(env_ids, values, first, infos, legal, training, epsilon, rng, state)
    actions = np.asarray(choose(turn))
    shape = first.shape + (task.action_space.shape or ())
    if actions.shape != shape or actions.dtype.kind not in ("f" if shape[1:] else "iu"):
        kind = f"rows of {shape[1]} floats" if shape[1:] else "integers"
        raise ConfigError(
            f"_actions_for returned {actions!r:.80}. Return {len(first)} {kind}, one for each"
            " environment."
        )
    if turn.state:
        (memory or Memory({})).write(env_ids, turn.state)
    if legal is not None:
        if not legal[np.arange(len(actions)), actions].all():
            raise ConfigError("_actions_for returned an illegal action. Keep to turn.legal.")
        turn.extras[masks.LEGAL] = legal
    return actions, turn.extras


class Evaluator(Actor):
    """An agent's evaluation policy, with a memory of its own."""

    def __init__(self, agent: Any, initial: State, rng: np.random.Generator) -> None:
        self._agent = agent
        self._memory = Memory(initial)
        self._rng = rng
        self.remembers = bool(initial)

    def act(self, observations: Observations) -> np.ndarray:
        agent = self._agent
        return take_turn(
            agent._actions_for, observations, agent.task, self._memory, False, agent.epsilon_eval,
            self._rng,
        )[0]  # fmt: skip

    def get_state(self) -> State:
        return self._memory.rows

    def set_state(self, state: State) -> None:
        self._memory.rows |= {name: np.array(rows) for name, rows in state.items()}
