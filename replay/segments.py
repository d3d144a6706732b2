"""Pieces of state that never change, so that a checkpoint writes each of them once."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Segment:
    """Named arrays, produced on demand. Within a run, equal keys promise equal contents."""

    key: str
    arrays: Callable[[], Arrays]


def spans(start: int, stop: int, length: int) -> Iterator[tuple[int, int]]:
    """Cuts [start, stop) at every multiple of `length`, so inner spans recur as both ends move."""
    while start < stop:
        end = min((start // length + 1) * length, stop)
        yield start, end
        start = end
