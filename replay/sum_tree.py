"""A sum tree whose every operation handles a whole batch in NumPy."""

import numpy as np

_FANOUT = 32  # wide nodes keep the tree shallow, and each level costs a few NumPy calls


class SumTree:
    """Non-negative values that can be drawn in proportion to their size. Grows on demand."""

    def __init__(self, values: np.ndarray | None = None) -> None:
        self._build(np.zeros(0) if values is None else values, 0)

    @property
    def values(self) -> np.ndarray:
        return self._levels[0]

    @property
    def total(self) -> float:
        return float(self._levels[-1].sum())

    def set(self, indices: np.ndarray, values: np.ndarray | float) -> None:
        if (needed := int(indices.max()) + 1) > len(self.values):
            self._build(self.values, 2 * needed)
        self._levels[0][indices] = values
        # Sums are taken afresh from the children, so rounding never accumulates and the tree is
        # a function of its leaves alone.
        for children, parents in zip(self._levels, self._levels[1:], strict=False):
            indices = indices // _FANOUT
            parents[indices] = children.reshape(-1, _FANOUT)[indices].sum(axis=1)

    def find(self, fractions: np.ndarray) -> np.ndarray:
        """For each fraction in [0, 1), the index whose share of the total contains it."""
        rows = np.arange(len(fractions))
        nodes = np.zeros(len(fractions), np.int64)
        remaining = fractions * float(self._levels[-1].cumsum()[-1])
        for level in reversed(self._levels):
            children = level.reshape(-1, _FANOUT)[nodes]
            ends = children.cumsum(axis=1)
            # Rounding must not carry a draw past the last child that has any mass.
            remaining = np.minimum(remaining, np.nextafter(ends[:, -1], 0))
            chosen = (ends > remaining[:, None]).argmax(axis=1)
            remaining -= np.where(chosen > 0, ends[rows, chosen - 1], 0)
            nodes = nodes * _FANOUT + chosen
        return nodes

    def _build(self, values: np.ndarray, size: int) -> None:
        self._levels: list[np.ndarray] = []
        size = max(size, len(values), 1)
        while True:
            level = np.zeros(-(-size // _FANOUT) * _FANOUT)
            level[: len(values)] = values
            self._levels.append(level)
            if len(level) == _FANOUT:
                return
            values = level.reshape(-1, _FANOUT).sum(axis=1)
            size = len(values)
