"""The answer to a question of `gimlet compare`: that of the first look that settles it."""

import functools
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from agents.errors import ConfigError, RunError
from runners.reporting import measures, runs, scores
from runners.reporting.questions import Question
from runners.reporting.runs import Run
from runners.statistics import effects
from runners.statistics.effects import Effect, Verdict
from runners.statistics.yardstick import Yardstick
from runners.storage.checkpoints import CheckpointStore
from runners.storage.curves import read_episodes
from runners.storage.folder import RunFolder, divergence_note

FIRST_ROUND = 2
"""The seeds that show an arm to be identical. In one, a rare event might just not have come."""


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
    def yardstick(self) -> Yardstick:
        return self._yardstick(self.question.score, self.results)

    @cached_property
    def scores(self) -> np.ndarray:
        """[2, seeds]."""
        return self.yardstick(self.results)

    @cached_property
    def effect(self) -> Effect | None:
        if not self.seeds:
            return None
        found = self._effect(self.scores)
        return found if self.yardstick.learned.any() else Effect(found.value)

    @cached_property
    def verdict(self) -> Verdict:
        if self.seeds == min(FIRST_ROUND, self.question.max_seeds) and self._is_identical():
            return Verdict.IDENTICAL
        return self.effect.verdict(self.yardstick.margin) if self.effect else Verdict.UNDECIDED

    @property
    def unlearned(self) -> list[str]:
        """The games that neither arm has learned, and that therefore do not count."""
        games = self.question.games
        return [
            game for i, game in enumerate(games) if self.seeds and not self.yardstick.learned[i]
        ]

    @property
    def is_settled(self) -> bool:
        """Whether more seeds would be spent in vain."""
        enough = self.seeds >= effects.first_look(self.question.rivals)
        return self.verdict != Verdict.UNDECIDED or (enough and not self.yardstick.learned.any())

    @property
    def seeds_needed(self) -> int | None:
        rivals = self.question.rivals
        if not self.seeds:
            return effects.first_look(rivals)
        if not self.yardstick.learned.any():
            return None
        return effects.seeds_needed(self.scores[0], self.scores[1], self.yardstick.margin, rivals)

    @cached_property
    def effects(self) -> dict[str, Effect]:
        """The effect, and the other ways to look at it. Only the first decides."""
        if not self.effect:
            return {}
        games, score = self.question.games, self.question.score
        found = {measures.OF_RETURNS.get(score, score): self.effect}
        for index, game in enumerate(games if len(games) > 1 else ()):
            found[f"on {game}"] = self._effect(self.yardstick.by_game(self.results)[:, index])
        for other, name in measures.OF_RETURNS.items():
            if other != score:
                results = self._measured(other)
                found[name] = self._effect(self._yardstick(other, results)(results))
        return found

    @property
    def diverged(self) -> list[int]:
        return [sum(run is None for run in side.flat) for side in self.runs]

    @cached_property
    def results(self) -> np.ndarray:
        """What decides, in its own units: [2, games, seeds]."""
        return self._measured(self.question.score)

    def _yardstick(self, score: str, results: np.ndarray) -> Yardstick:
        asked = self.question
        stick = measures.yardstick_for(score, asked.games, asked.random_play, results)
        return stick.against(results[1], asked.margin)

    def _effect(self, both: np.ndarray) -> Effect:
        return effects.paired(both[0], both[1], self.question.rivals)

    def _is_identical(self) -> bool:
        pairs = zip(*(side.flat for side in self.runs), strict=True)
        return all(a and b and _are_equal(a.path, b.path) for a, b in pairs)

    @cached_property
    def _places(self) -> list[tuple[str, int]]:
        """Each game's phase and step, by the rules of the report."""
        places = []
        for game in self.runs.swapaxes(0, 1):
            finished = [run for run in game.flat if run]
            step = min((run.last_step for run in finished), default=0)
            for phase in scores.PHASES:
                if not any(np.isnan(_measure(measures.FINAL, r, phase, step)) for r in finished):
                    break
            else:
                raise RunError(
                    f"Some runs on {finished[0].task} have no score by step {step:,}. Give both"
                    " arms evaluations, with Runner.evaluation_episodes, and equal lengths."
                )
            places.append((phase, step))
        return places

    def _measured(self, score: str) -> np.ndarray:
        values = np.full(self.runs.shape, np.nan)
        for index, run in np.ndenumerate(self.runs):
            if run:
                values[index] = _measure(score, run, *self._places[index[1]])
        return values


_measure = functools.lru_cache(maxsize=20_000)(measures.measure)  # each look asks again


def _are_equal(first: Path, second: Path) -> bool:
    """Whether two runs played the same episodes, and ended with the same weights."""

    def parts(path: Path) -> list[bytes]:
        saved = CheckpointStore(path / "checkpoints").read(["policy"], lambda _: None)
        return [each.tobytes() for each in (*read_episodes(path).values(), *saved["policy"])]

    try:
        return parts(first) == parts(second)
    except RunError:
        return False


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


def answer(question: Question, so_far: Answer | None = None) -> Answer:
    """Looks after each seed that all runs have finished, beyond those of `so_far`."""
    last = so_far or Answer(question, np.empty((2, len(question.games), 0), object))
    try:
        while not last.is_settled and last.seeds < question.max_seeds:
            more = [[[_result(path)] for path in side] for side in question.runs(last.seeds)]
            look = Answer(question, np.concatenate([last.runs, np.array(more, object)], axis=2))
            look.scores  # noqa: B018  # a look that cannot be scored does not count
            last = look
    except _Untrained:
        pass
    except (ConfigError, RunError) as error:
        return Answer(question, last.runs, str(error))
    return last
