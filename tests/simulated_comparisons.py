"""The verdicts on made-up scores, for their tests and their benchmark."""

import numpy as np

from runners.statistics import effects


def _shared_seed(random, shape):
    """The mean of five games, whose scores correlate by 0.2."""
    own = random.standard_normal((5, *shape), np.float32).mean(axis=0)
    return (0.2**0.5 * random.normal(size=shape) + 0.8**0.5 * own) / 0.6


DISTRIBUTIONS = {  # each with a mean of 0 and a deviation of 1
    "Normal": lambda random, shape: random.normal(size=shape),
    "Skewed": lambda random, shape: random.exponential(size=shape) - 1,
    "Two-humped": lambda random, shape: (
        0.96 * random.choice([-1, 1], shape) + 0.28 * random.normal(size=shape)
    ),
    "Collapse": lambda random, shape: np.where(random.random(shape) < 0.2, -2, 0.5),
    "Ceiling": lambda random, shape: (random.normal(size=shape).clip(max=0) + 0.39894) / 0.58382,
    "Shared seed": _shared_seed,
}


def draw(kind, trials, rivals=1, wider=1, shift=0, seeds=effects.MAX_SEEDS):
    """The arms' scores and the reference's. Beside wider arms, the reference's are normal."""
    random = np.random.default_rng(0)
    arms = wider * DISTRIBUTIONS[kind](random, (trials, rivals, seeds)) + shift
    return arms, DISTRIBUTIONS[kind if wider == 1 else "Normal"](random, (trials, 1, seeds))


def ends(arms, reference, tail=effects.EVERY_LOOK):
    """Each look's lower ends and its upper ones, [2, looks, trials, rivals]."""
    rivals = arms.shape[1]
    looks = range(effects.first_look(rivals), arms.shape[2] + 1)
    gains = arms - reference
    found = [effects.interval(gains[..., :n], np.zeros(n), tail / rivals) for n in looks]
    return np.swapaxes(found, 0, 1)


def misses(low, high):
    """The share of trials in which any interval leaves out 0."""
    return np.mean(((low > 0) | (high < 0)).any(axis=(0, 2)))
