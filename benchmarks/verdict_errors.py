"""How often a verdict is wrong, in simulation: python -m benchmarks.verdict_errors

Exits with 1 if any rate is above 5%.
"""

import argparse
import itertools
import sys

import numpy as np

from runners.statistics import effects
from tests.simulated_comparisons import DISTRIBUTIONS, draw, ends, misses


def in_compare(kind: str, trials: int, rivals: int, wider: int) -> float:
    return misses(*ends(*draw(kind, trials, rivals, wider)))


def in_a_report(kind: str, trials: int, rivals: int, wider: int) -> float:
    """The worst of several numbers of seeds."""
    first = effects.first_look(rivals)
    draws = (draw(kind, trials, rivals, wider, seeds=n) for n in (first, first + 5, 50, 200))
    found = (effects.interval(arm, other, effects.ONE_LOOK / rivals) for arm, other in draws)
    return max(misses(low[None], high[None]) for low, high in found)


def seeds_to_find(kind: str, shift: float) -> float:
    """The median."""
    low, _ = ends(*draw(kind, 300, shift=shift))
    return float(np.median(effects.first_look(1) + (low <= 0).cumprod(axis=0).sum(axis=0)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    trials, worst = parser.parse_args().trials, 0.0
    print(f"| | {' | '.join(DISTRIBUTIONS)} |\n|---|{'---|' * len(DISTRIBUTIONS)}")
    commands = {"compare": in_compare, "report": in_a_report}
    for (name, rate), rivals, wider in itertools.product(commands.items(), (1, 7), (1, 10)):
        rates = [rate(kind, trials, rivals, wider) for kind in DISTRIBUTIONS]
        label = f"`{name}`, {rivals + 1} arms{', spreads ten times apart' * (wider > 1)}"
        print(f"| {label} | {' | '.join(f'{each:.1%}' for each in rates)} |", flush=True)
        worst = max(worst, *rates)
    for shift in (1, 0.5):
        seeds = (f"{seeds_to_find(kind, shift):.0f}" for kind in DISTRIBUTIONS)
        print(f"| Seeds to find a gain of {shift} × the deviation | {' | '.join(seeds)} |")
    return int(worst > 0.05)


if __name__ == "__main__":
    sys.exit(main())
