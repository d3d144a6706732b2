"""What `gimlet compare` was asked, and the answer: that of the first look that decides.

A question is kept beside its runs, so that any report gives the same answer.
"""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from agents.errors import ConfigError, RunError
from runners.reporting import runs, scores
from runners.reporting.runs import QUESTIONS, Run
from runners.reporting.words import printable
from runners.statistics import sequential, yardstick
from runners.statistics.sequential import Effect, Verdict
from runners.storage.curves import read_episodes
from runners.storage.files import write_atomically
from runners.storage.folder import RunFolder, divergence_note

Measure = Callable[[Run, str, int], float]
"""A run, the phase that scores it and the step of the comparison -> a return."""


@dataclass(frozen=True)
class Question:
    """Is this arm better than the reference?

    Attributes:
      folder: the `--base_dir`.
      shelves: for the arm and then the reference, each game's folder of seeds, below `folder`.
      random_play: the mean and the deviation of its returns on each game.
      margin: a share of the reference's gain over random play.
      rivals: how many arms were put to the reference together.
    """

    folder: Path
    arm: str
    reference: str
    games: list[str]
    shelves: list[list[str]]
    random_play: list[tuple[float, float]]
    margin: float
    rivals: int
    max_seeds: int

    def runs(self, seed: int) -> list[list[Path]]:
        return [[self.folder / shelf / f"seed{seed}" for shelf in side] for side in self.shelves]

    def save(self) -> None:
        """Replaces an earlier question about the same runs."""
        fields = dataclasses.asdict(self)
        name = hashlib.sha256(ascii(sorted(zip(*self.shelves, strict=True))).encode()).hexdigest()
        path = fields.pop("folder") / QUESTIONS / f"{name[:10]}.json"
        path.parent.mkdir(exist_ok=True)
        write_atomically(path, f"{json.dumps(fields, indent=2)}\n".encode())


def questions_about(
    found_runs: Sequence[Run], folders: Sequence[Path], cautions: list[str]
) -> list[Question]:
    """The questions about these runs whose two arms both lie within `folders`, the newest first."""
    given = [folder.resolve() for folder in folders]
    homes = {run.comparison_folder for run in found_runs if run.comparison_folder}
    files = [file for home in homes for file in (home / QUESTIONS).glob("*.json")]
    found: list[Question] = []
    for file in sorted(files, key=lambda file: (-file.stat().st_mtime_ns, file)):
        try:
            question = Question(file.parents[1], **json.loads(file.read_bytes()))
            paths = [path for side in question.runs(0) for path in side]
        except (OSError, TypeError, ValueError):
            cautions.append(f"Skipped {printable(file)}: it is damaged. Run gimlet compare again.")
            continue
        if all(any(map(path.is_relative_to, given)) for path in paths):
            if any(question.arm == later.arm for later in found):  # as after an edit
                folder = question.shelves[0][0].partition("/")[0]
                question = dataclasses.replace(question, arm=f"{question.arm} (in {folder})")
            found.append(question)
    return found


@dataclass(frozen=True, eq=False)
class Answer:
    """`runs` is [2, games, seeds], the arm's and then the reference's. A diverged one is None.

    `obstacle` says why the next seed cannot count, if that is more than a lack of training.
    """

    question: Question
    runs: np.ndarray
    obstacle: str = ""

    @property
    def seeds(self) -> int:
        return int(self.runs.shape[2])

    @cached_property
    def yardstick(self) -> yardstick.Yardstick:
        asked = self.question
        return yardstick.fitted(asked.games, asked.random_play, self._returns, asked.margin)

    @cached_property
    def scores(self) -> np.ndarray:
        return self.yardstick(self._returns)

    @cached_property
    def effect(self) -> Effect | None:
        return self._effect(self.scores) if self.seeds else None

    @property
    def verdict(self) -> Verdict:
        return self.effect.verdict(self.yardstick.margin) if self.effect else Verdict.UNDECIDED

    @property
    def seeds_needed(self) -> int | None:
        rivals = self.question.rivals
        if not self.seeds:
            return sequential.first_look(len(self.question.games), rivals)
        return sequential.seeds_needed(
            self.scores[0], self.scores[1], self.yardstick.margin, rivals
        )

    @cached_property
    def effects(self) -> dict[str, Effect]:
        """The effect, and the other ways to look at it. Only the first decides."""
        if not self.effect:
            return {}
        games = self.question.games
        found = {"final score": self.effect}
        for index, game in enumerate(games if len(games) > 1 else ()):
            found[f"on {game}"] = self._effect(self.scores[:, index : index + 1])
        found["area under the curve"] = self._effect(self.yardstick(self._measured(_area)))
        found["at equal wall time"] = self._effect(self.yardstick(self._at_equal_time()))
        return found

    @cached_property
    def seconds(self) -> np.ndarray:
        """Of each run, up to the step of the comparison."""
        return self._measured(lambda *place: scores.curve(*place)[1][-1])

    @property
    def diverged(self) -> list[int]:
        return [sum(run is None for run in side.flat) for side in self.runs]

    @property
    def is_without_effect(self) -> bool:
        """Whether each run of the arm played the very episodes of the reference's."""
        pairs = zip(*(side.flat for side in self.runs), strict=True)
        return bool(self.seeds) and all(a and b and _same_episodes(a, b) for a, b in pairs)

    @cached_property
    def _returns(self) -> np.ndarray:
        return self._measured(scores.score)

    def _effect(self, both: np.ndarray) -> Effect:
        return sequential.effect(both[0], both[1], self.question.rivals)

    @cached_property
    def _places(self) -> list[tuple[str, int]]:
        """Each game's phase and step, by the rules of the report."""
        places = []
        for game in self.runs.swapaxes(0, 1):
            finished = [run for run in game.flat if run]
            step = min((run.last_step for run in finished), default=0)
            for phase in scores.PHASES:
                if not any(np.isnan(scores.score(run, phase, step)) for run in finished):
                    break
            else:
                raise RunError(
                    f"Some runs on {finished[0].task} have no score by step {step:,}. Give both"
                    " arms evaluations, with Runner.evaluation_episodes, and equal lengths."
                )
            places.append((phase, step))
        return places

    def _measured(self, measure: Measure) -> np.ndarray:
        values = np.full(self.runs.shape, np.nan)
        for index, run in np.ndenumerate(self.runs):
            if run:
                values[index] = measure(run, *self._places[index[1]])
        return values

    def _at_equal_time(self) -> np.ndarray:
        """Each run's score when the quicker arm's typical run ends. It starts from random play."""
        typical = np.ma.median(np.ma.masked_invalid(self.seconds), axis=2).min(axis=0)
        starts = zip(typical.filled(0), self.yardstick.zero[:, 0], strict=True)
        by_game = dict(zip(self.question.games, starts, strict=True))

        def measure(run: Run, phase: str, step: int) -> float:
            (steps, seconds, _), (time, zero) = scores.curve(run, phase, step), by_game[run.task]
            so_far = [scores.score(run, phase, each) for each in steps]
            return float(np.interp(time, [0, *seconds], [zero, *so_far]))

        return self._measured(measure)


def _area(run: Run, phase: str, step: int) -> float:
    """The mean return over the run, in which each iteration weighs as much as its steps."""
    steps, _, returns = scores.curve(run, phase, step)
    return float(np.average(returns, weights=np.diff(steps, prepend=0)))


def _same_episodes(a: Run, b: Run) -> bool:
    try:
        ours, theirs = read_episodes(a.path), read_episodes(b.path)
    except RunError:
        return False
    return all(np.array_equal(ours[name], theirs[name]) for name in ours)


class _Untrained(Exception):
    pass


def _result(path: Path) -> Run | None:
    if divergence_note(path).exists():
        return None
    folder = RunFolder(path)
    try:
        if folder.record() is None or not folder.is_finished():
            raise _Untrained
        return runs.read(path)
    except (ConfigError, RunError) as error:
        raise RunError(f"{path} cannot be scored: {error}") from None


def _looks(question: Question) -> Iterator[Answer]:
    """One for each seed that all runs have finished, from none on."""
    results = np.empty((2, len(question.games), question.max_seeds), object)
    yield Answer(question, results[..., :0])
    for seed in range(question.max_seeds):
        results[..., seed] = [[_result(path) for path in side] for side in question.runs(seed)]
        yield Answer(question, results[..., : seed + 1])


def answer(question: Question) -> Answer:
    try:
        for look in _looks(question):
            if look.verdict is not Verdict.UNDECIDED:
                return look
            last = look
    except _Untrained:
        pass
    except RunError as error:
        return Answer(question, last.runs, str(error))
    return last
