"""Many environments, stepped as a batch, in this process and in workers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import cached_property, partial
from typing import Any

import gymnasium
import numpy as np

from agents.errors import ConfigError
from agents.task import Observations, Transitions
from runners.environments import wrappers
from runners.environments.player import Episode, Player
from runners.environments.worker import Worker


class _Group:
    """The players of one process. Each method takes their ids, and an argument for each."""

    def __init__(self, make_player: Callable[[int], Player], env_ids: Sequence[int]) -> None:
        self.players = {env_id: make_player(env_id) for env_id in env_ids}

    def reset(self, env_ids: Sequence[int], _: Sequence[None]) -> list[np.ndarray]:
        return [self.players[i].reset() for i in env_ids]

    def require_saveable(self, env_ids: Sequence[int], _: Sequence[None]) -> list[None]:
        self.players[env_ids[0]].require_saveable()
        return [None]

    def step(self, env_ids: Sequence[int], actions: Sequence[Any]) -> list[tuple[Any, ...]]:
        results = []
        for env_id, action in zip(env_ids, actions, strict=True):
            player = self.players[env_id]
            observation, reward, terminated, truncated, episode = player.step(action)
            first = player.observation if episode else None
            # Bytes cross a pipe several times faster than small arrays.
            results.append((observation.tobytes(), reward, terminated, truncated, episode, first))
        return results

    def learned(self, env_ids: Sequence[int], _: Sequence[None]) -> list[wrappers.State]:
        return [self.players[i].learning.read() for i in env_ids]

    def infos(self, env_ids: Sequence[int], names: Sequence[str]) -> list[Any]:
        return [getattr(self.players[i], names[0]) or {} for i in env_ids]

    def get_state(self, env_ids: Sequence[int], _: Sequence[None]) -> list[dict[str, Any]]:
        return [self.players[i].get_state() for i in env_ids]

    def replay(self, env_ids: Sequence[int], states: Sequence[Any]) -> list[tuple[Any, ...]]:
        players = [self.players[i] for i in env_ids]
        return [
            (p.replay(state), p.observation, p.first)
            for p, state in zip(players, states, strict=True)
        ]

    def close(self, env_ids: Sequence[int], _: Sequence[None]) -> list[None]:
        for env_id in env_ids:
            self.players[env_id].env.close()
        return [None] * len(env_ids)


class _Infos(Sequence[Any]):
    """Fetched only if they are read, since an `info` may be large, or unfit for a pipe."""

    stateless = True

    def __init__(self, pool: "EnvironmentPool", env_ids: np.ndarray, name: str) -> None:
        self._request = pool, pool.steps, env_ids, name

    @cached_property
    def _items(self) -> list[Any]:
        pool, steps, env_ids, name = self._request
        if steps != pool.steps:
            raise ConfigError(
                "infos were read after their environments had stepped on. Read them in the hook"
                " that is given them, and keep the values."
            )
        return pool._call("infos", env_ids.tolist(), [name] * len(env_ids))

    def __len__(self) -> int:
        return len(self._request[2])

    def __getitem__(self, index: Any) -> Any:
        return self._items[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)


def _forkable(make: Callable[[], gymnasium.Env]) -> bool:
    with closing(make()) as env:
        return getattr(env.unwrapped, "forkable", True)


class EnvironmentPool:
    """Environment i is seeded by `seed_path` and i, so `workers` never changes a result.

    Call `reset` or `set_state` before the first step. This process is one of the `workers`, unless
    `overlap` keeps it free for other work. A game that is not `forkable` stays in this process.
    """

    def __init__(
        self,
        make: Callable[[], gymnasium.Env],
        size: int,
        seed_path: tuple[int, ...],
        max_steps: int,
        workers: int = 1,
        learned: wrappers.State | None = None,
        frozen: bool = False,
        overlap: bool = False,
        info_keys: Sequence[str] = (),
    ) -> None:
        self.size = size
        self.steps = 0
        self.inexact: list[int] = []
        """The environments that the last `set_state` had to give a new episode."""
        if (min(workers, size) > 1 or overlap) and not _forkable(make):
            workers, overlap = 1, False
        self._count = min(workers, size)
        make_player = partial(
            Player,
            make,
            seed_path,
            max_steps=max_steps,
            learned=learned,
            frozen=frozen,
            info_keys=info_keys,
        )
        groups = [
            partial(_Group, make_player, range(i, size, self._count)) for i in range(self._count)
        ]
        self._workers = {i: Worker(group) for i, group in enumerate(groups) if i or overlap}
        self._local = None if overlap else groups[0]()
        self._current = np.zeros(0)
        self._first = np.ones(size, bool)
        self._all_ids = np.arange(size)

    def reset(self) -> None:
        self._current = np.array(self._call_all("reset"))
        self._first[:] = True

    def observe(self, env_ids: Sequence[int]) -> Observations:
        """The current observations of some environments, which are named in rising order."""
        if len(env_ids) == self.size:
            ids, values, first = self._all_ids, self._current.copy(), self._first.copy()
        else:
            ids = np.array(env_ids)
            values, first = self._current[ids], self._first[ids]
        return Observations(ids, values, first=first, infos=_Infos(self, ids, "info"))

    def step(
        self,
        observations: Observations,
        actions: np.ndarray,
        meanwhile: Callable[[], None] | None = None,
    ) -> tuple[Transitions, list[Episode]]:
        """Takes an action in each observed environment. Also returns the episodes that ended.

        `meanwhile` is called while the workers step.
        """
        env_ids, values = observations.env_ids, observations.values
        self.steps += 1
        results = self._call("step", env_ids.tolist(), actions.tolist(), meanwhile)
        data, rewards, terminated, truncated, episodes, firsts = zip(*results, strict=True)
        next_values = np.ndarray(values.shape, values.dtype, bytearray().join(data))
        rows = slice(None) if len(results) == self.size else env_ids
        self._current[rows] = next_values
        ended, over = [], np.zeros(len(results), bool)
        if any(episodes):
            for row, episode in enumerate(episodes):
                if episode is not None:
                    self._current[episode.env_id], over[row] = firsts[row], True
                    ended.append(episode)
        self._first[rows] = over
        transitions = Transitions(
            env_ids,
            values,
            actions,
            np.array(rewards, float),
            next_values,
            np.array(terminated, bool),
            np.array(truncated, bool),
            over,
            infos=_Infos(self, env_ids, "step_info"),
        )
        return transitions, ended

    def require_saveable(self) -> None:
        self._call("require_saveable", [0], [None])

    def learned(self) -> wrappers.State:
        """What the wrappers of the first environment have learned."""
        return self._call("learned", [0], [None])[0]

    def get_state(self) -> list[dict[str, Any]]:
        return self._call_all("get_state")

    def set_state(self, state: list[dict[str, Any]]) -> None:
        exact, values, first = zip(*self._call("replay", range(self.size), state), strict=True)
        self._current, self._first = np.array(values), np.array(first)
        self.inexact = [env_id for env_id in range(self.size) if not exact[env_id]]

    def close(self) -> None:
        self._call_all("close")
        for worker in self._workers.values():
            worker.close()

    def _call_all(self, method: str) -> list[Any]:
        return self._call(method, range(self.size), [None] * self.size)

    def _call(
        self,
        method: str,
        env_ids: Sequence[int],
        arguments: Sequence[Any],
        meanwhile: Callable[[], None] | None = None,
    ) -> list[Any]:
        if not self._workers and not meanwhile:
            return getattr(self._local, method)(env_ids, arguments)
        shares: dict[int, tuple[list[int], list[Any]]] = {}
        for env_id, argument in zip(env_ids, arguments, strict=True):
            ids, given = shares.setdefault(env_id % self._count, ([], []))
            ids.append(env_id)
            given.append(argument)
        busy = [(worker, shares.pop(i)) for i, worker in self._workers.items() if i in shares]
        for worker, share in busy:
            worker.send(method, *share)
        if meanwhile:
            meanwhile()
        results: dict[int, Any] = {}
        for share in shares.values():
            results.update(zip(share[0], getattr(self._local, method)(*share), strict=True))
        for worker, share in busy:
            results.update(zip(share[0], worker.receive(), strict=True))
        return [results[env_id] for env_id in env_ids]
