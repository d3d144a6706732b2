"""The replay buffer: frames, n-step records and a sampler, put together."""

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any

import gin
import numpy as np
from annotated_types import Ge
from numpy.typing import DTypeLike

from replay.batch import Batch
from replay.extras import Extras, ReplayError
from replay.frames import BLOCK_FRAMES, FrameStore
from replay.links import Links
from replay.n_step import GOES_ON, TERMINATED, TRUNCATED, Record, Trajectory, record_fields
from replay.ring import Ring
from replay.samplers import Sampler, UniformSampler


class CapacityError(ReplayError):
    """The buffer could never hold a batch."""


@gin.configurable(allowlist=["replay_capacity", "batch_size", "sampler", "compress"])
class ReplayBuffer:
    """The latest `replay_capacity` n-step transitions of any number of environments.

    A step can be sampled as soon as its n-step return is known. It refers to its frames by
    number, so neither an episode's end nor the ring's seam needs a special case when sampling.

    Args:
      replay_capacity: transitions kept, over all environments.
      batch_size: transitions in one update.
      sampler: `@UniformSampler`, `@PrioritizedSampler` or your own.
      compress: whether large frames are compressed, without loss.
    """

    def __init__(
        self,
        observation_shape: tuple[int, ...],
        observation_dtype: DTypeLike,
        rng: np.random.Generator,
        *,
        stack_size: int = 1,
        action_shape: tuple[int, ...] = (),
        action_dtype: DTypeLike = np.int32,
        update_horizon: int = 1,
        gamma: float = 0.99,
        replay_capacity: Annotated[int, Ge(1)] = 1_000_000,
        batch_size: Annotated[int, Ge(1), "changeable"] = 32,
        sampler: Sampler | Callable[[], Sampler] = UniformSampler,
        compress: bool = True,
    ) -> None:
        if replay_capacity < batch_size:
            raise CapacityError(
                f"ReplayBuffer.replay_capacity is {replay_capacity}, below ReplayBuffer.batch_size,"
                f" {batch_size}. Use a capacity of at least {batch_size}."
            )
        self.capacity = replay_capacity
        self.batch_size = batch_size
        self.samplers = [sampler if isinstance(sampler, Sampler) else sampler()]
        self._drawing = 0  # the sampler in use
        self._rng = rng
        self._returns = gamma, update_horizon
        self._sums_hold = True  # every record's sum was made with those
        self._window: tuple[int, int] | None = None
        self._extras = Extras()
        self._frames = FrameStore(
            observation_shape, np.dtype(observation_dtype), stack_size, compress
        )
        self._fields = record_fields(stack_size, action_dtype, action_shape)
        self._make_records()
        self._running: dict[int, Trajectory] = {}
        # The oldest frame that any record from number i * BLOCK_FRAMES on can refer to, by i.
        self._oldest_frames: dict[int, int] = {}
        self.is_replaced = False
        """By a `TensorReplay`, which holds the transitions."""

    def __len__(self) -> int:
        self._require_in_use()
        return len(self._records)

    @property
    def stored(self) -> int:
        """The transitions stored so far, those that have been overwritten included."""
        return self._records.stop

    @property
    def rng(self) -> np.random.Generator:
        return self._rng

    @property
    def window(self) -> tuple[int, int] | None:
        """The `before` and the `length` of its sequences, if it draws them."""
        return self._window

    @property
    def nbytes(self) -> int:
        """The memory that the frames and records held now take."""
        return self._frames.log.nbytes + self._records.nbytes

    @property
    def sampler(self) -> Sampler:
        """The one that draws. In mid-run, it can become any that `add_sampler` was given."""
        return self.samplers[self._drawing]

    @sampler.setter
    def sampler(self, sampler: Sampler) -> None:
        self._require_in_use()
        if sampler not in self.samplers:
            self._require_empty("For a sampler to take over, self.replay.add_sampler")
            self.samplers[self._drawing] = sampler
        self._drawing = self.samplers.index(sampler)

    def add_sampler(self, sampler: Sampler) -> None:
        """Tells one more sampler of every transition and error, so that it can take over."""
        self._require_empty("self.replay.add_sampler")
        self.samplers.append(sampler)

    def add_extra(
        self, name: str, shape: Sequence[int] = (), dtype: DTypeLike = np.float32,
        with_next: bool = False,
    ) -> None:  # fmt: skip
        """Stores one more value with each transition, for `batch.extras[name]`.

        `with_next` also stores 'next_<name>': the same value for the next observation.
        """
        self._require_empty("self.replay.add_extra")
        self._extras.declare(name, np.dtype((np.dtype(dtype), tuple(shape))), with_next)
        self._make_records()

    def draw_sequences(self, length: int, before: int = 0) -> None:
        """Each batch gets a `sequence`: `before` earlier steps, then `length` from its own on."""
        self._require_empty("self.replay.draw_sequences")
        if self._window not in (None, (before, length)):
            raise ReplayError("Two variants draw sequences of different lengths. Remove one.")
        if length < 1 or before < 0:
            raise ReplayError("draw_sequences needs a length from 1, and `before` from 0.")
        self._window = before, length

    def set_returns(self, gamma: float, update_horizon: int) -> None:
        """Changes the discount and the n of every return, also of those already stored."""
        if (gamma, update_horizon) != self._returns:
            if not 0 <= gamma <= 1 or update_horizon < 1 or update_horizon % 1:
                raise ReplayError(
                    f"gamma is now {gamma}, and update_horizon {update_horizon}. Keep the first"
                    " between 0 and 1, and the second a whole number from 1."
                )
            self._returns = float(gamma), int(update_horizon)
            self._sums_hold = not self.stored

    def add(
        self,
        env_id: int,
        observation: np.ndarray,
        action: Any,
        reward: float,
        next_observation: np.ndarray,
        terminated: bool = False,
        truncated: bool = False,
        extras: Mapping[str, Any] | None = None,
    ) -> None:
        """Stores one step. Within an episode, `observation` is the last `next_observation`."""
        self._require_in_use()
        values = self._extras.of_step(extras or {}) if extras or self._extras.ahead else []
        trajectory = self._running.get(env_id)
        if trajectory is None:
            trajectory = self._running[env_id] = Trajectory(self._frames.add_all(observation))
        newest = self._frames.add_newest(next_observation)
        trajectory.extend(action, reward, (*trajectory.stack[1:], newest), values)
        self._complete(env_id, TERMINATED if terminated else TRUNCATED if truncated else GOES_ON)

    def end_episode(self, env_id: int) -> None:
        """Ends a running episode where it stands, as a time limit would."""
        if env_id in self._running:
            self._complete(env_id, TRUNCATED)

    def sample(self) -> tuple[np.ndarray, Batch]:
        """Draws a batch. Also returns its slots, for `sampler.update`."""
        slots, weights = self.sampler.sample(len(self), self.batch_size, self._rng)
        batch = self.gather(slots, weights)
        if self._window:
            before, length = self._window
            batch = batch._replace(sequence=self.sequences(slots, length, before, weights))
        return slots, batch

    def update_priorities(self, slots: np.ndarray, errors: np.ndarray) -> None:
        """Tells the samplers that want them of the errors that an update found."""
        for sampler in self.samplers:
            if sampler.uses_priorities:
                sampler.update(slots, errors)

    def gather(self, slots: np.ndarray, weights: np.ndarray | None = None) -> Batch:
        """The transitions in the given slots, which run from 0 to len(self) - 1."""
        self._require_in_use()
        if self._sums_hold:
            records = self._records.rows.take(slots)
        else:
            records = self._links.summed(np.asarray(slots), *self._returns)
        both = self._frames.observations(np.concatenate([records["stack"], records["next_stack"]]))
        weights = np.ones(len(slots), np.float32) if weights is None else weights
        return self._batch(records, both[: len(slots)], both[len(slots) :], weights)

    def observations(self, most: int) -> np.ndarray:
        """From all over the replay."""
        slots = np.linspace(0, len(self) - 1, min(len(self), most)).round().astype(np.int64)
        return self.gather(slots).observations

    def sequences(
        self, slots: np.ndarray, length: int, before: int = 0, weights: np.ndarray | None = None
    ) -> Batch:
        """The transitions of `before` steps before each slot and `length` from it on: [B, T, ...].

        Where the episode has no such step in the replay, the nearest stands in, with weight 0.
        """
        places, real = self._links.around(np.asarray(slots), before, length)
        weighted = np.float32(real if weights is None else real * weights[:, None])
        rows = self.gather(places.ravel(), weighted.ravel())
        return rows.map(lambda values: values.reshape(*places.shape, *values.shape[1:]))

    def episode(self, slot: int) -> Batch:
        """All that the replay holds of the episode of one slot, from its oldest step: [T, ...]."""
        return self.gather(self._links.episode(slot))

    def blank_batch(self) -> Batch:
        """Zeros, with the shapes and dtypes that `sample` gives."""

        def blank(*shape: int) -> Batch:
            frames = self._frames.blank(shape)
            records = np.zeros(shape, self._records.rows.dtype)
            return self._batch(records, frames, frames, np.zeros(shape, np.float32))

        sequence = blank(self.batch_size, sum(self._window)) if self._window else ()
        return blank(self.batch_size)._replace(sequence=sequence)

    def bytes_per_transition(self, samples: Sequence[np.ndarray] = ()) -> float:
        """Memory for a transition with observations like `samples`; without them, the most."""
        overhead = self._records.rows.itemsize + sum(s.bytes_per_slot for s in self.samplers)
        return overhead + self._frames.bytes_per_frame(samples)

    def get_state(self) -> dict[str, Any]:
        return {
            "frames": self._frames.log,
            "records": self._records,
            "sampler": self.samplers[0],
            "other_samplers": self.samplers[1:],
            "drawing": self._drawing,
            "returns": self._returns,
            "sums_hold": self._sums_hold,
            "rng": self._rng,
            "running": {
                env: (run.stack, run.waiting, run.latest) for env, run in self._running.items()
            },
            "oldest_frames": self._oldest_frames,
        }

    def set_state(self, state: dict[str, Any]) -> None:
        """Takes what `get_state` gave. The objects in it have been restored in place."""
        self._oldest_frames = state["oldest_frames"]
        self._drawing = state["drawing"]
        self._returns = state["returns"]
        self._sums_hold = state["sums_hold"]
        self._links = Links(self._records, self.capacity)
        self._running = {}
        for env_id, (stack, waiting, latest) in state["running"].items():
            self._running[env_id] = Trajectory(stack, latest)
            self._running[env_id].waiting = waiting

    def _make_records(self) -> None:
        dtype = np.dtype([*self._fields, *self._extras.fields])
        self._records = Ring("records", (), dtype, self.capacity)
        self._links = Links(self._records, self.capacity)

    def _require_in_use(self) -> None:
        if self.is_replaced:
            raise ReplayError(
                "The compiled loop keeps its replay inside its program, where Python cannot reach"
                " it. Bind Runner.loop = 'python'."
            )

    def _require_empty(self, call: str) -> None:
        if self.stored or self._running:
            raise ReplayError(f"{call} must be called in the constructor, and not in mid-run.")

    def _batch(self, records: np.ndarray, now: Any, then: Any, weights: np.ndarray) -> Batch:
        actions, rewards = records["action"].copy(), records["reward"].copy()
        discounts, extras = records["discount"].copy(), self._extras.of_records(records)
        return Batch(now, actions, rewards, discounts, then, weights, extras)

    def _complete(self, env_id: int, end: int) -> None:
        """Stores the steps that have n successors, or all once the episode has ended."""
        trajectory, (gamma, horizon) = self._running[env_id], self._returns
        while len(trajectory.waiting) >= (1 if end else horizon):
            number = self._records.stop
            record = trajectory.complete(number, gamma, end, self._extras.ahead)
            if number % BLOCK_FRAMES == 0:
                self._release_frames(record)
            self._records.append(record)
            for sampler in self.samplers:
                sampler.add(number % self.capacity)
        if end:
            del self._running[env_id]

    def _release_frames(self, upcoming: Record) -> None:
        """Notes the oldest frame that future records can need, and drops what none needs."""
        needed = [number for number in upcoming[0] if number >= 0]
        needed += [trajectory.oldest_frame() for trajectory in self._running.values()]
        self._oldest_frames[self._records.stop // BLOCK_FRAMES] = min(needed)
        first = self._records.start // BLOCK_FRAMES
        self._oldest_frames = {i: n for i, n in self._oldest_frames.items() if i >= first}
        self._frames.log.drop_before(self._oldest_frames[first])
