"""The rows of a report's tables: in full for programs, and rounded for people."""

import math
import os
from collections.abc import Sequence

import numpy as np

from runners.reporting import verdict
from runners.reporting.analysis import Report
from runners.reporting.answers import Answer
from runners.reporting.arms import differing_keys
from runners.reporting.comparisons import Comparison
from runners.reporting.formats import Table, Value
from runners.reporting.runs import POOLED
from runners.reporting.scores import PHASES, Result
from runners.statistics.effects import Effect
from runners.statistics.estimates import Estimate
from runners.storage.migrate import ADDED

_NO_ESTIMATE = (None, None, None)


def summary(results: Sequence[Result]) -> Table:
    header = (
        "arm,task,runs,iqm,iqm_low,iqm_high,mean,normalised_iqm,normalised_low,normalised_high,"
        "step,scored_by,tasks,folder,atari5_median"
    )
    rows: list[list[Value]] = [
        [
            result.arm.label,
            result.task,
            len(result.runs),
            *result.iqm,
            float(np.mean([stratum.mean() for stratum in result.strata])),
            *(result.normalised or _NO_ESTIMATE),
            _step(result),
            result.scored_by,
            " ".join(cell.task for cell in result.cells),
            os.sep.join(os.path.commonprefix([run.name.split(os.sep) for run in result.runs])),
            result.atari5,
        ]
        for result in results
    ]
    return Table(header.split(","), rows)


def readable_summary(results: Sequence[Result]) -> Table:
    kinds = {result.suite.adjective for result in results if result.suite}
    scaled = (kinds.pop() if len(kinds) == 1 else "normalised").capitalize()
    header = ["Arm", "Task", "Runs", "IQM (95% interval)", scaled, "Step", "Scored by"]
    rows = [
        [
            result.arm.label,
            result.task,
            str(len(result.runs)),
            _rounded(result.iqm),
            _rounded(result.normalised),
            f"{step:,}" if (step := _step(result)) else "varies",
            result.scored_by,
        ]
        for result in results
    ]
    if not any(result.normalised for result in results):
        for row in (header, *rows):
            del row[4]
    return Table(header, rows)


def comparisons(compared: Sequence[Comparison], answers: Sequence[Answer]) -> Table:
    header = (
        "task,first,second,probability,probability_low,probability_high,effect,effect_low,"
        "effect_high,verdict"
    )
    rows: list[list[Value]] = [
        [
            c.task,
            c.first.label,
            c.second.label,
            *(c.probability or _NO_ESTIMATE),
            *_finite(c.effect),
            verdict.of_one(c),
        ]
        for c in compared
    ]
    for answer in answers:
        asked = answer.question
        task = asked.games[0] if len(asked.games) == 1 else POOLED
        effect = _finite(answer.effect)
        rows.append([task, asked.arm, asked.reference, *_NO_ESTIMATE, *effect, str(answer.verdict)])
    return Table(header.split(","), rows)


def readable_comparisons(compared: Sequence[Comparison]) -> Table:
    header = ["A", "B", "Probability of improvement, A over B", "Mean of A less B", "Verdict"]
    rows = [
        [
            c.first.label,
            c.second.label,
            _rounded(c.probability, decimals=2),
            verdict.of_effect(c.effect) if c.effect else "",
            verdict.of_one(c),
        ]
        for c in compared
    ]
    return Table(header, rows)


def effects(answer: Answer) -> Table:
    rows = [[name, verdict.of_effect(effect)] for name, effect in answer.effects.items()]
    return Table(["Measure", "Effect (interval)"], rows)


def verdicts(answers: Sequence[Answer]) -> Table:
    rows: list[list[Value]] = [
        [
            answer.question.arm,
            str(answer.verdict),
            answer.seeds,
            *_finite(answer.effect),
        ]
        for answer in answers
    ]
    return Table(["arm", "verdict", "runs", "effect", "effect_low", "effect_high"], rows)


def differences(report: Report) -> Table:
    rows = [
        [key, *(arm.settings.get(key, ADDED.get(key, "(not used)")) for arm in report.arms)]
        for key in differing_keys(report.arms)
    ]
    return Table(["Setting", *(arm.label for arm in report.arms)], rows)


def runs(report: Report) -> Table:
    header = "arm,task,seed,score,scored_by,step,last_step,finished,folder"
    rows: list[list[Value]] = [
        [
            cell.arm.label,
            cell.task,
            run.seed,
            float(score),
            PHASES[cell.phase],
            cell.step,
            run.last_step,
            "yes" if run.finished else "no",
            run.name,
        ]
        for cell in report.cells
        for run, score in zip(cell.runs, cell.scores, strict=True)
    ]
    return Table(header.split(","), rows)


def title(rivals: Sequence[Result]) -> str:
    task, suite = rivals[0].task, rivals[0].suite
    return f"{suite.name} games, pooled" if suite and task == POOLED else task


def _finite(effect: Effect | None) -> list[float | None]:
    return [value if math.isfinite(value) else None for value in effect or [math.nan] * 3]


def _step(result: Result) -> int | None:
    steps = {cell.step for cell in result.cells}
    return steps.pop() if len(steps) == 1 else None


def _rounded(estimate: Estimate | None, decimals: int | None = None) -> str:
    if estimate is None:
        return ""
    if decimals is None:
        size = max(abs(value) for value in estimate if value is not None) or 1
        decimals = min(max(3 - math.floor(math.log10(size)), 0), 3 if size >= 0.01 else 12)
    value, low, high = (None if v is None else f"{v:z,.{decimals}f}" for v in estimate)
    return f"{value} ({low} to {high})" if low else str(value)
