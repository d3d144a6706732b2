"""The replay buffer: frames, n-step records and a sampler, put together."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple

import gin
import numpy as np
from annotated_types import Ge
from numpy.typing import DTypeLike

from replay.frames import BLOCK_FRAMES, FrameStore
from replay.n_step import Record, Trajectory
from replay.ring import Ring
from replay.samplers import Sampler, UniformSampler


class CapacityError(ValueError):
    """The buffer could never hold a batch."""


class Batch(NamedTuple):
    """B transitions: NumPy arrays in Python hooks, tensors in traced ones."""

    observations: Any
    """[B, *shape], in the environment's own dtype."""
    actions: Any
    """[B] int32 from 0, or [B, D] float32."""
    rewards: Any
    """[B] float32: the discounted sum of up to n rewards."""
    discounts: Any
    """[B] float32: gamma ** (the number of those rewards), or 0 after a termination."""
    next_observations: Any
    """[B, *shape]: where those rewards end."""
    weights: Any
    """[B] float32: importance weights, 1 under uniform sampling."""


@gin.configurable(allowlist=["replay_capacity", "batch_size", "sampler", "compress"])
class ReplayBuffer:
    """The latest `replay_capacity` n-step transitions of any number of environments.

    A step can be sampled as soon as its n-step return is known. It refers to its frames by
    number, so neither an episode's end nor the ring's seam needs a special case when sampling.

    Args:
      replay_capacity: transitions kept, over all environments.
      batch_size: transitions in one update.
      sampler: `@UniformSampler` or `@PrioritizedSampler`.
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
        batch_size: Annotated[int, Ge(1)] = 32,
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
        self.sampler = sampler if isinstance(sampler, Sampler) else sampler()
        self._rng = rng
        self._horizon = update_horizon
        self._gamma = gamma
        self._frames = FrameStore(
            observation_shape, np.dtype(observation_dtype), stack_size, compress
        )
        fields: list[Any] = [
            ("stack", np.int64, (stack_size,)),
            ("next_stack", np.int64, (stack_size,)),
            ("action", action_dtype, action_shape),
            ("reward", np.float32),
            ("discount", np.float32),
        ]
        self._records = Ring("records", (), np.dtype(fields), replay_capacity)
        self._running: dict[int, Trajectory] = {}
        # The oldest frame that any record from number i * BLOCK_FRAMES on can refer to, by i.
        self._oldest_frames: dict[int, int] = {}

    def __len__(self) -> int:
        return len(self._records)

    @property
    def stored(self) -> int:
        """The transitions stored so far, those that have been overwritten included."""
        return self._records.stop

    @property
    def nbytes(self) -> int:
        """The memory that the frames and records held now take."""
        return self._frames.log.nbytes + self._records.nbytes

    def add(
        self,
        env_id: int,
        observation: np.ndarray,
        action: Any,
        reward: float,
        next_observation: np.ndarray,
        terminated: bool = False,
        truncated: bool = False,
    ) -> None:
        """Stores one step. Within an episode, `observation` is the last `next_observation`."""
        trajectory = self._running.get(env_id)
        if trajectory is None:
            stack = self._frames.add_all(observation)
            trajectory = self._running[env_id] = Trajectory(stack, self._horizon, self._gamma)
        newest = self._frames.add_newest(next_observation)
        trajectory.extend(action, reward, (*trajectory.stack[1:], newest))
        ended = terminated or truncated
        self._store(trajectory.complete(ended, terminated))
        if ended:
            del self._running[env_id]

    def end_episode(self, env_id: int) -> None:
        """Ends a running episode where it stands, as a time limit would."""
        if env_id in self._running:
            self._store(self._running[env_id].complete(ended=True))
            del self._running[env_id]

    def sample(self) -> tuple[np.ndarray, Batch]:
        """Draws a batch. Also returns its slots, for `sampler.update`."""
        slots, weights = self.sampler.sample(len(self), self.batch_size, self._rng)
        return slots, self.gather(slots, weights)

    def gather(self, slots: np.ndarray, weights: np.ndarray | None = None) -> Batch:
        """The transitions in the given slots, which run from 0 to len(self) - 1."""
        records = self._records.rows.take(slots)
        both = self._frames.observations(np.concatenate([records["stack"], records["next_stack"]]))
        return Batch(
            observations=both[: len(slots)],
            actions=records["action"].copy(),
            rewards=records["reward"].copy(),
            discounts=records["discount"].copy(),
            next_observations=both[len(slots) :],
            weights=np.ones(len(slots), np.float32) if weights is None else weights,
        )

    def bytes_per_transition(self, samples: Sequence[np.ndarray] = ()) -> float:
        """Memory for a transition with observations like `samples`; without them, the most."""
        overhead = self._records.rows.itemsize + self.sampler.bytes_per_slot
        return overhead + self._frames.bytes_per_frame(samples)

    def get_state(self) -> dict[str, Any]:
        return {
            "frames": self._frames.log,
            "records": self._records,
            "sampler": self.sampler,
            "rng": self._rng,
            "running": {env: (run.stack, run.waiting) for env, run in self._running.items()},
            "oldest_frames": self._oldest_frames,
        }

    def set_state(self, state: dict[str, Any]) -> None:
        """Takes what `get_state` gave. The objects in it have been restored in place."""
        self._oldest_frames = state["oldest_frames"]
        self._running = {}
        for env_id, (stack, waiting) in state["running"].items():
            self._running[env_id] = Trajectory(stack, self._horizon, self._gamma)
            self._running[env_id].waiting = waiting

    def _store(self, records: list[Record]) -> None:
        for record in records:
            if self._records.stop % BLOCK_FRAMES == 0:
                self._release_frames(record)
            self.sampler.add(self._records.append(record) % self.capacity)

    def _release_frames(self, upcoming: Record) -> None:
        """Notes the oldest frame that future records can need, and drops what none needs."""
        needed = [number for number in upcoming[0] if number >= 0]
        needed += [trajectory.oldest_frame() for trajectory in self._running.values()]
        self._oldest_frames[self._records.stop // BLOCK_FRAMES] = min(needed)
        first = self._records.start // BLOCK_FRAMES
        self._oldest_frames = {i: n for i, n in self._oldest_frames.items() if i >= first}
        self._frames.log.drop_before(self._oldest_frames[first])
