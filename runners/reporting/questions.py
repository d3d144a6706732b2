"""What `gimlet compare` was asked, kept beside the runs so that any report gives its answer."""

import dataclasses
import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

from runners.reporting.runs import QUESTIONS, Run
from runners.reporting.words import printable
from runners.storage.files import write_atomically


@dataclasses.dataclass(frozen=True)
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


def about(runs: Sequence[Run], folders: Sequence[Path], cautions: list[str]) -> list[Question]:
    """The questions about these runs whose two arms both lie within `folders`, the newest first."""
    given = [folder.resolve() for folder in folders]
    homes = {run.comparison_folder for run in runs if run.comparison_folder}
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
