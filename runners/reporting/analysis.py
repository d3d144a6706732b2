"""Everything that a report says, before any of it is drawn or written."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from agents.errors import ConfigError
from runners.reporting import arms, baselines, cautions, comparisons, runs, scores, verdict
from runners.reporting.answers import Answer, answer
from runners.reporting.arms import Arm
from runners.reporting.questions import questions_about
from runners.reporting.words import counted, listed, printable


@dataclass(frozen=True)
class Report:
    arms: list[arms.Arm]
    results: scores.Results
    comparisons: list[comparisons.Comparison]
    baselines: dict[str, baselines.Curves]
    cautions: list[str]
    answers: list[Answer] = field(default_factory=list)
    reference: Arm | None = None

    @property
    def cells(self) -> list[scores.Cell]:
        tasks = (rivals for task, rivals in self.results.items() if task != runs.POOLED)
        return [result.cells[0] for rivals in tasks for result in rivals]

    @property
    def extent(self) -> str:
        count = sum(len(cell.runs) for cell in self.cells)
        arms, tasks = {c.arm for c in self.cells}, {c.task for c in self.cells}
        return (
            f"{counted(count, 'run')} of {counted(len(arms), 'arm')} on"
            f" {counted(len(tasks), 'task')}."
        )

    @property
    def verdict(self) -> list[str]:
        answered = [line for each in self.answers for line in verdict.of_answer(each)]
        return answered + self.other_verdicts + self.atari5

    @property
    def atari5(self) -> list[str]:
        pooled = self.results.get(runs.POOLED, [])
        each = [f"{r.atari5:.0%} for “{r.arm.label}”" for r in pooled if r.atari5 is not None]
        lead = "Atari-5 puts the median human-normalised score on all 57 games at"
        return [f"{lead} {listed(each, 20)}."] if each else []

    @property
    def other_verdicts(self) -> list[str]:
        """Those of the fixed test."""
        if self.comparisons or not any(arm.is_sequential for arm in self.arms):
            return verdict.of_all(self.comparisons)
        if self.answers:
            return []
        return ["gimlet compare chose how many runs these are. Name its --base_dir for a verdict."]


def analyse(
    folders: Sequence[Path],
    baseline_folder: Path | None = None,
    reference: str | None = None,
    step: int | None = None,
    answers: Sequence[Answer] | None = None,
) -> Report:
    """`answers` are by default those to all that `gimlet compare` was asked about these runs."""
    notes: list[str] = []
    loaded = runs.load(folders, notes)
    if answers is None:
        answers = [answer(question) for question in questions_about(loaded, folders, notes)]
    notes += [printable(each.obstacle) for each in answers if each.obstacle]
    found = arms.group(_without_stopped_rounds(loaded, notes), notes)
    _label_as_asked(found, answers)
    anchor = None if reference is None else comparisons.find_reference(found, reference)
    results = scores.measure(found, step, notes)
    curves = baselines.load(baseline_folder, results, notes) if baseline_folder else {}
    compared = comparisons.compare(results, anchor, notes)
    notes += cautions.review(found, results)
    return Report(
        found, results, compared, curves, list(dict.fromkeys(notes)), list(answers), anchor
    )


def _label_as_asked(found: Sequence[arms.Arm], answers: Sequence[Answer]) -> None:
    """An arm takes its name in the newest question about it, unless another has that name."""
    arm_of = {run.id: arm for arm in found for run in arm.runs}
    names: dict[arms.Arm, str] = {}
    for each in answers:
        for name, side in zip((each.question.arm, each.question.reference), each.runs, strict=True):
            arm = next((arm_of[run.id] for run in side.flat if run and run.id in arm_of), None)
            if arm and printable(name) not in names.values():
                names.setdefault(arm, printable(name))
    if not {arm.label for arm in found if arm not in names} & set(names.values()):
        for arm, name in names.items():
            arm.label = name


def _without_stopped_rounds(loaded: Sequence[runs.Run], notes: list[str]) -> list[runs.Run]:
    """A comparison's unfinished runs would pull all of its scores back to an early step."""
    kept = [run for run in loaded if run.finished or not run.comparison_folder]
    if not kept:
        raise ConfigError("No run of this comparison has finished. Run gimlet compare again.")
    if stopped := [run.name for run in loaded if run not in kept]:
        notes.append(f"Not in the tables, since they were stopped or diverged: {listed(stopped)}.")
    return kept
