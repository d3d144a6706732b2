"""Checks the report's estimates against rliable: python -m benchmarks.report_rliable

Run it in an environment of its own, with `pip install rliable 'pandas<3'`.
"""

import numpy as np
from rliable import library, metrics

from runners.statistics import estimates


def main() -> None:
    np.random.seed(0)  # rliable resamples with the global generator
    random = np.random.default_rng(0)
    a, b = (random.lognormal(mean, 0.7, size=(10, 5)).round(1) for mean in (0.2, 0))  # runs, games
    thresholds = np.linspace(0, 4, 21)

    value, ends = library.get_interval_estimates(
        {"a": a}, lambda scores: np.array([metrics.aggregate_iqm(scores)]), reps=5000
    )
    print("IQM:", *np.round([*value["a"], *ends["a"].ravel()], 4), end=" against ")
    print(*np.round(np.array(estimates.iqm_estimate(list(a.T))), 4))

    value, ends = library.get_interval_estimates(
        {"a,b": (a, b)}, metrics.probability_of_improvement, reps=1000
    )
    print("improvement:", *np.round([value["a,b"], *ends["a,b"].ravel()], 4), end=" against ")
    print(*np.round(np.array(estimates.improvement(list(a.T), list(b.T))), 4))

    value, ends = library.create_performance_profile({"a": a}, thresholds, reps=2000)
    band = estimates.profile(list(a.T), thresholds)
    print("profile, largest difference:", np.abs(band.y - value["a"]).max().round(12), end=", ")
    print("of its band:", np.abs(np.array([band.low, band.high]) - ends["a"]).max().round(4))


if __name__ == "__main__":
    main()
