"""Which arms are compared with which, and how each comparison came out."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from agents.errors import ConfigError
from runners.reporting.arms import Arm
from runners.reporting.runs import POOLED
from runners.reporting.scores import Result, Results
from runners.reporting.words import listed
from runners.statistics import estimates, significance
from runners.statistics.estimates import Estimate, Strata
from runners.statistics.significance import Judgement, Outcome
from runners.system.messages import suggest

MOST_ARMS_FOR_ALL_PAIRS = 20


@dataclass(frozen=True)
class Comparison:
    task: str
    first: Arm
    second: Arm
    probability: Estimate | None
    """That a run of `first` scores above a run of `second`."""
    judgement: Judgement
    suite: str = ""

    @property
    def is_clear(self) -> bool:
        return self.judgement.outcome in (Outcome.FIRST, Outcome.SECOND)

    @property
    def ranking(self) -> tuple[Arm, Arm]:
        """The winner and the loser, if the difference is clear."""
        if self.judgement.outcome is Outcome.SECOND:
            return self.second, self.first
        return self.first, self.second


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
    judgements = significance.judge(samples)
    return [
        Comparison(
            first.task,
            first.arm,
            second.arm,
            _probability(*sample, judgement),
            judgement,
            first.suite.name if first.suite else "",
        )
        for (first, second), sample, judgement in zip(pairs, samples, judgements, strict=True)
    ]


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
    """Training returns include exploration, so they are never set against evaluations.

    Ranks are taken within a task, so normalising would change nothing.
    """
    samples = [
        (a.scores, b.scores) if a.phase == b.phase else (a.training_scores, b.training_scores)
        for a, b in zip(first.cells, second.cells, strict=True)
    ]
    return [a for a, _ in samples], [b for _, b in samples]


def _probability(first: Strata, second: Strata, judgement: Judgement) -> Estimate | None:
    if not all(len(stratum) for stratum in (*first, *second)):
        return None
    estimate = estimates.improvement(first, second)
    # Three wins in three resample to "100% to 100%", which would read as certainty.
    return Estimate(estimate.value) if judgement.outcome is Outcome.TOO_FEW else estimate
