"""Running means of the values that an agent logs, from Python or from inside a graph."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from agents.errors import ConfigError

MAX_TRACED_NAMES = 64


class Metrics:
    """Collects values by name until `drain` takes their means."""

    def __init__(self) -> None:
        self._sums: dict[str, tuple[float, int]] = {}
        self._histograms: dict[str, np.ndarray] = {}
        # Traced values add up in one variable, a (sum, count) row for each name. That works inside
        # a conditional, and costs no transfer until someone reads it.
        self._rows: dict[str, int] = {}
        self._table = keras.Variable(tf.zeros([MAX_TRACED_NAMES, 2]), trainable=False)

    def add(self, name: str, value: Any) -> None:
        if not tf.inside_function():
            self._accumulate(name, value if type(value) is float else float(np.mean(value)), 1)
            return
        row = self._rows.setdefault(name, len(self._rows))
        if row >= MAX_TRACED_NAMES:
            raise ConfigError(
                f"Traced hooks log more than {MAX_TRACED_NAMES} names. Log fewer, or log from"
                " _train_step."
            )
        mean = tf.stop_gradient(tf.reduce_mean(tf.cast(value, tf.float32)))
        here = (np.arange(MAX_TRACED_NAMES) == row)[:, None]
        self._table.assign_add(tf.where(here, tf.stack([mean, 1.0]), 0.0))

    def add_many(self, name: str, values: np.ndarray) -> None:
        """As a call of `add` for each."""
        self._accumulate(name, float(values.sum()), len(values))

    def add_histogram(self, name: str, values: np.ndarray) -> None:
        self._histograms[name] = np.array(values)

    def drain(self) -> dict[str, float | np.ndarray]:
        """The mean of each name since the last call, and the latest values of each histogram."""
        for name, (total, count) in self._traced().items():
            self._accumulate(name, total, count)
        result = {name: total / count for name, (total, count) in sorted(self._sums.items())}
        drained: dict[str, float | np.ndarray] = {**result, **self._histograms}
        self.set_state({"sums": {}, "traced": {}, "histograms": {}})
        return drained

    def get_state(self) -> dict[str, Any]:
        return {"sums": self._sums, "traced": self._traced(), "histograms": self._histograms}

    def set_state(self, state: dict[str, Any]) -> None:
        self._sums = state["sums"]
        self._histograms = state["histograms"]
        table = np.zeros(self._table.shape, np.float32)
        for name, row in self._rows.items():
            table[row] = state["traced"].get(name, 0)
        self._table.assign(table)

    def _traced(self) -> dict[str, tuple[float, int]]:
        table = self._table.numpy().tolist()
        rows = {name: table[row] for name, row in self._rows.items()}
        return {name: (total, int(count)) for name, (total, count) in rows.items() if count}

    def _accumulate(self, name: str, total: float, count: int) -> None:
        old_total, old_count = self._sums.get(name, (0.0, 0))
        self._sums[name] = (old_total + total, old_count + count)
