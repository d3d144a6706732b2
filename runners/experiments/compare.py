"""One compare command from start to end: check the arms, train rounds of seeds, give verdicts."""

import dataclasses
import math
import time
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from agents.errors import ConfigError, RunError
from runners.config.changes import Change
from runners.experiments import launcher, layout, planning
from runners.experiments.cells import Cell, Recipe, State
from runners.experiments.layout import Library
from runners.experiments.request import Request
from runners.reporting import analysis, formats, output, tables, verdict
from runners.reporting.answers import Answer, Question, answer
from runners.statistics import sequential
from runners.storage.folder import RunFolder
from runners.storage.outputs import Outputs
from runners.system.messages import duration, note, say, warn

_VERDICTS = "verdict.csv"


class Limits(NamedTuple):
    """The flags that say when to stop."""

    margin: float
    minutes: float | None
    max_seeds: int


class Arm(NamedTuple):
    """`recipes` and `shelves` have an item for each game."""

    label: str
    recipes: list[Recipe]
    shelves: list[str]


def compare(request: Request, limits: Limits) -> None:
    start = time.monotonic()
    _check_quickly(request, limits)
    table = Outputs(request.base_dir, "compare", "--base_dir")
    table.check([_VERDICTS])
    pages = output.checked(request.base_dir / "report", "--base_dir")
    bindings = ["Runner.diagnostics = True", *request.gin_bindings]
    request = dataclasses.replace(request, gin_bindings=bindings)
    with launcher.opened(request) as machines:
        recipes = planning.in_fork(planning.build, request)
        planning.pass_on_messages(recipes)
        by_label = _by_label(recipes)
        machines.keep_others_out()
        library = Library(request.base_dir)
        if library.take_over(recipes):
            note("This comparison goes on with the runs that an earlier release made.")
        reference, *others = (
            Arm(label, own, [library.shelf(recipe, recipe.name) for recipe in own])
            for label, own in by_label.items()
        )
        questions = [_question(arm, reference, len(others), request, limits) for arm in others]
        for arm in others:
            _tell_differences(arm, reference)
        first = sequential.first_look(len(reference.recipes), len(others))
        if limits.max_seeds < first:
            warn(f"A verdict takes at least {first} seeds here, and --max_seeds allows fewer.")
        with request.writing():
            for question in reversed(questions):  # a report shows the newest first
                question.save()
        answers = [answer(question) for question in questions]
        for arm, each in zip(others, answers, strict=True):
            # These are done. This checks that they are what their names say, and mends their files.
            machines.run(_cells(library, [reference, arm], range(each.seeds)))
        deadline = start + 60 * (limits.minutes or math.inf)
        for outputs in (table, pages):
            outputs.write({})  # if this command is stopped, an old verdict would pass for its own
        while (waiting := _waiting(others, answers)) and time.monotonic() < deadline:
            done = min(each.seeds for _, each in waiting)
            playing = [reference, *(arm for arm, _ in waiting)]
            recipes = [recipe for arm in playing for recipe in arm.recipes]
            # Enough seeds to fill the machines, but at most as many as there are so far.
            more = max(first - done, min(machines.places(recipes) // len(recipes), done), 1)
            cells = _cells(library, playing, range(done, min(done + more, limits.max_seeds)))
            machines.run_round(cells, deadline)
            answers = [answer(question) for question in questions]
            _refuse_obstacles(answers, cells)
            for _, each in _waiting(others, answers):
                say(f"So far, {verdict.of_answer(each)[0]}")
        table.write({_VERDICTS: formats.as_csv(tables.verdicts(answers)).encode()})
        _conclude(answers, pages, start)


def _check_quickly(request: Request, limits: Limits) -> None:
    if len(set(request.configs)) < 2:
        raise ConfigError(
            "--configs: name the reference and at least one other arm, as in"
            " --configs=base.gin,base.gin+mine.gin."
        )
    if limits.max_seeds > sequential.MAX_SEEDS:
        raise ConfigError(f"--max_seeds is over the limit of {sequential.MAX_SEEDS}. Lower it.")
    planning.check_quickly(request)


def _by_label(recipes: Sequence[Recipe]) -> dict[str, list[Recipe]]:
    """Each arm's recipes, in the order of `--configs`, so the reference is first."""
    names = Counter({recipe.config: recipe.name for recipe in recipes}.values())
    arms: dict[str, list[Recipe]] = {}
    for recipe in recipes:
        arms.setdefault(recipe.name if names[recipe.name] == 1 else recipe.config, []).append(
            recipe
        )
    (reference, theirs), *others = arms.items()
    for label, own in others:
        if [recipe.game for recipe in own] != [recipe.game for recipe in theirs]:
            raise ConfigError(
                f"{label} plays {own[0].game}, and {reference} plays {theirs[0].game}. Choose the"
                " games with --games."
            )
    return arms


def _tell_differences(arm: Arm, reference: Arm) -> None:
    changes: dict[Change, None] = {}
    pairs = list(zip(arm.recipes, reference.recipes, strict=True))
    for pair in pairs:
        new, old = map(layout.traits, pair)
        keys = (key for key in sorted({*old, *new}) if old.get(key) != new.get(key))
        changes |= dict.fromkeys(Change(key, old.get(key), new.get(key)) for key in keys)
    if changes:
        say("\n  ".join([f"{arm.label} differs from {reference.label} in:", *map(str, changes)]))
    else:
        warn(f"{arm.label} differs from {reference.label} in no setting, so they share their runs.")
    lengths = [sorted([a.steps, b.steps]) for a, b in pairs if a.steps and b.steps]
    if shorter := [least for least, most in lengths if most > least * 1.01]:
        warn(
            f"{arm.label} and {reference.label} have unequal lengths. Both are scored at step"
            f" {shorter[0]:,}, where the shorter one ends."
        )


def _question(arm: Arm, reference: Arm, rivals: int, request: Request, limits: Limits) -> Question:
    return Question(
        folder=request.base_dir,
        arm=arm.label,
        reference=reference.label,
        games=[recipe.game for recipe in reference.recipes],
        shelves=[arm.shelves, reference.shelves],
        random_play=[recipe.random_play for recipe in reference.recipes if recipe.random_play],
        margin=limits.margin,
        rivals=rivals,
        max_seeds=limits.max_seeds,
    )


def _waiting(others: Sequence[Arm], answers: Sequence[Answer]) -> list[tuple[Arm, Answer]]:
    """The arms that need more seeds, and may have them."""
    return [
        (arm, each)
        for arm, each in zip(others, answers, strict=True)
        if each.verdict is sequential.Verdict.UNDECIDED and each.seeds < each.question.max_seeds
    ]


def _cells(library: Library, playing: Sequence[Arm], seeds: Sequence[int]) -> list[Cell]:
    """Seed by seed, so that a round that is cut short still adds to the answer."""
    recipes = {s: r for arm in playing for s, r in zip(arm.shelves, arm.recipes, strict=True)}
    return [
        library.cell(recipe, shelf, seed) for seed in seeds for shelf, recipe in recipes.items()
    ]


def _refuse_obstacles(answers: Sequence[Answer], cells: Sequence[Cell]) -> None:
    """What would keep a seed from counting, however many rounds followed."""
    for each in answers:
        if each.obstacle:
            raise RunError(each.obstacle)
    for cell in cells:
        if cell.state is State.DONE and not RunFolder(cell.path).is_finished():
            raise RunError(f"{cell.path} was extended by hand. Finish that run, or remove it.")


def _conclude(answers: Sequence[Answer], pages: Outputs, start: float) -> None:
    counted = [run.path for each in answers for run in each.runs.flat if run]
    where = ""
    if counted:
        report = analysis.analyse(list(dict.fromkeys(counted)), answers=answers)
        for caution in report.cautions:
            warn(caution)
        where = f" The report is {output.write(report, pages)}"
    else:
        note("There is no report, since no run counts yet.")
    for each in answers:
        say("\n" + "\n  ".join(verdict.of_answer(each)))
    say(f"\nThis took {duration(time.monotonic() - start)}.{where}")
