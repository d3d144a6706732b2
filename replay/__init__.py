"""Remembering: frame storage, n-step assembly and samplers. NumPy only."""

from replay.buffer import Batch, CapacityError, ReplayBuffer
from replay.samplers import PrioritizedSampler, Sampler, UniformSampler
from replay.segments import Segment

__all__ = [
    "Batch",
    "CapacityError",
    "PrioritizedSampler",
    "ReplayBuffer",
    "Sampler",
    "Segment",
    "UniformSampler",
]
