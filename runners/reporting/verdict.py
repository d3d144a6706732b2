"""The comparisons, in words."""

from collections import defaultdict
from collections.abc import Sequence

from runners.reporting.answers import Answer
from runners.reporting.comparisons import Comparison
from runners.reporting.measures import FINAL, OF_RETURNS
from runners.reporting.runs import POOLED
from runners.reporting.scores import suite_of
from runners.reporting.words import counted, listed, printable
from runners.statistics.effects import MAX_SEEDS, Effect, Verdict, first_look
from runners.statistics.yardstick import One

_NO_CLAIM = {True: "no clear difference", False: "too few runs to tell"}


def of_one(comparison: Comparison) -> str:
    if ranking := comparison.ranking:
        return " beats ".join(arm.label for arm in ranking)
    return _NO_CLAIM[comparison.has_enough_runs]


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
    if not all(comparison.has_enough_runs for comparison in comparisons):
        lines.append(
            f"For {counted(len(comparisons), 'comparison')}, give each arm at least"
            f" {first_look(len(comparisons))} seeds on each task."
        )
    return lines


def _findings(comparisons: Sequence[Comparison]) -> tuple[str, ...]:
    beaten = defaultdict(list)
    for winner, loser in filter(None, (c.ranking for c in comparisons)):
        beaten[winner.label].append(f"“{loser.label}”")
    parts = [f"“{winner}” beats {listed(losers)}" for winner, losers in beaten.items()]
    for enough, words in _NO_CLAIM.items():
        count = sum(c.has_enough_runs == enough and not c.ranking for c in comparisons)
        if count == len(comparisons):
            return (words,)
        if count:
            parts.append(f"{words} in {count:,} of the {len(comparisons):,} pairs")
    return tuple(parts)


def headline(answer: Answer) -> str:
    """The verdict and the effect."""
    asked, effect = answer.question, answer.effect
    arm, reference = _names(answer)
    claim = {
        Verdict.BETTER: f"{arm} is better than {reference}",
        Verdict.WORSE: f"{arm} is worse than {reference}",
        Verdict.EQUIVALENT: f"{arm} is equivalent to {reference}",
        Verdict.IDENTICAL: f"{arm} is identical to {reference}",
        Verdict.UNDECIDED: f"{arm} against {reference} is undecided",
    }[answer.verdict]
    if asked.score != FINAL:
        claim += f" by {printable(OF_RETURNS.get(asked.score, asked.score))}"
    if effect is None:
        return f"{claim}: no seed has finished."
    found = "the same bytes" if answer.verdict is Verdict.IDENTICAL else of_effect(effect)
    games = printable(asked.games[0]) if len(asked.games) == 1 else f"{len(asked.games)} games"
    return f"{claim}: {found}, after {counted(answer.seeds, 'seed')} on {games}."


def of_answer(answer: Answer) -> list[str]:
    """The headline, then what a reader needs to weigh it."""
    lines, effect = [headline(answer)], answer.effect
    if effect is None:
        return [*lines, _outlook(answer)]
    if answer.verdict is Verdict.IDENTICAL:
        return [*lines, _likely_cause(answer)]
    if sum(answer.diverged) == answer.runs.size:
        return [*lines, "Every run of both arms diverged, so there is nothing to compare."]
    unlearned = printable(listed(answer.unlearned))
    if not answer.yardstick.learned.any():
        lines.append(f"Neither arm learns {unlearned}, so there is no verdict. Train for longer.")
    else:
        lines.append(_scale(answer))
        if unlearned:
            lines.append(f"Left out, since neither arm is above random play there: {unlearned}.")
        if answer.verdict is Verdict.UNDECIDED:
            lines.append(_outlook(answer))
    if max(-effect.low, effect.high) < answer.yardstick.margin and effect.low * effect.high > 0:
        lines.append("The difference is real, but it lies within the margin.")
    for name, count in zip(_names(answer), answer.diverged, strict=True):
        if count:
            lines.append(f"{counted(count, 'run')} of {name} diverged, and counted as the worst.")
    if trials := answer.question.trials:
        ours, theirs = (counted(count, "trial") for count in trials)
        lines.append(f"Their settings come from {ours} and {theirs} of gimlet tune.")
        if not any(trials):
            lines[-1] = "Neither arm has settings from gimlet tune."
    return lines


def of_effect(effect: Effect) -> str:
    ends = "provisional" if effect.is_provisional else f"{effect.low:+z.3f} to {effect.high:+z.3f}"
    return f"{effect.value:+z.3f} ({ends})"


def _names(answer: Answer) -> tuple[str, str]:
    return f"“{printable(answer.question.arm)}”", f"“{printable(answer.question.reference)}”"


def _likely_cause(answer: Answer) -> str:
    ours, theirs = answer.question.shelves
    if ours == theirs:
        return "They differ in no setting. Check that the arm's file binds your variant."
    return (
        f"The change did nothing: {printable(listed(answer.question.changed, 4))}. Its hook may"
        " never be called, or it may act only after the run's end, or at a value that leaves all"
        " as it was. Try gimlet check."
    )


def _scale(answer: Answer) -> str:
    stick, asked = answer.yardstick, answer.question
    ours, theirs = answer.scores.mean(axis=1)
    suites = filter(None, map(suite_of, asked.games))
    one = {
        One.PUBLISHED: " or ".join(dict.fromkeys(suite.one for suite in suites)),
        One.REFERENCE: "the reference's score",
        One.BEST: "the size of the larger mean",
    }[stick.one]
    zero, kind = ("0 is random play and ", "return") if asked.score in OF_RETURNS else ("", "value")
    points = (
        f", or {stick.margin * stick.unit.item():.3g} in {kind}" if stick.unit.size == 1 else ""
    )
    basis = "the reference's score" if stick.has_gain else "1, as the reference is not above 0"
    return (
        f"They score {ours:z.3f} and {theirs:z.3f}, where {zero}1 is {one}."
        f" The margin is ±{stick.margin:.3f}{points}: {asked.margin:g} of {basis}."
    )


def _outlook(answer: Answer) -> str:
    if (needed := answer.seeds_needed) is None:
        return f"A verdict would take over {MAX_SEEDS} seeds. A wider --margin needs fewer."
    more = (needed - answer.seeds) * answer.runs.shape[0] * answer.runs.shape[1]
    least = needed == first_look(answer.question.rivals)
    return (
        f"A verdict would take {'at least' if least else 'about'} {counted(more, 'more run')}, for"
        f" {needed} seeds in all."
    )
