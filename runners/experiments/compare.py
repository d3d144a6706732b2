"""One compare command from start to end: check the arms, train rounds of seeds, give verdicts."""

import dataclasses
import math
import time
from collections.abc import Sequence
from typing import NamedTuple

from agents.errors import ConfigError, RunError
from runners.experiments import arms, farm, sweep
from runners.experiments.arms import Arm
from runners.experiments.cells import Cell
from runners.experiments.forking import in_fork
from runners.experiments.library import Library
from runners.experiments.request import Request
from runners.reporting import analysis, formats, output, tables, verdict
from runners.reporting.answers import Answer, answer
from runners.reporting.questions import Question
from runners.statistics import sequential
from runners.storage.files import write_atomically
from runners.system.messages import duration, note, say, warn


class Limits(NamedTuple):
    """The flags that say when to stop."""

    margin: float
    minutes: float | None
    max_seeds: int


def compare(request: Request, limits: Limits) -> None:
    start = time.monotonic()
    _check_quickly(request, limits)
    bindings = ["Runner.diagnostics = True", *request.gin_bindings]
    request = dataclasses.replace(request, gin_bindings=bindings)
    with farm.opened(request) as machines:
        recipes = in_fork(lambda: sweep.checked(request))
        sweep.pass_on_messages(recipes)
        library = Library(request.base_dir)
        reference, *others = arms.gather(recipes, library)
        questions = [_question(arm, reference, len(others), request, limits) for arm in others]
        for arm in others:
            arms.tell_differences(arm, reference)
        first = sequential.first_look(len(reference.games), len(others))
        if limits.max_seeds < first:
            warn(f"A verdict takes at least {first} seeds here, and --max_seeds allows fewer.")
        with farm.writing_to(request):
            for question in reversed(questions):  # a report shows the newest first
                question.save()
        deadline = start + 60 * (limits.minutes or math.inf)
        answers = [answer(question) for question in questions]
        while (waiting := _waiting(others, answers)) and time.monotonic() < deadline:
            done = min(each.seeds for _, each in waiting)
            playing = [reference, *(arm for arm, _ in waiting)]
            recipes = [recipe for arm in playing for recipe in arm.recipes]
            # Enough seeds to fill the machines, but at most as many as there are so far.
            more = max(first - done, min(machines.places(recipes) // len(recipes), done), 1)
            seeds = range(done, min(done + more, limits.max_seeds))
            machines.run_round(_cells(library, playing, seeds), deadline)
            answers = [answer(question) for question in questions]
            for each in answers:
                if each.obstacle:
                    raise RunError(each.obstacle)
            for _, each in _waiting(others, answers):
                say(f"So far, {verdict.of_answer(each)[0]}")
    _conclude(answers, request, time.monotonic() - start)


def _check_quickly(request: Request, limits: Limits) -> None:
    if len(set(request.configs)) < 2:
        raise ConfigError(
            "--configs: name the reference and at least one other arm, as in"
            " --configs=base.gin,base.gin+mine.gin."
        )
    if limits.max_seeds > sequential.MAX_SEEDS:
        raise ConfigError(f"--max_seeds is over the limit of {sequential.MAX_SEEDS}. Lower it.")
    sweep.check_quickly(request)
    output.check_folder(request.base_dir / "report", "--base_dir")


def _question(arm: Arm, reference: Arm, rivals: int, request: Request, limits: Limits) -> Question:
    random_play = [recipe.random_play for recipe in reference.recipes if recipe.random_play]
    return Question(
        request.base_dir, arm.label, reference.label, reference.games,
        [arm.shelves, reference.shelves], random_play, limits.margin, rivals, limits.max_seeds,
    )  # fmt: skip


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


def _conclude(answers: Sequence[Answer], request: Request, seconds: float) -> None:
    table = formats.as_csv(tables.verdicts(answers))
    with farm.writing_to(request):
        write_atomically(request.base_dir / "verdict.csv", table.encode())
    counted = [run.path for each in answers for run in each.runs.flat if run]
    page = None
    if counted:
        report = analysis.analyse(list(dict.fromkeys(counted)), answers=answers)
        for caution in report.cautions:
            warn(caution)
        page = output.write(report, request.base_dir / "report")
    else:
        note("There is no report, since no run counts yet.")
    for each in answers:
        say("\n" + "\n  ".join(verdict.of_answer(each)))
    say(f"\nThis took {duration(seconds)}." + f" The report is {page}" * bool(page))
