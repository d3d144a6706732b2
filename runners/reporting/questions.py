"""What `gimlet compare` was asked. It is kept beside the runs, so that any report agrees."""

import dataclasses
import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from runners.reporting.measures import FINAL
from runners.reporting.runs import QUESTIONS, Run
from runners.reporting.words import printable
from runners.storage.files import write_atomically

_DAMAGE = (OSError, TypeError, ValueError)


@dataclass(frozen=True)
class Question:
    """Is this arm better than the reference?

    Attributes:
      folder: the `--base_dir`.
      shelves: for the arm and then the reference, each game's folder of seeds, below `folder`.
      random_play: the mean and the deviation of its returns on each game.
      margin: a share of the reference's gain over random play.
      rivals: how many arms were put to the reference together.
      spacing: how far each game's seeds lie beyond those of the game before.
      changed: the settings and modules in which the arm differs.
      family: the arm's label before `--vary`.
      varied: the gin text of the values that `--vary` gave it.
      trials: those of `gimlet tune` behind the arm's files, and behind the reference's.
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
    score: str = FINAL
    spacing: int = 0
    changed: list[str] = field(default_factory=list)
    family: str = ""
    varied: dict[str, str] = field(default_factory=dict)
    trials: list[int] = field(default_factory=list)

    def runs(self, number: int) -> list[list[Path]]:
        """Those of each side's first seed on each game, or of its second, and so on."""
        return [
            [
                self.folder / shelf / f"seed{number + i * self.spacing}"
                for i, shelf in enumerate(side)
            ]
            for side in self.shelves
        ]

    def earlier(self) -> "Question | None":
        """The question about the same runs that `save` would replace."""
        try:
            return _read(self._path)
        except _DAMAGE:
            return None

    def save(self) -> None:
        fields = dataclasses.asdict(self)
        del fields["folder"]
        self._path.parent.mkdir(exist_ok=True)
        write_atomically(self._path, f"{json.dumps(fields, indent=2)}\n".encode())

    @property
    def _path(self) -> Path:
        name = hashlib.sha256(ascii(sorted(zip(*self.shelves, strict=True))).encode()).hexdigest()
        return self.folder / QUESTIONS / f"{name[:10]}.json"


def _read(file: Path) -> Question:
    return Question(file.parents[1], **json.loads(file.read_bytes()))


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
            question = _read(file)
            paths = [path for side in question.runs(0) for path in side]
        except _DAMAGE:
            cautions.append(f"Skipped {printable(file)}: it is damaged. Run gimlet compare again.")
            continue
        if all(any(map(path.is_relative_to, given)) for path in paths):
            if any(question.arm == later.arm for later in found):  # as after an edit
                folder = question.shelves[0][0].partition("/")[0]
                question = dataclasses.replace(question, arm=f"{question.arm} (in {folder})")
            found.append(question)
    return found
