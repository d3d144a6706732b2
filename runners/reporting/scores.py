"""One score for each run, at a step that all runs of its task have reached."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from agents.errors import ConfigError
from runners.reporting.arms import Arm, natural_order
from runners.reporting.runs import POOLED, Run
from runners.reporting.words import listed
from runners.statistics import estimates, scales

WINDOW = 3
PHASES = {"eval": "evaluation", "train": "training"}
_MOST_POINTS = 100


class Suite(NamedTuple):
    """Games whose scores can be pooled. 0 is random play, and `one` says what 1 is."""

    name: str
    adjective: str
    one: str
    scales: dict[str, tuple[float, float]]


SUITES = (
    Suite("Atari", "human-normalised", "the human score", scales.ATARI),
    Suite("MinAtar", "normalised", "the MinAtar paper's DQN after 5 M steps", scales.MINATAR),
)


def suite_of(task: str) -> Suite | None:
    return next((suite for suite in SUITES if task in suite.scales), None)


def score(run: Run, phase: str, step: int) -> float:
    """The mean of the last three returns of `phase` up to `step`, or NaN if there is none."""
    returns = curve(run, phase, step)[2][-WINDOW:]
    # Rounded, so that the order of a sum cannot break a tie.
    return float(f"{returns.mean():.12g}") if len(returns) else np.nan


def curve(run: Run, phase: str, step: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The step, the seconds so far and the return at each iteration up to `step` that has one."""
    rows = rows_until(run.steps, step)
    returns, seconds = run.iterations[f"{phase}_return"][:rows], run.iterations["seconds"][:rows]
    known = ~np.isnan(returns)
    return run.steps[:rows][known], seconds.cumsum()[known], returns[known]


def rows_until(steps: np.ndarray, step: int) -> int:
    """Iterations are rounded up to whole batches of environments, so 10,016 counts as 10,000."""
    nearest = int(np.abs(steps - float(step)).argmin())
    return nearest + 1 if steps[nearest] <= step * 1.01 else nearest


@dataclass(eq=False)
class Cell:
    """The runs of one arm on one task."""

    arm: Arm
    task: str
    step: int
    phase: str
    runs: list[Run]

    @cached_property
    def scores(self) -> np.ndarray:
        return np.array([score(run, self.phase, self.step) for run in self.runs])

    @cached_property
    def training_scores(self) -> np.ndarray:
        scores = np.array([score(run, "train", self.step) for run in self.runs])
        return np.asarray(scores[~np.isnan(scores)])

    @cached_property
    def band(self) -> estimates.Band:
        """The learning curve over what all runs cover, so that no run's end can move it."""
        returns = [run.iterations[f"{self.phase}_return"] for run in self.runs]
        steps = [run.steps for run in self.runs]
        points = [(x[~np.isnan(y)], y[~np.isnan(y)]) for x, y in zip(steps, returns, strict=True)]
        start, end = max(x[0] for x, _ in points), min(x[-1] for x, _ in points)
        if start > end:  # no span in common
            middle = np.median([x[0] for x, _ in points], keepdims=True)
            return estimates.curve(middle, np.array([[y[0] for _, y in points]]))
        grid = np.unique(np.concatenate([x[(start <= x) & (x <= end)] for x, _ in points]))
        if len(grid) > _MOST_POINTS:
            grid = np.linspace(start, end, _MOST_POINTS)
        return estimates.curve(grid, np.stack([np.interp(grid, x, y) for x, y in points], axis=1))


@dataclass(eq=False)
class Result:
    """How an arm did on one task, or on the pooled games: a row of the summary."""

    arm: Arm
    task: str
    cells: list[Cell]

    @property
    def runs(self) -> list[Run]:
        return [run for cell in self.cells for run in cell.runs]

    @property
    def suite(self) -> Suite | None:
        return suite_of(self.cells[0].task)

    @cached_property
    def strata(self) -> list[np.ndarray]:
        if self.task == POOLED:
            return [scales.normalise(cell.task, cell.scores) for cell in self.cells]
        return [cell.scores for cell in self.cells]

    @cached_property
    def iqm(self) -> estimates.Estimate:
        return estimates.iqm_estimate(self.strata)

    @property
    def normalised(self) -> estimates.Estimate | None:
        if self.suite is None or self.task == POOLED:
            return self.iqm if self.task == POOLED else None
        known = np.array([value for value in self.iqm if value is not None])
        return estimates.Estimate(*scales.normalise(self.task, known).tolist())

    @property
    def atari5(self) -> float | None:
        """The estimate of its median on Atari's 57, if it pools the five games that give one."""
        means = {cell.task: float(cell.scores.mean()) for cell in self.cells}
        return scales.atari5_median(means) if means.keys() >= scales.ATARI_5.keys() else None

    @property
    def scored_by(self) -> str:
        return " and ".join(sorted({PHASES[cell.phase] for cell in self.cells}))


Results = dict[str, list[Result]]
"""By task, with the pooled games first. Each list is in the order of the arms."""


def measure(arms: Sequence[Arm], step: int | None, cautions: list[str]) -> Results:
    by_task: dict[str, dict[Arm, list[Run]]] = defaultdict(lambda: defaultdict(list))
    for arm in arms:
        for run in arm.runs:
            by_task[run.task][arm].append(run)
    results: Results = {}
    for task in sorted(by_task, key=natural_order):
        at = step or _common_step(task, by_task[task], cautions)
        cells = (_cell(arm, task, runs, at, cautions) for arm, runs in by_task[task].items())
        if scored := [Result(cell.arm, task, [cell]) for cell in cells if cell.runs]:
            results[task] = scored
    if not results:
        longest = max(run.last_step for arm in arms for run in arm.runs)
        raise ConfigError(
            f"No run has a score at the step of the comparison. The longest ends at step"
            f" {longest:,}. Choose a --step that the runs have reached, after an episode's end."
        )
    return _pool(results, cautions) | results


def _common_step(task: str, runs_by_arm: dict[Arm, list[Run]], cautions: list[str]) -> int:
    runs = [run for runs in runs_by_arm.values() for run in runs]
    shortest, longest = min(runs, key=lambda run: run.last_step), max(r.last_step for r in runs)
    if any(rows_until(run.steps, shortest.last_step) < len(run.steps) for run in runs):
        cautions.append(
            f"The runs on {task} have unequal lengths, up to {longest:,} steps. All are compared"
            f" at step {shortest.last_step:,}, where {shortest.name} ends. A later --step leaves"
            " the shorter ones out."
        )
    return shortest.last_step


def _cell(arm: Arm, task: str, runs: list[Run], step: int, cautions: list[str]) -> Cell:
    if short := [run for run in runs if run.last_step < step]:
        cautions.append(
            f"Left out for ending before step {step:,}: {listed(run.name for run in short)}. If"
            f" they failed, the rest flatter {arm.label}."
        )
    reached = [run for run in runs if run not in short]
    scored = {p: [run for run in reached if not np.isnan(score(run, p, step))] for p in PHASES}
    phase = "eval" if len(scored["eval"]) >= len(scored["train"]) else "train"
    if unscored := [run.name for run in reached if run not in scored[phase]]:
        cautions.append(f"Left out for having no score by step {step:,}: {listed(unscored)}.")
    return Cell(arm, task, step, phase, scored[phase])


def _pool(results: Results, cautions: list[str]) -> Results:
    """Pools only the games that all arms played, or an arm could win by its choice of games."""
    played = [suite for suite in SUITES if not suite.scales.keys().isdisjoint(results)]
    if not played:
        return {}
    suite, games = played[0], [task for task in results if task in played[0].scales]
    for other in played[1:]:
        cautions.append(f"Only {suite.name} is pooled. Give {other.name} a report of its own.")
    cells: dict[Arm, dict[str, Cell]] = defaultdict(dict)
    for game in games:
        for result in results[game]:
            cells[result.arm][game] = result.cells[0]
    shared = [game for game in games if len(results[game]) == len(cells)]
    if unshared := [game for game in games if game not in shared]:
        cautions.append(
            f"Not pooled, since not every {suite.name} arm has a score: {listed(unshared)}."
        )
    if not shared:
        return {}
    arms = [result.arm for result in results[shared[0]]]
    steps = sorted({cells[arms[0]][game].step for game in shared})
    if steps[-1] > steps[0] * 1.01:
        cautions.append(
            f"The pooled games are scored at different steps, from {steps[0]:,} to {steps[-1]:,}."
        )
    return {POOLED: [Result(arm, POOLED, [cells[arm][game] for game in shared]) for arm in arms]}
