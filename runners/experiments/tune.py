"""One tune command from start to end: search, choose among the finalists, score the choice."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from agents.errors import ConfigError, RunError
from runners.experiments import farm, search, space, sweep
from runners.experiments.cells import Cell, State
from runners.experiments.forking import forked
from runners.experiments.library import Library, fingerprint
from runners.experiments.recipe import Recipe
from runners.experiments.request import Request
from runners.experiments.trials import Returns, Stage, Trial, Trials
from runners.reporting import runs, scores
from runners.reporting.words import counted, listed
from runners.storage.files import write_atomically
from runners.system.messages import say, warn

MAX_TRIALS = 1000
MAX_SEEDS = 100
SEARCH_SEED, FRESH_SEED = 1_000_000, 2_000_000
"""The first of each kind. Those of `compare` count from 0."""
_FINALISTS = 3


def tune(request: Request, searched: Sequence[str], count: int, seeds: int) -> None:
    for flag, value, limit in (("--trials", count, MAX_TRIALS), ("--num_seeds", seeds, MAX_SEEDS)):
        if value > limit:
            raise ConfigError(f"{flag} is over the limit of {limit:,}. Lower it.")
    values = space.parse(searched)
    sweep.check_quickly(request, "--gin_files")
    # Configs are built in a process that is forked once, before Ray starts its threads.
    with farm.opened(request) as machines, forked(sweep.checked) as check:
        tuner = _Tuner(request, values, machines, check)
        tuner.search(count)
        tuner.conclude(tuner.choose(seeds), seeds)


class _Tuner:
    def __init__(
        self,
        request: Request,
        values: space.Space,
        machines: farm.Farm,
        check: Callable[[Request], list[Recipe]],
    ) -> None:
        self._request = request
        self._space = values
        self._machines = machines
        self._check = check
        self._library = Library(request.base_dir)
        self._built: dict[int, list[Recipe]] = {}
        first, *others = space.corners(values)
        self._sample = self._build(first, rehearse=True)
        sweep.pass_on_messages(self._sample)
        for point in others:
            self._build(point, games=request.games[:1])
        problem = {
            "--search": {key: repr(each) for key, each in values.items()},
            "--games": [recipe.game for recipe in self._sample],
            "its settings, your modules or Gimlet's source": fingerprint(self._sample[0]),
        }
        self._trials = Trials(request.base_dir, self._sample, problem)

    def search(self, count: int) -> None:
        """In batches. A trial trains for a third of its iterations, and on unless it is pruned."""
        trials = self._trials
        while (batch := [t for t in trials.all if t.stage == Stage.OPEN]) or len(
            trials.all
        ) < count:
            if not batch:
                size = -(-2 * self._machines.places(self._sample) // len(self._sample))
                for _ in range(min(size, max(len(trials.all), 4), count - len(trials.all))):
                    trials.all.append(search.propose(trials, self._space))
            else:
                self._advance(batch)
            with farm.writing_to(self._request):
                trials.save()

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
        with farm.writing_to(self._request):
            trials.save()
        return max(finalists, key=lambda trial: float(np.mean(trials.worth(trial.finals))))

    def conclude(self, best: Trial, seeds: int) -> None:
        path, bindings = self._request.base_dir / "best.gin", space.bindings(best.point)
        with farm.writing_to(self._request):
            lines = [
                f"# Trial {best.number} of gimlet tune. It goes on top of its config.",
                *bindings,
            ]
            write_atomically(path, "".join(f"{line}\n" for line in lines).encode())
        (fresh,) = self._train([best], range(FRESH_SEED, FRESH_SEED + seeds))
        say("\n  ".join([f"\nThe choice is trial {best.number}, in {path}:", *bindings]))
        for recipe, returns in zip(self._sample, zip(*fresh, strict=True), strict=True):
            each = ("diverged" if value is None else f"{value:.4g}" for value in returns)
            say(f"Fresh returns on {recipe.game}: {', '.join(each)}")
        kind = "return" if len(self._sample) == 1 else "normalised score"
        mean = np.mean(self._trials.worth(fresh))
        say(f"mean {kind} on {counted(seeds, 'fresh seed')}: {mean:.4g}")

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
                    settings = ", ".join(space.bindings(trial.point))
                    say(f"Trial {trial.number:<6} {trial.stage}{score}: {settings}")

    def _train(
        self, trials: Sequence[Trial], seeds: Sequence[int], early: bool = False
    ) -> list[list[Returns]]:
        """For each trial and seed. Trials that have the same settings share their runs."""
        cells: dict[tuple[str, int], Cell] = {}
        for trial in trials:
            for recipe, shelf in zip(self._recipes(trial), trial.shelves, strict=True):
                part = recipe.shortened(recipe.iterations // 3) if early else recipe
                cells |= {(shelf, seed): self._library.cell(part, shelf, seed) for seed in seeds}
        self._machines.run_round(list(cells.values()))
        return [
            [[_score(cells[shelf, seed]) for shelf in trial.shelves] for seed in seeds]
            for trial in trials
        ]

    def _recipes(self, trial: Trial) -> list[Recipe]:
        if trial.number not in self._built:
            recipes = self._built[trial.number] = self._build(trial.point)
            trial.shelves = [self._library.shelf(r, f"trial{trial.number}") for r in recipes]
        return self._built[trial.number]

    def _build(self, point: dict[str, Any], **changes: Any) -> list[Recipe]:
        ours = space.bindings(point)
        bindings = [*self._request.gin_bindings, *ours]
        try:
            return self._check(dataclasses.replace(self._request, gin_bindings=bindings, **changes))
        except ConfigError as error:
            message = str(error).partition(" A --vary with one value")[0]
            for binding in ours:
                message = message.replace(
                    f"--gin_bindings={binding!r:.100}", f"--search: {binding}"
                )
            raise ConfigError(message) from None


def _score(cell: Cell) -> float | None:
    """The report's score, at the last iteration that the cell was to reach."""
    if cell.state is State.DIVERGED:
        return None
    try:
        run = runs.read(cell.path)
    except RunError as error:
        raise RunError(f"{cell.path} cannot be scored: {error}") from None
    step = int(run.steps[cell.recipe.iterations - 1])
    known = (scores.score(run, phase, step) for phase in scores.PHASES)
    return next((score for score in known if not np.isnan(score)), None)
