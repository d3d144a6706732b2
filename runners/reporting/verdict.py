"""The comparisons, in words."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from runners.reporting.answers import Answer
from runners.reporting.comparisons import Comparison
from runners.reporting.runs import POOLED
from runners.reporting.scores import suite_of
from runners.reporting.words import counted, listed, printable
from runners.statistics import significance
from runners.statistics.sequential import MAX_SEEDS, Effect, Verdict
from runners.statistics.significance import Outcome
from runners.statistics.yardstick import One
from runners.system.messages import duration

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
        lines += [f"Over the pooled {pooled[0].suite} games: {each}." for each in _findings(pooled)]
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


def of_answer(answer: Answer) -> list[str]:
    """The verdict and the effect in one line, then what a reader needs to weigh them."""
    asked, effect = answer.question, answer.effect
    arm, reference = f"“{printable(asked.arm)}”", f"“{printable(asked.reference)}”"
    claim = {
        Verdict.BETTER: f"{arm} is better than {reference}",
        Verdict.WORSE: f"{arm} is worse than {reference}",
        Verdict.EQUIVALENT: f"{arm} is equivalent to {reference}",
        Verdict.UNDECIDED: f"{arm} against {reference} is undecided",
    }[answer.verdict]
    if effect is None:
        return [f"{claim}: no seed has finished.", _outlook(answer)]
    games = printable(asked.games[0]) if len(asked.games) == 1 else f"{len(asked.games)} games"
    lines = [
        f"{claim}: {of_effect(effect)}, after {counted(answer.seeds, 'seed')} on {games}.",
        _scale(answer),
    ]
    if answer.verdict is Verdict.UNDECIDED:
        lines.append(_outlook(answer))
    elif max(-effect.low, effect.high) < answer.yardstick.margin and effect.low * effect.high > 0:
        lines.append("The difference is real, but it lies within the margin.")
    for name, count in zip((arm, reference), answer.diverged, strict=True):
        if count:
            lines.append(f"{counted(count, 'run')} of {name} diverged, and counted as the worst.")
    if answer.is_without_effect:
        lines.append("Both arms played the very same episodes. Check that the change takes effect.")
    if max(answer.diverged) < answer.runs[0].size:
        ours, theirs = np.nanmean(answer.seconds, axis=(1, 2))
        ratio = f", or {ours / theirs:.2f} times as long" if theirs else ""
        lines.append(f"A run takes {duration(ours)} against {duration(theirs)}{ratio}.")
    return lines


def of_effect(effect: Effect) -> str:
    ends = f"{effect.low:+z.3f} to {effect.high:+z.3f}"
    return f"{effect.value:+z.3f} ({ends if np.isfinite(effect.low) else 'no interval yet'})"


def _scale(answer: Answer) -> str:
    stick = answer.yardstick
    ours, theirs = answer.scores.mean(axis=(1, 2))
    points = (
        f", or {stick.margin * stick.unit.item():.3g} in return" if stick.unit.size == 1 else ""
    )
    suites = filter(None, map(suite_of, answer.question.games))
    one = {
        One.PUBLISHED: " or ".join(dict.fromkeys(suite.one for suite in suites)),
        One.REFERENCE: "the reference's score",
        One.MEAN_GAIN: "the arms' mean gain, but at least the deviation of random play",
    }[stick.one]
    basis = "of the reference's gain over random play"
    if not stick.reference_learned:
        basis = "of that scale, since the reference is not clearly better than random play"
    return (
        f"They score {ours:z.3f} and {theirs:z.3f}, where 0 is random play and 1 is {one}."
        f" The margin is ±{stick.margin:.3f}{points}: {answer.question.margin:g} {basis}."
    )


def _outlook(answer: Answer) -> str:
    if (needed := answer.seeds_needed) is None:
        return f"A verdict would take over {MAX_SEEDS} seeds. A wider --margin needs fewer."
    more = (needed - answer.seeds) * answer.runs.shape[0] * answer.runs.shape[1]
    return (
        f"A verdict would take {'about' if answer.seeds > 1 else 'at least'}"
        f" {counted(more, 'more run')}, for {needed} seeds in all."
    )
