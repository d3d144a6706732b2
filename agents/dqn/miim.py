"""Meet-in-the-middle DQN."""

import gin

from agents.dqn.dc import DCAgent


@gin.configurable
class MIIMAgent(DCAgent):
    """Meet in the middle: a sync moves both networks to their midpoint."""

    def _sync_op(self) -> None:
        for online, target in self._weight_pairs():
            middle = (online + target) / 2
            online.assign(middle)
            target.assign(middle)
