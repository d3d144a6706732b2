"""How far an agent's values lie above the discounted returns that its policy then gets."""

from typing import Any

import numpy as np

from agents.task import Transitions

_EVERY = 10  # steps; each look costs a call of the network


class Overestimation:
    """Follows the steps of an evaluation, in constant memory.

    An environment's weight is the sum of the discounts from each state that was looked at to the
    present one. So one product credits a reward to all of those states.
    """

    def __init__(self, agent: Any, size: int, clip_rewards: bool) -> None:
        self._agent = agent
        self._largest_reward = 1.0 if clip_rewards else np.inf
        self._weights = np.zeros(size)
        self._steps = self._states = 0
        self._total = 0.0

    @property
    def mean(self) -> float | None:
        """None for an agent that has no values."""
        return self._total / self._states if self._states else None

    def follow(self, step: Transitions) -> None:
        weights = self._weights[step.env_ids]
        if self._steps % _EVERY == 0 and (values := self._values(step.observations)) is not None:
            self._total += float(values.sum())
            self._states += len(values)
            weights += 1
        self._steps += 1
        if not self._states:
            return
        self._total -= float(
            weights @ step.rewards.clip(-self._largest_reward, self._largest_reward)
        )
        weights *= self._agent.gamma * ~step.terminated
        # What lies beyond a time limit was never realised, so the agent's own value stands for it.
        if step.truncated.any() and getattr(self._agent, "bootstrap_on_time_limit", True):
            self._total -= float(weights * step.truncated @ self._values(step.next_observations))
        self._weights[step.env_ids] = weights * ~step.episode_over

    def get_state(self) -> list[Any]:
        return [self._weights, self._steps, self._states, self._total]

    def set_state(self, state: list[Any]) -> None:
        weights, self._steps, self._states, self._total = state
        self._weights = np.array(weights)

    def _values(self, observations: np.ndarray) -> Any:
        return self._agent.expected_returns(observations, np.random.default_rng(self._steps))
