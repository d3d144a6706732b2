"""From T steps of N environments to targets. Every array is [T, N].

`next_values` are those of the observations that the steps really led to. A termination stops the
bootstrap. A time limit and the last step bootstrap, and no trace crosses any of the three.
"""

import numpy as np
from gymnasium.wrappers.utils import RunningMeanStd


def q_lambda(
    rewards: np.ndarray, next_values: np.ndarray, terminated: np.ndarray, truncated: np.ndarray,
    gamma: float, trace_decay: float,
) -> np.ndarray:  # fmt: skip
    """G = r + gamma * ((1 - lambda) * max Q' + lambda * G'), of Peng and Williams (1996)."""
    discounts = gamma * ~terminated
    traces = discounts * trace_decay * ~truncated
    traces[-1] = 0
    return _summed_backwards(rewards + (discounts - traces) * next_values, traces)


def gae(
    rewards: np.ndarray, values: np.ndarray, next_values: np.ndarray, terminated: np.ndarray,
    truncated: np.ndarray, gamma: float, trace_decay: float,
) -> np.ndarray:  # fmt: skip
    """A = TD error + gamma * lambda * A', the advantages of Schulman et al. (2016)."""
    discounts = gamma * ~terminated
    errors = rewards + discounts * next_values - values
    return _summed_backwards(errors, discounts * trace_decay * ~truncated)


def _summed_backwards(terms: np.ndarray, traces: np.ndarray) -> np.ndarray:
    sums = np.array(terms, float)
    for t in reversed(range(len(sums) - 1)):
        sums[t] += traces[t] * sums[t + 1]
    return sums


class RewardScale:
    """Divides rewards by the deviation of the discounted sums of those so far, and clips at 10."""

    def __init__(self, num_envs: int) -> None:
        self.sums = np.zeros(num_envs)
        self.moments = RunningMeanStd()

    @property
    def deviation(self) -> float:
        return float(np.sqrt(self.moments.var + 1e-8))

    def __call__(self, rewards: np.ndarray, ends: np.ndarray, gamma: float) -> np.ndarray:
        sums = np.zeros(rewards.shape)
        for t, reward in enumerate(rewards):
            sums[t] = gamma * self.sums + reward
            self.sums = sums[t] * ~ends[t]
        self.moments.update(sums.ravel())
        return np.clip(rewards / self.deviation, -10, 10)
