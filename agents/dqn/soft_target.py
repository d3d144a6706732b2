"""A target network that trails the online one (Polyak averaging)."""

from typing import Any

import gin

from agents.dqn.dc import DCAgent
from agents.settings import Fraction


@gin.configurable
class SoftTargetAgent(DCAgent):
    """A sync moves the target network only part of the way.

    Args:
      tau: that share of the way to the online network.
    """

    def __init__(self, *args: Any, tau: Fraction = 0.005, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.sync_share = tau

    def _sync_op(self) -> None:
        for online, target in self._weight_pairs():
            target.assign_add(self.sync_share * (online - target))
