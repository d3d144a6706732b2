"""Taxi that ends the run at the first illegal action."""

from typing import Any

import gymnasium
from gymnasium.envs.toy_text import TaxiEnv


class StrictTaxi(TaxiEnv):
    def step(self, a: int) -> Any:
        if not self.action_mask(int(self.s))[a]:
            raise RuntimeError(f"Action {a} is illegal in state {self.s}.")
        return super().step(a)


gymnasium.register("StrictTaxi-v0", f"{__name__}:StrictTaxi", max_episode_steps=200)
