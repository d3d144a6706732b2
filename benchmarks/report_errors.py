"""How often the verdict is wrong, in simulation: python -m benchmarks.report_errors"""

import itertools
from collections.abc import Callable

import numpy as np

from runners.statistics import estimates
from runners.statistics.significance import Outcome, judge

Draw = Callable[[np.random.Generator, tuple[int, ...]], np.ndarray]
DISTRIBUTIONS: dict[str, Draw] = {
    "normal": lambda random, shape: random.normal(size=shape),
    "skewed": lambda random, shape: random.lognormal(sigma=2, size=shape),
    "capped": lambda random, shape: np.minimum(random.normal(500, 200, size=shape), 500),
}


def claim_rate(arms: int, seeds: int, trials: int, kind: str = "normal", shift: float = 0) -> float:
    """The share of reports with any claim. With a `shift`, that the shifted arm wins."""
    scores = DISTRIBUTIONS[kind](np.random.default_rng(0), (trials, arms, 1, seeds))
    scores[:, 0] += shift
    claims = {Outcome.FIRST} if shift else {Outcome.FIRST, Outcome.SECOND}
    reports = (judge(list(itertools.combinations(map(list, trial), 2))) for trial in scores)
    return sum(any(j.outcome in claims for j in report) for report in reports) / trials


def coverage(seeds: int, trials: int) -> float:
    """The share of IQM intervals that hold the true value, for normal scores."""
    samples = np.random.default_rng(0).normal(size=(trials, seeds))
    intervals = np.array([estimates.iqm_estimate([sample])[1:] for sample in samples])
    return float(np.mean((intervals[:, 0] <= 0) & (intervals[:, 1] >= 0)))


def main() -> None:
    print("With 3, 5 and 10 seeds:")
    for arms, kind in itertools.product((2, 6), DISTRIBUTIONS):
        rates = (f"{claim_rate(arms, seeds, 4000, kind):.1%}" for seeds in (3, 5, 10))
        print(f"any claim, {arms} identical arms, {kind} scores:", *rates)
    rates = (f"{claim_rate(2, seeds, 4000, shift=1.5):.1%}" for seeds in (3, 5, 10))
    print("a shift of 1.5 deviations is found:", *rates)
    print("the 95% interval holds the IQM:", *(f"{coverage(n, 1000):.0%}" for n in (3, 5, 10)))


if __name__ == "__main__":
    main()
