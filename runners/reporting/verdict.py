"""The comparisons, in words."""

from collections import defaultdict
from collections.abc import Sequence

from runners.reporting import significance
from runners.reporting.comparisons import Comparison
from runners.reporting.runs import POOLED
from runners.reporting.significance import Outcome
from runners.reporting.words import counted, listed

_NO_CLAIM = {Outcome.UNCLEAR: "no clear difference", Outcome.TOO_FEW: "too few runs to tell"}


def of_one(comparison: Comparison) -> str:
    winner, loser = comparison.ranking
    return _NO_CLAIM.get(comparison.judgement.outcome, f"{winner.label} beats {loser.label}")


def of_all(comparisons: Sequence[Comparison]) -> list[str]:
    """A line for each finding. Tasks with the same findings share them."""
    if not comparisons:
        return ["There is nothing to compare: that takes two arms with scores on one task."]
    by_task = defaultdict(list)
    for comparison in comparisons:
        by_task[comparison.task].append(comparison)
    lines: list[str] = []
    if pooled := by_task.pop(POOLED, None):
        lines += [f"Over the pooled Atari games: {finding}." for finding in _findings(pooled)]
    tasks_by_finding = defaultdict(list)
    for task, group in by_task.items():
        tasks_by_finding[_findings(group)].append(task)
    for findings, tasks in tasks_by_finding.items():
        lines += [f"On {listed(tasks)}: {finding}." for finding in findings]
    if any(comparison.judgement.outcome is Outcome.TOO_FEW for comparison in comparisons):
        lines.append(
            f"For {counted(len(comparisons), 'comparison')}, give each arm at least"
            f" {significance.runs_needed(len(comparisons))} seeds on each task."
        )
    return lines


def _findings(comparisons: Sequence[Comparison]) -> tuple[str, ...]:
    beaten = defaultdict(list)
    for winner, loser in (c.ranking for c in comparisons if c.is_clear):
        beaten[winner.label].append(f"“{loser.label}”")
    parts = [f"“{winner}” beats {listed(losers)}" for winner, losers in beaten.items()]
    for outcome, words in _NO_CLAIM.items():
        count = sum(comparison.judgement.outcome is outcome for comparison in comparisons)
        if count == len(comparisons):
            return (words,)
        if count:
            parts.append(f"{words} in {count:,} of the {len(comparisons):,} pairs")
    return tuple(parts)
