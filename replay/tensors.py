"""The replay of the compiled loop: tensors that an XLA program writes to and draws from."""

import math
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

from replay.batch import Batch
from replay.buffer import ReplayBuffer
from replay.n_step import GOES_ON, NEXT, TERMINATED, TRUNCATED
from replay.samplers import PrioritizedSampler
from replay.words import Field, Layout, apart

_LEVELS = 3
_INT, _FLOAT = Field((), np.dtype(np.int32)), Field((), np.dtype(np.float32))


class TensorReplay:
    """Stands in for a `ReplayBuffer`, with its settings, its extras and its generator.

    It is a ring of ticks, each a step of all N environments: slot t * N + i is environment i's.
    Returns are summed when they are drawn, so a step can be drawn once n - 1 more have followed.
    `head`, the number of ticks stored so far, is the caller's to count.
    """

    def __init__(self, like: ReplayBuffer, num_envs: int, horizon: int, binary: bool) -> None:
        blank = like.blank_batch()
        seen = Field(blank.observations.shape[1:], blank.observations.dtype, binary)
        extras = {f"{n}:extra": Field(v.shape[1:], v.dtype) for n, v in blank.extras.items()}
        own = {"reward": _FLOAT, "end": _INT, "index": _INT, "action": _INT}
        self._layout = Layout(own | {"observation": seen, "next_observation": seen} | extras)
        self._like, self._extras, like.is_replaced = like, list(blank.extras), True
        self._envs, self._horizon = num_envs, horizon
        self._ticks = max(like.capacity // num_envs, 1) + horizon - 1
        self._slots = self._ticks * num_envs
        self.rows = tf.Variable(tf.zeros([self._slots, self._layout.width], tf.uint32), False)
        self.priorities = self._largest = self._sampler = None
        if isinstance(like.sampler, PrioritizedSampler):
            self._sampler = like.sampler
            self._fan = 8 * math.ceil(self._slots ** (1 / _LEVELS) / 8)
            size = self._fan ** (_LEVELS - 1)
            self.priorities = tf.Variable(tf.zeros([-(-self._slots // size) * size]), False)
            self._largest = tf.Variable(1.0, False)

    @property
    def variables(self) -> list[tf.Variable]:
        return [v for v in (self.rows, self.priorities, self._largest) if v is not None]

    # In Python.

    def draws(self, heads: np.ndarray) -> np.ndarray:
        """What `sample` needs for an update at each of those heads, [U, ...]."""
        size, rng = self._like.batch_size, self._like.rng
        if self._sampler is None:
            ticks = np.minimum(heads, self._ticks)[:, None] - self._horizon + 1
            ages = (rng.random((len(heads), size)) * (ticks * self._envs)).astype(np.int64)
            newest = (heads[:, None] - self._horizon + 1) * self._envs - 1
            return np.int32((newest - ages) % self._slots)  # type: ignore[return-value]
        fractions = rng.random((len(heads), _LEVELS + 1, size))
        fractions[:, 0] = (np.arange(size) + fractions[:, 0]) / size  # stratified
        fractions[:, _LEVELS] = self._sampler.take_betas(len(heads))[:, None]
        return np.float32(fractions)  # type: ignore[return-value]

    def observations(self, head: int, most: int) -> np.ndarray:
        """From all over the replay."""
        count = min(head * self._envs, self._slots)
        slots = np.linspace(0, count - 1, min(count, most)).round().astype(np.int32)
        return self._layout.unpack(tf.constant(self.rows.numpy()[slots]), "observation").numpy()

    def get_state(self, head: int) -> list[np.ndarray]:
        filled = max(head * self._envs, 1)
        return [np.atleast_1d(variable.numpy())[:filled] for variable in self.variables]

    def set_state(self, state: list[np.ndarray]) -> None:
        for variable, saved in zip(self.variables, state, strict=True):
            values = np.zeros(tuple(variable.shape) or 1, saved.dtype)
            values[: len(saved)] = saved
            variable.assign(values.reshape(variable.shape))

    # Traced. They take `head` as `place` gives it.

    def place(self, heads: Any) -> Any:
        """A number that means the same here, and fits in an int32 however long the run is."""
        return np.where(heads < self._ticks, heads, self._ticks + heads % self._ticks)

    def add(self, head: tf.Tensor, index: tf.Tensor, steps: Any) -> tf.Tensor:
        """Stores a tick of transitions. Takes and returns each one's index in its episode, [N]."""
        end = tf.where(steps.terminated, TERMINATED, tf.where(steps.truncated, TRUNCATED, GOES_ON))
        row = {f"{name}:extra": values for name, values in steps.extras.items()}
        row |= {"reward": steps.rewards, "end": end, "index": index, "action": steps.actions}
        row |= {"observation": steps.observations, "next_observation": steps.next_observations}
        self._put(self.rows, head, apart(self._layout.pack(row)))
        if self._sampler:
            self._put(self.priorities, head, tf.zeros([self._envs]))
            complete = head - self._horizon + 1
            priority = tf.where(complete >= 0, self._largest, 0.0)
            self._put(self.priorities, complete + self._ticks, tf.fill([self._envs], priority))
        return tf.where(end == GOES_ON, index + 1, 0)

    def sample(self, head: tf.Tensor, draws: tf.Tensor, gamma: float) -> tuple[tf.Tensor, Batch]:
        """Also returns the slots."""
        slots, weights = (
            self._by_priority(draws) if self._sampler else (draws, tf.ones(draws.shape))
        )
        batch = self._gather(slots, weights, gamma)
        if self._like.window:
            places, real = self._around(head, slots, *self._like.window)
            weighted = tf.reshape(tf.cast(real, tf.float32) * weights[:, None], [-1])
            steps = self._gather(tf.reshape(places, [-1]), weighted, gamma)
            sequence = steps.map(lambda x: tf.reshape(x, [*places.shape, *x.shape[1:]]))
            batch = batch._replace(sequence=sequence)
        return slots, batch

    def update_priorities(self, slots: tf.Tensor, errors: tf.Tensor) -> None:
        if self._sampler:
            priorities = self._sampler.priorities_of(errors)
            self.priorities.scatter_nd_update(slots[:, None], priorities)  # type: ignore[union-attr]
            self._largest.assign(tf.maximum(self._largest, tf.reduce_max(priorities)))  # type: ignore[union-attr]

    def _put(self, variable: Any, tick: tf.Tensor, values: tf.Tensor) -> None:
        start = tf.truncatemod(tick, self._ticks) * self._envs
        starts = tf.stack([start, *[0] * (len(values.shape) - 1)])
        variable.assign(xla.dynamic_update_slice(variable, values, starts))

    def _later(self, slots: tf.Tensor, ticks: Any) -> tf.Tensor:
        return tf.truncatemod(slots + (ticks + self._ticks) * self._envs, self._slots)

    def _column(self, slots: tf.Tensor, name: str) -> tf.Tensor:
        where = tf.stack([slots, tf.fill(slots.shape, self._layout.starts[name])], axis=-1)
        return tf.bitcast(
            tf.gather_nd(self.rows.read_value(), where), self._layout.fields[name].dtype
        )

    def _gather(self, slots: tf.Tensor, weights: tf.Tensor, gamma: float) -> Batch:
        unpack = self._layout.unpack
        first = last = tf.gather(self.rows, slots)
        rewards, end, count = unpack(first, "reward"), unpack(first, "end"), 1
        discounts = tf.fill(slots.shape, float(gamma))
        for step in range(1, self._horizon):
            later, goes_on = self._later(slots, step), end == GOES_ON
            rewards += tf.where(goes_on, gamma**step * self._column(later, "reward"), 0.0)
            discounts = tf.where(goes_on, float(gamma) ** (step + 1), discounts)
            end = tf.where(goes_on, self._column(later, "end"), end)
            count += tf.cast(goes_on, tf.int32)
        if self._horizon > 1:
            last = tf.gather(self.rows, self._later(slots, count - 1))
        return Batch(
            unpack(first, "observation"),
            unpack(first, "action"),
            rewards,
            tf.where(end == TERMINATED, 0.0, discounts),
            unpack(last, "next_observation"),
            weights,
            {n: unpack(last if n.startswith(NEXT) else first, f"{n}:extra") for n in self._extras},
        )

    def _around(
        self, head: tf.Tensor, slots: tf.Tensor, before: int, length: int
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The slots of each one's sequence, [B, T], and which are real. The nearest stands in."""
        newer = (head - self._horizon - slots // self._envs) % self._ticks
        older = tf.minimum(head, self._ticks) - self._horizon - newer
        ahead, index = tf.range(length), self._column(slots, "index")
        # A later step is of the same episode if its index has counted on.
        indices = self._column(self._later(slots[:, None], ahead), "index")
        same = (indices == index[:, None] + ahead) & (ahead <= newer[:, None])
        latest = tf.reduce_sum(tf.cast(same, tf.int32), axis=1, keepdims=True) - 1
        wanted = tf.range(-before, length)
        offsets = tf.minimum(tf.maximum(wanted, -tf.minimum(index, older)[:, None]), latest)
        return self._later(slots[:, None], offsets), offsets == wanted

    def _by_priority(self, draws: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Picks a block in proportion to its sum, a smaller block within it, and then a slot."""
        levels = [tf.reshape(self.priorities, [-1, self._fan])]
        for _ in range(_LEVELS - 2):
            levels.insert(0, tf.reshape(tf.reduce_sum(levels[0], axis=1), [-1, self._fan]))
        chosen = _pick(tf.reduce_sum(levels[0], axis=1)[None], draws[0])
        for level, fractions in zip(levels, tf.unstack(draws[1:_LEVELS]), strict=True):
            sizes = apart(tf.gather(level, chosen))  # or XLA copies them all, to read them later
            picked = _pick(sizes, fractions)
            chosen = chosen * self._fan + picked
        priorities = tf.gather(sizes, picked, batch_dims=1)
        return chosen, (tf.reduce_min(priorities) / priorities) ** draws[_LEVELS]


def _pick(sizes: tf.Tensor, fractions: tf.Tensor) -> tf.Tensor:
    """In each row of `sizes`, [B or 1, F], the one that covers that fraction of their sum."""
    count = sizes.shape[1]
    sums = sizes @ np.triu(np.ones((count, count), np.float32))  # XLA's own cumsum is slower
    # The margin and the mask keep rounding from ever picking an empty one.
    covers = (sums > (1 - 1e-5) * fractions[:, None] * sums[:, -1:]) & (sizes > 0)
    return tf.reduce_min(tf.where(covers, tf.range(count), count - 1), axis=1)
