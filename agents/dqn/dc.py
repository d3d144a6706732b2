"""DQN that also minimises the losses which its network adds."""

import gin
import tensorflow as tf

from agents.dqn.base import DQNAgent, Prediction
from agents.losses import mean_of_added
from replay import Batch


@gin.configurable
class DCAgent(DQNAgent):
    """Adds the mean of the online network's own losses: `add_loss` and regularizers."""

    minimises_added_losses = True

    def _auxiliary_loss(self, batch: Batch, prediction: Prediction) -> tf.Tensor:
        loss = super()._auxiliary_loss(batch, prediction)
        return loss + mean_of_added(prediction.added_losses) if prediction.added_losses else loss
