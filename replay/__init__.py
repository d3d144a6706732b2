"""Remembering: frame storage, n-step assembly and samplers. NumPy only, but for `tensors`."""

from replay.batch import Batch
from replay.buffer import CapacityError, ReplayBuffer
from replay.extras import ReplayError
from replay.samplers import PrioritizedSampler, Sampler, UniformSampler
from replay.segments import Segment

__all__ = [
    "Batch",
    "CapacityError",
    "PrioritizedSampler",
    "ReplayBuffer",
    "ReplayError",
    "Sampler",
    "Segment",
    "UniformSampler",
]
