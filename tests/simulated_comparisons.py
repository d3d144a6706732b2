"""Compare's test on made-up scores, for its tests and its benchmark."""

import numpy as np

from runners.statistics import sequential, yardstick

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
    found = [[(sequential.Verdict.UNDECIDED, 0)] * rivals for _ in range(trials)]
    for seeds in range(sequential.first_look(games, rivals), max_seeds + 1):
        for trial, arm in np.ndindex(trials, rivals):
            if found[trial][arm][0] is sequential.Verdict.UNDECIDED:
                found[trial][arm] = look(returns[trial, [1 + arm, 0], :, :seeds], rivals), seeds
    return found


def look(returns, rivals):
    games = returns.shape[1]
    stick = yardstick.fitted(["made up"] * games, [(0, 1)] * games, returns, 0.1)
    return sequential.effect(*stick(returns), rivals).verdict(stick.margin)
