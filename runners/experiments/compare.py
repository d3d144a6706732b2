"""One compare command from start to end: check the arms, train rounds of seeds, give verdicts."""

import dataclasses
import math
import statistics
import time
from collections.abc import Sequence
from typing import NamedTuple

from agents.errors import ConfigError, RunError
from runners.experiments import arms, launcher, planning
from runners.experiments.arms import Arm
from runners.experiments.cells import Cell, State
from runners.experiments.layout import Library
from runners.experiments.request import Request
from runners.reporting import analysis, formats, output, tables, verdict
from runners.reporting.answers import FIRST_ROUND, Answer, answer
from runners.reporting.questions import Question
from runners.reporting.words import counted
from runners.statistics import effects
from runners.storage.folder import RunFolder
from runners.storage.outputs import Outputs
from runners.system.messages import duration, note, say, warn

_VERDICTS = "verdict.csv"
_SPACING = 1000
"""Between the games' seeds, so that no two games share their random streams."""


class Terms(NamedTuple):
    """The flags that say what decides, and when to stop."""

    score: str
    margin: float
    minutes: float | None
    max_seeds: int


def compare(request: Request, terms: Terms) -> None:
    start = time.monotonic()
    if terms.max_seeds > effects.MAX_SEEDS:
        raise ConfigError(f"--max_seeds is over the limit of {effects.MAX_SEEDS}. Lower it.")
    named = arms.items(request)
    request = dataclasses.replace(request, configs=[item.config for item in named])
    planning.check_quickly(request)
    table = Outputs(request.base_dir, "compare", "--base_dir")
    table.check([_VERDICTS])
    pages = output.checked(request.base_dir / "report", "--base_dir")
    request.gin_bindings = ["Runner.diagnostics = True", *request.gin_bindings]
    with launcher.opened(request) as machines:
        built = planning.in_fork(arms.build, request, named)
        comparison = _Comparison(request, terms, built, machines)
        for outputs in (table, pages):
            outputs.write({})  # if this command is stopped, an old verdict would pass for its own
        comparison.train(start + 60 * (terms.minutes or math.inf))
        table.write({_VERDICTS: formats.as_csv(tables.verdicts(comparison.answers)).encode()})
        where = _report(comparison.answers, pages)
    for each in comparison.answers:
        say("\n" + "\n  ".join([*verdict.of_answer(each), *comparison.costs(each)]))
    say(f"\nThis took {duration(time.monotonic() - start)}.{where}")


class _Comparison:
    def __init__(
        self, request: Request, terms: Terms, built: Sequence[Arm], machines: launcher.Launcher
    ) -> None:
        self._terms, self._machines = terms, machines
        self._trained: list[Cell] = []
        self._seconds = 0.0
        recipes = [recipe for arm in built for recipe in arm.recipes]
        planning.pass_on_messages(recipes)
        machines.keep_others_out()
        self._library = Library(request.base_dir)
        if is_old := self._library.take_over(recipes):
            note("This comparison goes on with the runs that an earlier release made.")
        self._recipes = {self._library.shelf(recipe, recipe.name): recipe for recipe in recipes}
        reference, *others = built
        questions = [self._question(arm, reference, len(others), is_old) for arm in others]
        if terms.max_seeds < (first := effects.first_look(len(others))):
            warn(f"A verdict takes at least {first} seeds here, and --max_seeds allows fewer.")
        self.answers = [answer(question) for question in questions]
        for each in self.answers:
            _tell_of_a_lost_verdict(each)
        with request.writing():
            for question in reversed(questions):  # a report shows the newest first
                question.save()
        for each in self.answers:
            # These are done. This checks that they are what their names say, and mends their files.
            machines.run(self._cells([each], range(each.seeds)))

    def train(self, deadline: float) -> None:
        while (waiting := self._waiting()) and time.monotonic() < deadline:
            done, began = min(each.seeds for each in waiting), time.monotonic()
            cells = self._cells(waiting, range(done, self._end_of_round(waiting, done)))
            fresh = [cell for cell in cells if cell.state is State.WAITING]
            self._machines.run_round(cells, deadline)
            self._trained += [cell for cell in fresh if cell.state is State.DONE]
            self._seconds += time.monotonic() - began
            self.answers = [answer(each.question, each) for each in self.answers]
            _refuse_obstacles(self.answers, cells)
            for each in self.answers:
                if any(each.question is other.question for other in waiting):
                    say(f"So far, {verdict.headline(each)}")

    def costs(self, answer: Answer) -> list[str]:
        """Only runs that trained side by side had the same load on their machines."""
        lines, ours = [], {cell.path for cell in self._trained}
        pairs = zip(*(side.flat for side in answer.runs), strict=True)
        if timed := [(a, b) for a, b in pairs if a and b and {a.path, b.path} <= ours]:
            arm, reference = (
                statistics.median(run.iterations["seconds"].sum() for run in side)
                for side in zip(*timed, strict=True)
            )
            ratio = f", or {arm / reference:.2f} times as long" if reference else ""
            lines.append(f"A run trains for {duration(arm)} against {duration(reference)}{ratio}.")
        if ours and not answer.is_settled and (needed := answer.seeds_needed):
            runs = (needed - answer.seeds) * 2 * len(answer.question.games)
            left = duration(runs * self._seconds / len(ours))
            lines.append(f"The runs for a verdict would take about {left}, with start-up.")
        return lines

    def _question(self, arm: Arm, reference: Arm, rivals: int, is_old: bool) -> Question:
        changes = arm.changes_from(reference)
        if changes:
            say(
                "\n  ".join([f"{arm.label} differs from {reference.label} in:", *map(str, changes)])
            )
        else:
            warn(f"{arm.label} differs from {reference.label} in no setting, so they share runs.")
        _tell_of_unequal_lengths(arm, reference)
        return Question(
            folder=self._library.base_dir,
            arm=arm.label,
            reference=reference.label,
            games=[recipe.game for recipe in reference.recipes],
            shelves=[[self._library.shelf(r, r.name) for r in a.recipes] for a in (arm, reference)],
            random_play=[recipe.random_play for recipe in reference.recipes if recipe.random_play],
            margin=self._terms.margin,
            rivals=rivals,
            max_seeds=self._terms.max_seeds,
            score=self._terms.score,
            spacing=0 if is_old else _SPACING,
            changed=[change.key for change in changes],
            family=arm.family,
            varied={choice.key: choice.value for choice in arm.recipes[0].choices},
            trials=[arm.trials, reference.trials],
        )

    def _waiting(self) -> list[Answer]:
        return [a for a in self.answers if not a.is_settled and a.seeds < self._terms.max_seeds]

    def _end_of_round(self, waiting: Sequence[Answer], done: int) -> int:
        """Rounds grow fast while no verdict is possible. Each fills the machines, if it may."""
        first, recipes = effects.first_look(len(self.answers)), list(self._recipes.values())
        width = (len(waiting) + 1) * len(waiting[0].question.games)
        filling = done + min(self._machines.places(recipes) // width, max(done, first))
        planned = min(max(4 * done, FIRST_ROUND), first) if done < first else done + done // 10
        return min(max(planned, filling), self._terms.max_seeds)

    def _cells(self, answers: Sequence[Answer], numbers: Sequence[int]) -> list[Cell]:
        """Seed by seed, so that a round that is cut short still adds to the answer."""
        places = {
            (shelf, number + game * each.question.spacing): None
            for number in numbers
            for each in answers
            for side in reversed(each.question.shelves)
            for game, shelf in enumerate(side)
        }
        return [self._library.cell(self._recipes[shelf], shelf, seed) for shelf, seed in places]


def _tell_of_unequal_lengths(arm: Arm, reference: Arm) -> None:
    pairs = zip(arm.recipes, reference.recipes, strict=True)
    lengths = [sorted([a.steps, b.steps]) for a, b in pairs if a.steps and b.steps]
    if shorter := [least for least, most in lengths if most > least * 1.01]:
        warn(
            f"{arm.label} and {reference.label} have unequal lengths. Both are scored at step"
            f" {shorter[0]:,}, where the shorter one ends."
        )


def _tell_of_a_lost_verdict(now: Answer) -> None:
    asked, earlier = now.question, now.question.earlier()
    if not earlier or earlier.rivals >= asked.rivals:
        return
    if (before := answer(earlier).verdict) not in (effects.Verdict.UNDECIDED, now.verdict):
        note(
            f"{asked.arm} was {before} as one of {counted(earlier.rivals, 'arm')}. Now"
            f" {asked.rivals} share the error of 5%, so each interval is wider, and its verdict"
            " needs more seeds."
        )


def _refuse_obstacles(answers: Sequence[Answer], cells: Sequence[Cell]) -> None:
    """What would keep a seed from counting, however many rounds followed."""
    for each in answers:
        if each.obstacle:
            kind = ConfigError if each.obstacle.startswith("--score") else RunError
            raise kind(each.obstacle)
    for cell in cells:
        if cell.state is State.DONE and not RunFolder(cell.path).is_finished():
            raise RunError(f"{cell.path} was extended by hand. Finish that run, or remove it.")


def _report(answers: Sequence[Answer], pages: Outputs) -> str:
    """Writes it, and says where."""
    paths = [run.path for each in answers for run in each.runs.flat if run]
    if not paths:
        note("There is no report, since no run counts yet.")
        return ""
    report = analysis.analyse(list(dict.fromkeys(paths)), answers=answers)
    for caution in report.cautions:
        warn(caution)
    for line in report.atari5:
        say(line)
    return f" The report is {output.write(report, pages)}"
