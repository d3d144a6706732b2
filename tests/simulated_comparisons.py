"""Compare's test on made-up scores, for its tests and its benchmark."""

import numpy as np

from runners.reporting import sequential, yardstick

DISTRIBUTIONS = {  # each with a mean of 0 and a deviation of 1
    "Normal": lambda random, shape: random.normal(size=shape),
    "Skewed": lambda random, shape: random.exponential(size=shape) - 1,
    "Two-humped": lambda random, shape: (
        0.96 * random.choice([-1, 1], shape) + 0.28 * random.normal(size=shape)
    ),
}


def simulate(kind, trials, gain, shift=0, games=1, rivals=1, max_seeds=30):
    """For each trial and arm, the verdict and its seeds. `gain` and `shift` are in deviations."""
    returns = DISTRIBUTIONS[kind](np.random.default_rng(0), (trials, 1 + rivals, games, max_seeds))
    returns += gain
    returns[:, 1:] += shift
    return [[decide(np.stack([arm, t[0]]), rivals) for arm in t[1:]] for t in returns]


def decide(returns, rivals):
    _, games, max_seeds = returns.shape
    for seeds in range(sequential.first_look(games, rivals), max_seeds + 1):
        stick = yardstick.fitted(["made up"] * games, [(0, 1)] * games, returns[..., :seeds], 0.1)
        effect = sequential.effect(*stick(returns[..., :seeds]), rivals)
        if (verdict := effect.verdict(stick.margin)) is not sequential.Verdict.UNDECIDED:
            break
    return verdict, seeds
