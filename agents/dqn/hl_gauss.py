"""HL-Gauss: DQN's regression as a classification (Farebrother et al., 2024)."""

from typing import Annotated, Any

import gin
import tensorflow as tf
from annotated_types import Ge

from agents import distributions
from agents.dqn.base import Prediction
from agents.dqn.dc import DCAgent
from agents.errors import ConfigError
from agents.losses import chosen
from agents.settings import Positive
from replay import Batch


@gin.configurable
class HLGaussAgent(DCAgent):
    """Learns a histogram around each scalar target, as logits: [B, A, bins]. Its mean is Q.

    Args:
      num_bins: how many equal bins lie between `vmin` and `vmax`.
      vmax: the top of the last bin.
      vmin: the bottom of the first. None means -vmax.
      sigma: the deviation of the Gaussian around a target, in bin widths.
    """

    loss_name = "CrossEntropyLoss"
    fixed_settings = (*DCAgent.fixed_settings, "num_bins", "vmax", "vmin")

    def __init__(
        self,
        *args: Any,
        num_bins: Annotated[int, Ge(2)] = 51,
        vmax: float = 10.0,
        vmin: float | None = None,
        sigma: Positive = 0.75,
        **kwargs: Any,
    ) -> None:
        vmin = -vmax if vmin is None else vmin
        if not vmin < vmax:
            raise ConfigError(f"HLGaussAgent.vmax, {vmax}, must be above its vmin, {vmin}.")
        self.num_bins = num_bins
        super().__init__(*args, **kwargs)
        self.bin_edges = tf.linspace(float(vmin), float(vmax), num_bins + 1)
        self.target_deviation = sigma * (vmax - vmin) / num_bins

    def _network_arguments(self) -> dict[str, Any]:
        return {**super()._network_arguments(), "atoms": self.num_bins}

    def _q_values(self, outputs: tf.Tensor) -> tf.Tensor:
        centres = (self.bin_edges[:-1] + self.bin_edges[1:]) / 2
        return tf.reduce_sum(tf.nn.softmax(outputs) * centres, axis=2)

    def _loss(self, batch: Batch, prediction: Prediction, targets: tf.Tensor) -> tf.Tensor:
        wanted = distributions.gaussian_histogram(targets, self.target_deviation, self.bin_edges)
        return distributions.cross_entropy(chosen(prediction.outputs, batch.actions), wanted)
