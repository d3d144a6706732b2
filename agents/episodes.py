"""Puts the steps of several environments together into whole episodes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from agents.task import Transitions

_FIELDS = Transitions._fields.index("infos")


class Episodes:
    """Holds the steps of each running episode."""

    def __init__(self) -> None:
        self._running: dict[int, list[list[np.ndarray]]] = {}

    def ended_by(self, transitions: Transitions) -> Iterator[Transitions]:
        """Takes a step of each environment. Yields the episodes that are over, as [T, ...]."""
        names = sorted(transitions.extras)
        fields: list[Any] = [*transitions[:_FIELDS], *(transitions.extras[name] for name in names)]
        for i, env_id in enumerate(transitions.env_ids.tolist()):
            self._running.setdefault(env_id, []).append([np.array(rows[i]) for rows in fields])
            if transitions.episode_over[i]:
                columns = [np.stack(rows) for rows in zip(*self._running.pop(env_id), strict=True)]
                extras = dict(zip(names, columns[_FIELDS:], strict=True))
                yield Transitions._make([*columns[:_FIELDS], (), extras])

    def forget(self, env_id: int) -> None:
        self._running.pop(env_id, None)
