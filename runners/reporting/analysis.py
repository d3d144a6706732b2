"""Everything that a report says, before any of it is drawn or written."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from runners.reporting import arms, baselines, cautions, comparisons, runs, scores, verdict
from runners.reporting.words import counted


@dataclass(frozen=True)
class Report:
    arms: list[arms.Arm]
    results: scores.Results
    comparisons: list[comparisons.Comparison]
    baselines: dict[str, baselines.Curves]
    cautions: list[str]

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
        return verdict.of_all(self.comparisons)


def analyse(
    folders: Sequence[Path],
    baseline_folder: Path | None = None,
    reference: str | None = None,
    step: int | None = None,
) -> Report:
    notes: list[str] = []
    found = arms.group(runs.load(folders, notes), notes)
    anchor = None if reference is None else comparisons.find_reference(found, reference)
    results = scores.measure(found, step, notes)
    curves = baselines.load(baseline_folder, results, notes) if baseline_folder else {}
    compared = comparisons.compare(results, anchor, notes)
    notes += cautions.review(found, results)
    return Report(found, results, compared, curves, list(dict.fromkeys(notes)))
