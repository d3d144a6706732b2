"""One tune command from start to end: search, choose among the finalists, score the choice."""

import contextlib
import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from agents.errors import ConfigError, RunError
from runners.experiments import launcher, planning, search
from runners.experiments.arms import TUNED
from runners.experiments.cells import Cell, Recipe, State, kept_warnings
from runners.experiments.child import edited
from runners.experiments.layout import Library, fingerprint
from runners.experiments.request import Request
from runners.experiments.trials import Returns, Stage, Trial, Trials
from runners.reporting import formats, measures, runs, scores
from runners.reporting.words import counted, listed
from runners.storage.outputs import Outputs
from runners.system.messages import say, warn

MAX_TRIALS = 1000
MAX_SEEDS = 100
SEARCH_SEED, FRESH_SEED = 1_000_000, 2_000_000
"""The first of each kind. Those of `compare` count from 0."""
_FINALISTS = 3
_TABLE, _BEST, _FIGURE = "trials.csv", "best.gin", "scores.svg"
_IDENTITY = "its settings, your code or data, or Gimlet's source"


def tune(request: Request, searched: Sequence[str], count: int, seeds: int, score: str) -> None:
    for flag, value, limit in (("--trials", count, MAX_TRIALS), ("--num_seeds", seeds, MAX_SEEDS)):
        if value > limit:
            raise ConfigError(f"{flag} is over the limit of {limit:,}. Lower it.")
    space = search.parse(searched)
    planning.check_quickly(request, "--gin_files")
    # Configs are built in a process that is forked once, before any thread of Ray's has started.
    with (
        launcher.opened(request) as machines,
        contextlib.closing(planning.Fork(planning.build)) as builder,
    ):
        tuner = _Tuner(request, space, score, machines, builder)
        tuner.search(count)
        tuner.conclude(tuner.choose(seeds), seeds)


class _Tuner:
    def __init__(
        self,
        request: Request,
        space: search.Space,
        score: str,
        machines: launcher.Launcher,
        builder: planning.Fork,
    ) -> None:
        self._request = request
        self._score = score
        self._machines = machines
        self._builder = builder
        self._built: dict[int, list[Recipe]] = {}
        self._warned: set[str] = set()
        self._in_python = False
        self._outputs = Outputs(request.base_dir, "tune", "--base_dir")
        self._outputs.check([_TABLE, _BEST, _FIGURE])
        first, *others = search.corners(space)
        self._sample = self._build(first, rehearse=True)
        planning.pass_on_messages(self._sample)
        corners = [self._build(point, games=request.games[:1])[0] for point in others]
        self._in_python = not all(recipe.is_compiled for recipe in [*self._sample, *corners])
        self._sample, corners = self._in_one_loop(self._sample), self._in_one_loop(corners)
        self._space = search.typed(
            space, [recipe.searched for recipe in [self._sample[0], *corners]]
        )
        machines.keep_others_out()
        self._library = Library(request.base_dir)
        self._trials = Trials(request.base_dir, self._sample, score)
        problem = {
            "--search": {key: repr(each) for key, each in space.items()},
            "--games": [recipe.game for recipe in self._sample],
            "--score": score,
            _IDENTITY: list(map(fingerprint, [*self._sample, *corners])),
        }
        self._go_on_with(problem)

    def search(self, count: int) -> None:
        """In batches. A trial trains for a third of its iterations, and on unless it is pruned."""
        trials = self._trials
        while True:
            if batch := [trial for trial in trials.all if trial.stage == Stage.OPEN]:
                self._advance(batch)
            elif len(trials.all) < count:
                size = math.ceil(2 * self._machines.places(self._sample) / len(self._sample))
                for _ in range(min(size, max(len(trials.all), 4), count - len(trials.all))):
                    trials.all.append(search.propose(trials, self._space))
            else:
                return
            self._save()

    def choose(self, seeds: int) -> Trial:
        """The best trials run on further seeds, since the luckiest is seldom the best."""
        trials = self._trials
        finished = {tuple(t.shelves): t for t in reversed(trials.all) if t.stage == Stage.FINISHED}
        if not finished:
            raise RunError("Every trial diverged or was invalid. Search a narrower range.")
        ranked = sorted(finished.values(), key=lambda t: (-trials.worth(t.finals)[0], t.number))
        finalists = ranked[:_FINALISTS]
        say(f"Finalists    trials {listed(t.number for t in finalists)}")
        results = self._train(finalists, range(SEARCH_SEED, SEARCH_SEED + 1 + seeds))
        for trial, finals in zip(finalists, results, strict=True):
            trial.finals = finals
        self._save()
        return max(finalists, key=lambda trial: float(np.mean(trials.worth(trial.finals))))

    def conclude(self, best: Trial, seeds: int) -> None:
        bindings = search.bindings(best.point)
        lines = [TUNED.format(best=best.number, count=len(self._trials.all)), *bindings, ""]
        files = {_BEST: "\n".join(lines).encode(), _FIGURE: self._trials.figure()}
        self._outputs.write(files, keep=[_TABLE])
        (fresh,) = self._train([best], range(FRESH_SEED, FRESH_SEED + seeds))
        path = self._request.base_dir / _BEST
        say("\n  ".join([f"\nThe choice is trial {best.number}, in {path}:", *bindings]))
        for recipe, returns in zip(self._sample, zip(*fresh, strict=True), strict=True):
            each = ("diverged" if value is None else f"{value:.4g}" for value in returns)
            say(f"Fresh scores on {recipe.game}: {', '.join(each)}")
        mean = np.mean(self._trials.worth(fresh))
        say(f"mean {self._trials.unit} on {counted(seeds, 'fresh seed')}: {mean:.4g}")

    def _go_on_with(self, problem: dict[str, Any]) -> None:
        """Refuses a folder that holds another search."""
        saved = {"--score": measures.FINAL} | (self._trials.problem or problem)
        changed = [
            name for name in problem if name != _IDENTITY and saved.get(name) != problem[name]
        ]
        trained = next((trial for trial in self._trials.all if trial.shelves), None)
        if trained and not changed:
            released = self._library.take_over(self._build(trained.point))
            if not released and saved.get(_IDENTITY) != problem[_IDENTITY]:
                changed = [_IDENTITY]
        if changed:
            raise ConfigError(
                f"{self._request.base_dir} holds a search that differs in {' and '.join(changed)}."
                " Undo the change, or choose another --base_dir."
            )
        self._trials.problem = problem

    def _save(self) -> None:
        with self._request.writing():
            self._trials.save()
        self._outputs.write(
            {_TABLE: formats.as_csv(self._trials.table()).encode()}, keep=[_BEST, _FIGURE]
        )

    def _advance(self, batch: Sequence[Trial]) -> None:
        for trial in batch:
            try:
                self._recipes(trial)
            except ConfigError as error:
                warn(f"Trial {trial.number} cannot be built: {error}")
                trial.stage = Stage.INVALID
        for early in (True, False):
            batch = [trial for trial in batch if trial.stage == Stage.OPEN]
            # A run of one or two iterations is too short to be judged by its start.
            due = [t for t in batch if not early or self._recipes(t)[0].iterations > 2]
            for trial, (returns,) in zip(due, self._train(due, [SEARCH_SEED], early), strict=True):
                if None in returns:
                    trial.stage = Stage.DIVERGED
                elif early:
                    trial.early = returns
                    if search.is_hopeless(trial, self._trials, self._space):
                        trial.stage = Stage.PRUNED
                else:
                    trial.stage, trial.finals = Stage.FINISHED, [returns]
                if trial.stage != Stage.OPEN:
                    score = "".join(f" at {x:.4g}" for x in self._trials.worth(trial.finals))
                    settings = ", ".join(search.bindings(trial.point))
                    say(f"Trial {trial.number:<6} {trial.stage}{score}: {settings}")

    def _train(
        self, trials: Sequence[Trial], seeds: Sequence[int], early: bool = False
    ) -> list[list[Returns]]:
        """For each trial and seed. Trials that have the same settings share their runs."""
        cells: dict[tuple[str, int], Cell] = {}
        for trial in trials:
            for recipe, shelf in zip(self._recipes(trial), trial.shelves, strict=True):
                pause = recipe.iterations // 3 if early else None
                for seed in seeds:
                    cells[shelf, seed] = self._library.cell(recipe, shelf, seed, pause)
        self._machines.run_round(list(cells.values()))
        for message in kept_warnings(list(cells.values())):
            if message not in self._warned:
                self._warned.add(message)
                warn(message)
        return [
            [
                [_scored(cells[shelf, seed], self._score) for shelf in trial.shelves]
                for seed in seeds
            ]
            for trial in trials
        ]

    def _recipes(self, trial: Trial) -> list[Recipe]:
        if trial.number not in self._built:
            for recipe in self._sample:
                self._refuse_edit(edited(recipe.originals))
            recipes = self._built[trial.number] = self._build(trial.point)
            self._refuse_edit(_other_input(recipes[0], self._sample[0]))
            trial.shelves = [self._library.shelf(r, f"trial{trial.number}") for r in recipes]
        return self._built[trial.number]

    def _refuse_edit(self, name: str | None) -> None:
        """Each trial is built when its turn comes, and would be set against trials of the old."""
        if name:
            raise RunError(
                f"{name} has changed during the search. Undo the change and run the same command"
                " again, or choose another --base_dir."
            )

    def _build(self, point: dict[str, Any], **changes: Any) -> list[Recipe]:
        request = dataclasses.replace(self._request, searched=search.bindings(point), **changes)
        return self._in_one_loop(self._builder(request))

    def _in_one_loop(self, recipes: list[Recipe]) -> list[Recipe]:
        return [recipe.in_python_loop() if self._in_python else recipe for recipe in recipes]


def _other_input(recipe: Recipe, first: Recipe) -> str | None:
    """What, besides the user's files, is not as it was. A search may try several datasets."""
    now, then = recipe.identity, first.identity
    for name in now.data.keys() & then.data.keys():
        if now.settings.get(name) == then.settings.get(name) and now.data[name] != then.data[name]:
            return name
    return None if recipe.gimlet_source == first.gimlet_source else "Gimlet's source"


def _scored(cell: Cell, score: str) -> float | None:
    """At the last iteration that the cell was to reach."""
    if cell.state is State.DIVERGED:
        return None
    try:
        run = runs.read(cell.path)
    except RunError as error:
        raise RunError(f"{cell.path} cannot be scored: {error}") from None
    step = int(run.steps[cell.iterations - 1])
    phases = (phase for phase in scores.PHASES if not np.isnan(scores.score(run, phase, step)))
    values = (measures.measure(score, run, phase, step) for phase in phases)
    return next((value for value in values if not np.isnan(value)), None)
