import gin

from agents.fb import FBAgent
from replay import Batch


@gin.configurable
class Halved(FBAgent):
    def _prepare_batch(self, batch):
        observations, actions, rewards, discounts, next_observations, weights = batch
        return Batch(observations, actions, rewards / 2, discounts, next_observations, weights)
