"""A ring of fixed-size rows that takes memory only as it fills."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from replay.segments import Arrays, Segment, spans

SEGMENT_ROWS = 8192
_FIRST_ALLOCATION = 1024


class Ring:
    """Rows numbered from 0 in order of arrival. Row `i` lives in `rows[i % len(rows)]`.

    With a `capacity`, a new row overwrites the oldest once the ring is full. Without one, rows
    stay until `drop_before` releases them.
    """

    def __init__(
        self, name: str, shape: tuple[int, ...], dtype: DTypeLike, capacity: int | None = None
    ) -> None:
        self._name = name
        self._capacity = capacity
        self.rows = np.zeros((min(_FIRST_ALLOCATION, capacity or _FIRST_ALLOCATION), *shape), dtype)
        self.start = 0
        self.stop = 0

    def __len__(self) -> int:
        return self.stop - self.start

    @property
    def nbytes(self) -> int:
        return len(self) * self.rows[:1].nbytes

    def append(self, row: Any) -> int:
        """Stores a row and returns its number."""
        number = self.stop
        if number - self.start == len(self.rows):
            if len(self.rows) == self._capacity:
                self.start += 1
            else:
                self._resize(2 * len(self.rows))
        self.rows[number % len(self.rows)] = row
        self.stop += 1
        return number

    def take(self, numbers: np.ndarray) -> np.ndarray:
        return self.rows.take(numbers % len(self.rows), axis=0)

    def drop_before(self, number: int) -> None:
        self.start = max(self.start, number)

    def get_state(self) -> dict[str, Any]:
        segments = [
            Segment(f"{self._name}-{start}-{stop}", partial(self._export, start, stop))
            for start, stop in spans(self.start, self.stop, SEGMENT_ROWS)
        ]
        return {"start": self.start, "stop": self.stop, "segments": segments}

    def set_state(self, state: dict[str, Any]) -> None:
        self.start = self.stop = state["start"]
        self._resize(max(len(self.rows), state["stop"] - state["start"]))
        for segment in state["segments"]:
            rows = segment.arrays()["rows"]
            # Records of an earlier format have fewer fields. The others stay 0.
            places = self.rows[list(rows.dtype.names)] if rows.dtype.names else self.rows
            places[np.arange(self.stop, self.stop + len(rows)) % len(self.rows)] = rows
            self.stop += len(rows)

    def _export(self, start: int, stop: int) -> Arrays:
        return {"rows": self.take(np.arange(start, stop))}

    def _resize(self, size: int) -> None:
        size = min(size, self._capacity or size)
        rows = np.zeros((size, *self.rows.shape[1:]), self.rows.dtype)
        for start, stop in spans(self.start, self.stop, SEGMENT_ROWS):
            numbers = np.arange(start, stop)
            rows[numbers % size] = self.take(numbers)
        self.rows = rows
