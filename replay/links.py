"""Follows the steps of an episode through the replay, where other environments' lie between."""

import numpy as np

from replay.n_step import NEXT, TERMINATED
from replay.ring import Ring


class Links:
    """A record says where its predecessor is, and never changes. Successors are worked out here.

    A step to either side gives the slots, and whether there is such a step. Where there is none,
    the slot stays as it was.
    """

    def __init__(self, records: Ring, capacity: int) -> None:
        self._records = records
        self._capacity = capacity
        self._ahead = np.zeros(0, np.uint32)
        self._seen = 0

    def before(self, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        back = self._records.rows["back"][slots]
        found = (back > 0) & (back <= (slots - self._records.start) % self._capacity)
        return (slots - found * back) % self._capacity, found

    def after(self, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self._seen != self._records.stop:
            self._link_new_records()
        ahead = self._ahead[slots]
        return (slots + ahead) % self._capacity, ahead > 0

    def around(self, slots: np.ndarray, before: int, length: int) -> tuple[np.ndarray, np.ndarray]:
        """The slots of `before` earlier steps and `length` from there on, and which are real."""
        steps = [(slots, np.ones(len(slots), bool))]
        for _ in range(before):
            steps.insert(0, self.before(steps[0][0]))
        for _ in range(length - 1):
            steps.append(self.after(steps[-1][0]))
        places, real = zip(*steps, strict=True)
        return np.stack(places, axis=1), np.stack(real, axis=1)

    def episode(self, slot: int) -> np.ndarray:
        """The slots of all steps that are linked to this one, in their order."""
        sides: list[list[int]] = [[], []]
        for side, step in zip(sides, (self.before, self.after), strict=True):
            there, found = step(np.array([slot]))
            while found[0]:
                side.append(there[0])
                there, found = step(there)
        return np.array([*reversed(sides[0]), slot, *sides[1]])

    def summed(self, slots: np.ndarray, gamma: float, horizon: int) -> np.ndarray:
        """The records in `slots`, with returns of another discount and length.

        A return stops early at an episode's newest record, which itself keeps the sum that it has.
        """
        rows = self._records.rows
        places, real = self.around(slots, 0, horizon + 1)
        ends = rows["end"][places[:, :-1]]
        # A step counts if what it led to is known: it has a successor, or ended the episode.
        counts = real[:, :-1] & (real[:, 1:] | (ends > 0))
        steps, each = counts.sum(axis=1), np.arange(len(slots))
        rewards = (counts * rows["step_reward"][places[:, :-1]]) @ gamma ** np.arange(horizon)
        records, reached, known = rows.take(slots), rows.take(places[each, steps]), steps > 0
        end = ends[each, steps - 1]
        records["reward"][known] = rewards[known]
        records["discount"][known] = (gamma**steps * (end != TERMINATED))[known]
        for name in rows.dtype.names or ():
            if name.startswith(NEXT):
                going_on = known & (end == 0)
                records[name][known] = reached[name][known]
                records[name][going_on] = reached[name.removeprefix(NEXT)][going_on]
        return records

    def _link_new_records(self) -> None:
        records = self._records
        if len(self._ahead) < len(records.rows):
            self._ahead = np.pad(self._ahead, (0, len(records.rows) - len(self._ahead)))
        slots = np.arange(max(self._seen, records.start), records.stop) % self._capacity
        self._ahead[slots] = 0
        earlier, found = self.before(slots)
        self._ahead[earlier[found]] = records.rows["back"][slots[found]]
        self._seen = records.stop
