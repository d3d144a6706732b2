"""An environment's wrappers: the kinds that matter, and the rewards from before them."""

from collections.abc import Iterator
from typing import Any

import gymnasium
from gymnasium.wrappers import NormalizeReward

from runners.environments import conduct

State = dict[str, Any]
"""By paths such as '0.NormalizeObservation.obs_rms.mean': numbers, arrays and state trees."""
OF_REWARDS = (gymnasium.RewardWrapper, NormalizeReward)
SWITCH = "update_running_mean"
"""The attribute by which a wrapper says that it learns, and is told to stop."""


class Meter(gymnasium.Wrapper):
    """Sums the rewards that pass through it."""

    total = 0.0

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        conduct.check("step", result)
        self.total += conduct.one_number("reward", result[1])
        return result

    @property
    def spec(self) -> Any:  # type: ignore[override]
        return self.env.spec


def chain(env: gymnasium.Env) -> Iterator[gymnasium.Wrapper]:
    """The wrappers, from the outermost."""
    while isinstance(env, gymnasium.Wrapper):
        if not isinstance(env, Meter):
            yield env
        env = env.env


def meter(env: gymnasium.Env) -> Meter | None:
    """Puts a meter inside the innermost reward wrapper, if there is one."""
    found = [wrapper for wrapper in chain(env) if isinstance(wrapper, OF_REWARDS)]
    if not found:
        return None
    found[-1].env = inserted = Meter(found[-1].env)
    return inserted


def freeze(env: gymnasium.Env) -> None:
    for wrapper in chain(env):
        if hasattr(wrapper, SWITCH):
            setattr(wrapper, SWITCH, False)


def normalizers(env: gymnasium.Env) -> list[gymnasium.Wrapper]:
    """The wrappers that learn how to scale observations."""
    return [w for w in chain(env) if hasattr(w, SWITCH) and not isinstance(w, OF_REWARDS)]
