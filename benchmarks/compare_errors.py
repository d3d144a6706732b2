"""How often compare's verdict is wrong, in simulation: python -m benchmarks.compare_errors"""

import argparse
import itertools
from collections import Counter

from scipy import stats

from runners.statistics.sequential import Verdict
from tests.simulated_comparisons import DISTRIBUTIONS, simulate


def fixed_seeds(shift: float, power: float) -> int:
    """Those that a two-sided t-test at 5% needs for each arm."""

    def found(seeds: int) -> float:
        freedom = 2 * seeds - 2
        return float(stats.nct.sf(stats.t.isf(0.025, freedom), freedom, shift * (seeds / 2) ** 0.5))

    return next(seeds for seeds in itertools.count(2) if found(seeds) >= power)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    fewest = parser.parse_args().trials
    different, equivalent = (Verdict.BETTER, Verdict.WORSE), (Verdict.EQUIVALENT,)
    # The margin is a tenth of the reference's gain, which `gain` gives in deviations.
    cases: dict[str, tuple[tuple[Verdict, ...], dict[str, float]]] = {
        "Identical arms are called different": (different, {"gain": 3}),
        "The same, on five games": (different, {"gain": 3, "games": 5}),
        "The same, for either of two arms": (different, {"gain": 3, "rivals": 2}),
        "A margin apart, called equivalent; deviation 1 margin": (
            equivalent,
            {"gain": 10, "shift": -1},
        ),
        "The same; deviation half a margin": (equivalent, {"gain": 20, "shift": -2}),
        "Identical, called equivalent; deviation half a margin": (equivalent, {"gain": 20}),
        "A shift of 1.5 deviations is found": ((Verdict.BETTER,), {"gain": 10, "shift": 1.5}),
    }
    print(f"| | {' | '.join(DISTRIBUTIONS)} |\n|---|{'---|' * len(DISTRIBUTIONS)}")
    for name, (verdicts, settings) in cases.items():
        cells = []
        trials = fewest * (4 if verdicts == different else 1)  # these come close to 5%
        for kind in DISTRIBUTIONS:
            results = simulate(kind, trials, **settings)
            share = Counter(any(v in verdicts for v, _ in arms) for arms in results)[True] / trials
            seeds = sum(seeds for arms in results for _, seeds in arms) / sum(map(len, results))
            cells.append(f"{share:.1%}, {seeds:.1f} seeds")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    print(f"A fixed t-test needs {fixed_seeds(1.5, 0.9)} seeds to find that shift 90% of the time.")


if __name__ == "__main__":
    main()
