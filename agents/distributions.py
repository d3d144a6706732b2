"""Pure, unreduced functions of return distributions. B is the batch size."""

import tensorflow as tf


def project(values: tf.Tensor, probabilities: tf.Tensor, support: tf.Tensor) -> tf.Tensor:
    """Shares each value's mass between the two atoms around it, of an evenly spaced support.

    [B, M], [B, M], [N] -> [B, N]. Values beyond the support go to its ends.
    """
    clipped = tf.clip_by_value(values, support[0], support[-1])
    spacing = (support[-1] - support[0]) / (support.shape[0] - 1)
    # As a distance, with no floor and ceiling: those lose a value that lands exactly on an atom.
    shares = tf.nn.relu(1 - tf.abs(clipped[:, None, :] - support[:, None]) / spacing)
    return tf.reduce_sum(shares * probabilities[:, None, :], axis=2)


def gaussian_histogram(means: tf.Tensor, deviation: float, edges: tf.Tensor) -> tf.Tensor:
    """Each bin's share of a Gaussian that is cut off at the outer edges. [B], [N + 1] -> [B, N].

    A mean beyond an outer edge moves to it, where the Gaussian would leave no mass to share.
    """
    means = tf.clip_by_value(means, edges[0], edges[-1])
    below = tf.math.erf((edges - means[:, None]) / (2**0.5 * deviation))
    return (below[:, 1:] - below[:, :-1]) / (below[:, -1:] - below[:, :1])


def cross_entropy(logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """Of target probabilities under softmax(logits). [B, N], [B, N] -> [B]."""
    return -tf.reduce_sum(targets * tf.nn.log_softmax(logits), axis=1)


def quantile_huber_loss(
    quantiles: tf.Tensor, fractions: tf.Tensor, targets: tf.Tensor, kappa: float
) -> tf.Tensor:
    """Summed over the N quantiles, and averaged over the M targets (Dabney et al., 2018).

    [B, N], [B, N] or [N], [B, M] -> [B]. The Huber loss is divided by `kappa`, so that a `kappa`
    of 0 is its limit, the plain quantile loss.
    """
    errors = targets[:, None, :] - quantiles[:, :, None]
    size = tf.abs(errors)
    if kappa:
        inner = tf.minimum(size, kappa)
        size = size - inner + 0.5 / kappa * inner * inner
    weights = tf.where(errors < 0, 1 - fractions[..., None], fractions[..., None])
    return tf.reduce_sum(tf.reduce_mean(weights * size, axis=2), axis=1)
