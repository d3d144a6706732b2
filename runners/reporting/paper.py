"""What goes into a paper: arms by games with their verdicts, and curves as rows."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from runners.reporting import verdict
from runners.reporting.analysis import Report
from runners.reporting.answers import Answer
from runners.reporting.arms import Arm
from runners.reporting.comparisons import Comparison
from runners.reporting.formats import Table, Value
from runners.reporting.runs import POOLED
from runners.statistics.effects import Effect


class _Row(NamedTuple):
    """`scores` has each game's runs. `effects` has an effect and a verdict by game, or `POOLED`."""

    arm: str
    scores: dict[str, np.ndarray]
    effects: dict[str, tuple[str, str]] = {}


def results(report: Report) -> Table:
    """Blocks of rows, each under its reference. An empty row parts them."""
    blocks = [*_asked(report.answers), *_fixed(report)]
    games = list(dict.fromkeys(game for block in blocks for row in block for game in row.scores))
    rows: list[list[Value]] = []
    for block in blocks:
        rows += [[]] * bool(rows)
        for row in block:
            counts = sorted({len(scores) for scores in row.scores.values()})
            seeds = "–".join(map(str, dict.fromkeys([counts[0], counts[-1]])))
            means = [_mean(row.scores[game]) if game in row.scores else "" for game in games]
            overall = row.effects.get(POOLED, ("", "reference" * (row is block[0])))
            rows.append([row.arm, seeds, *means, *overall])
            if row.effects and POOLED not in row.effects:  # these games have no common scale
                effects, words = zip(*(row.effects.get(g, ("", "")) for g in games), strict=True)
                rows += [["effect", "", *effects, "", ""], ["verdict", "", *words, "", ""]]
    return Table(["Arm", "Seeds", *games, "Effect (interval)", "Verdict"], rows)


def _asked(answers: Sequence[Answer]) -> Iterator[list[_Row]]:
    """With just the runs and the measure that each verdict rests on."""
    alike = defaultdict(list)
    for each in answers:
        if each.seeds:
            alike[*each.question.shelves[1], each.question.score].append(each)
    for group in alike.values():
        longest, games = max(group, key=lambda each: each.seeds), group[0].question.games
        rows = [_Row(longest.question.reference, dict(zip(games, longest.results[1], strict=True)))]
        for each in group:
            scores = dict(zip(games, each.results[0], strict=True))
            found = verdict.of_effect(each.effect) if each.effect else "", str(each.verdict)
            rows.append(_Row(each.question.arm, scores, {POOLED: found}))
        yield rows


def _fixed(report: Report) -> Iterator[list[_Row]]:
    """The arms that no question is about, against the report's reference or else the first."""
    scores: dict[Arm, dict[str, np.ndarray]] = defaultdict(dict)
    for cell in report.cells:
        if not (report.answers and cell.arm.is_sequential):
            scores[cell.arm][cell.task] = cell.scores
    if not scores:
        return
    first = report.reference if report.reference in scores else next(iter(scores))
    rows = [_Row(first.label, scores.pop(first))]
    for arm, own in scores.items():
        pairs = (c for c in report.comparisons if {c.first, c.second} == {arm, first})
        effects = {c.task: _from_side_of(arm, c, c.effect) for c in pairs if c.effect}
        if len(own) == 1 == len(effects):
            effects = {POOLED: effects.popitem()[1]}
        rows.append(_Row(arm.label, own, effects))
    yield rows


def _from_side_of(arm: Arm, comparison: Comparison, effect: Effect) -> tuple[str, str]:
    if comparison.first is not arm:
        effect = Effect(-effect.value, -effect.high, -effect.low)
    return verdict.of_effect(effect), str(effect.verdict())


def _mean(scores: np.ndarray) -> str:
    """With its standard error, to that error's second digit."""
    known = scores[~np.isnan(scores)]
    lost = f" ({len(scores) - len(known)} diverged)" * (len(known) < len(scores))
    if len(known) < 2 or not (error := known.std(ddof=1) / math.sqrt(len(known))):
        return (f"{known[0]:z.4g}" if len(known) else "") + lost
    decimals = min(max(1 - math.floor(math.log10(error)), 0), 6)
    return f"{known.mean():z.{decimals}f} ± {error:.{decimals}f}{lost}"


def curves(report: Report) -> Table:
    """The lines and bands of the figures."""
    rows: list[list[Value]] = [
        [
            cell.arm.label,
            cell.task,
            len(cell.runs),
            *(x if math.isfinite(x) else None for x in point),
        ]
        for cell in report.cells
        for point in np.array(cell.band, float).T.tolist()
    ]
    return Table(["arm", "task", "runs", "step", "iqm", "iqm_low", "iqm_high"], rows)
