"""Which arms are compared with which, and how each comparison came out."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from agents.errors import ConfigError
from runners.reporting.arms import Arm
from runners.reporting.runs import POOLED
from runners.reporting.scores import Result, Results
from runners.reporting.words import listed
from runners.statistics import effects, estimates, scales
from runners.statistics.effects import Effect, Verdict
from runners.statistics.estimates import Estimate, Strata
from runners.system.messages import suggest

MOST_ARMS_FOR_ALL_PAIRS = 20


@dataclass(frozen=True)
class Comparison:
    task: str
    first: Arm
    second: Arm
    probability: Estimate | None
    """That a run of `first` scores above a run of `second`."""
    effect: Effect | None
    """The mean of `first` less that of `second`: in return, or normalised if games are pooled."""
    suite: str = ""

    @property
    def has_enough_runs(self) -> bool:
        return self.effect is not None and not self.effect.is_provisional

    @property
    def ranking(self) -> tuple[Arm, Arm] | None:
        """The winner and the loser, if the difference is clear."""
        orders = {
            Verdict.BETTER: (self.first, self.second),
            Verdict.WORSE: (self.second, self.first),
        }
        return orders.get(self.effect.verdict()) if self.effect else None


def find_reference(arms: Sequence[Arm], label: str) -> Arm:
    by_label = {arm.label: arm for arm in arms}
    if label not in by_label:
        names = [repr(name) for name in by_label]
        advice = suggest(repr(label), names, f"The arms are {listed(names)}.")
        raise ConfigError(f"--reference: there is no arm {label!r}.{advice}")
    return by_label[label]


def compare(results: Results, reference: Arm | None, cautions: list[str]) -> list[Comparison]:
    pairs = [
        pair
        for task, rivals in results.items()
        if task != POOLED or len(rivals[0].cells) > 1  # one game is not tested twice
        for pair in _pairs(rivals, reference, cautions)
        if not all(result.arm.is_sequential for result in pair)
    ]
    samples = [_like_with_like(*pair) for pair in pairs]
    # Those with too few runs cost the others nothing. That looks at counts only (Tarone, 1990).
    sizes = np.array([min(map(len, (*ours, *theirs))) for ours, theirs in samples])
    rivals = next(k for k in itertools.count(1) if (sizes >= effects.first_look(k)).sum() <= k)
    return [_compared(*pair, *sample, rivals) for pair, sample in zip(pairs, samples, strict=True)]


def _compared(
    first: Result, second: Result, ours: Strata, theirs: Strata, rivals: int
) -> Comparison:
    probability = effect = None
    if all(map(len, (*ours, *theirs))):
        effect = effects.effect(_by_seed(ours), _by_seed(theirs), rivals, effects.ONE_LOOK)
        probability = estimates.improvement(ours, theirs)
        if effect.is_provisional:  # three wins in three resample to "100% to 100%"
            probability = Estimate(probability.value)
    suite = first.suite.name if first.suite else ""
    return Comparison(first.task, first.arm, second.arm, probability, effect, suite)


def _by_seed(strata: Strata) -> np.ndarray:
    """The games' mean of their first runs, of their second, and so on while all have one."""
    fewest = min(map(len, strata))
    return np.asarray(np.mean([stratum[:fewest] for stratum in strata], axis=0))


def _pairs(
    rivals: Sequence[Result], reference: Arm | None, cautions: list[str]
) -> list[tuple[Result, Result]]:
    if reference is None and len(rivals) <= MOST_ARMS_FOR_ALL_PAIRS:
        return list(itertools.combinations(rivals, 2))
    if reference is None:
        reference = rivals[0].arm  # by name: to pick the best would bias the test
        cautions.append(
            f"With more than {MOST_ARMS_FOR_ALL_PAIRS} arms on a task, each is compared only with"
            f" the first, {reference.label}. --reference chooses another."
        )
    anchors = [result for result in rivals if result.arm is reference]
    return [(result, anchor) for anchor in anchors for result in rivals if result is not anchor]


def _like_with_like(first: Result, second: Result) -> tuple[Strata, Strata]:
    """Training returns include exploration, so they are never set against evaluations."""
    samples = []
    for a, b in zip(first.cells, second.cells, strict=True):
        both = (
            (a.scores, b.scores) if a.phase == b.phase else (a.training_scores, b.training_scores)
        )
        samples.append([scales.normalise(a.task, x) if first.task == POOLED else x for x in both])
    return [a for a, _ in samples], [b for _, b in samples]
