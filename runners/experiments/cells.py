"""The cells of a sweep: their folders, and what those hold so far."""

import enum
import hashlib
import os
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from agents.errors import ConfigError, NonFiniteError, RunError
from runners.config.changes import FREE, differences
from runners.experiments.recipe import Recipe
from runners.experiments.request import gin_files
from runners.storage.files import write_atomically
from runners.storage.folder import RunFolder, busy, divergence_note, is_locked

_MAX_NAME_BYTES = 200
_RESULTS = ("episodes.csv", "iterations.csv", "returns.png")


class State(enum.StrEnum):
    RUNNING = "running"
    FAILED = "failed"
    STOPPED = "stopped"
    WAITING = "waiting"
    DIVERGED = "diverged"
    DONE = "done"


@dataclass(eq=False)
class Cell:
    """One run.

    Attributes:
      name: its folder's path below the sweep's.
      fraction: the share of the run that is done.
      pace: the seconds that the whole run would take, at the speed seen so far.
      failures: in a row, without a newer checkpoint between them.
    """

    recipe: Recipe
    seed: int
    name: str
    path: Path
    state: State = State.WAITING
    host: str = ""
    fraction: float = 0.0
    pace: float | None = None
    failures: int = 0
    error: str = ""

    @property
    def log(self) -> Path:
        """Beside the folder, since a new run needs an empty one."""
        return self.path.with_suffix(".log")

    @property
    def has_diverged(self) -> bool:
        return NonFiniteError.WORDS in self.error

    def note_divergence(self) -> None:
        """Makes a divergence the cell's result, where a sweep would try it again."""
        if self.state is State.FAILED and self.has_diverged:
            write_atomically(divergence_note(self.path), f"{self.error}\n".encode())
            self.state = State.DIVERGED

    def saved(self) -> tuple[int, int]:
        """The iteration and step of the newest sound checkpoint."""
        try:
            parts = RunFolder(self.path).checkpoints.read(["progress"], lambda _: None)
        except RunError:
            return 0, 0
        return parts["progress"]["iteration"], parts["progress"]["step"]

    def logged(self) -> tuple[int, int]:
        """The iteration and step of the last episode, which is fresher than the checkpoint."""
        try:
            with open(self.path / "episodes.csv", "rb") as file:
                file.seek(max(0, file.seek(0, os.SEEK_END) - 512))
                _, iteration, step, *_ = file.read().split(b"\n")[-2].split(b",")
            return int(iteration), int(step)
        except (OSError, ValueError, IndexError):
            return 0, 0

    def share(self, iteration: int, step: int) -> float:
        recipe = self.recipe
        return min(1.0, step / recipe.steps if recipe.steps else iteration / recipe.iterations)


@dataclass
class _Names:
    """Gives each thing a folder name. A thing whose name is taken, or too long, gets a hash."""

    owners: dict[str, Hashable] = field(default_factory=dict)

    def get(self, owner: Hashable, text: str) -> str:
        name = _plain(text)
        if folder_name(text) == name and self.owners.setdefault(name.casefold(), owner) == owner:
            return name
        return f"{folder_name(text)}-{hashlib.sha256(ascii(owner).encode()).hexdigest()[:8]}"


def _plain(text: str) -> str:
    return re.sub(r"[^\w+.,=-]+", "_", text).strip("._").lstrip("-") or "_"


def folder_name(text: str) -> str:
    return _plain(text).encode()[:_MAX_NAME_BYTES].decode(errors="ignore")


def config_name(recipe: Recipe) -> str:
    return "+".join(Path(file).stem for file in gin_files(recipe.config))


def _arm_name(recipe: Recipe) -> str:
    values = (re.sub(r"[][()@' ]", "", c.value).replace(",", "_") for c in recipe.choices)
    settings = (f"{c.key}={value}" for c, value in zip(recipe.choices, values, strict=True))
    return ",".join([config_name(recipe), *settings])


def lay_out(recipes: Sequence[Recipe], seeds: Sequence[int], base_dir: Path) -> list[Cell]:
    """Seed by seed, so that a sweep that is half done has results for every arm."""
    arms, games, cells = _Names(), _Names(), []
    wanted: Sequence[int | None] = list(dict.fromkeys(seeds))
    for seed in wanted or [None]:
        for recipe in recipes:
            arm = arms.get((recipe.config, *map(str, recipe.choices)), _arm_name(recipe))
            number = recipe.seed if seed is None else seed
            name = f"{arm}/{games.get(recipe.game, recipe.game)}/seed{number}"
            cells.append(Cell(recipe, number, name, base_dir / name))
    return cells


def take_stock(cell: Cell) -> list[str]:
    """Sets a cell's state from its folder, and refuses a folder that it cannot go on in.

    Returns the user's modules that have changed since the run was saved.
    """
    folder, recipe = RunFolder(cell.path), cell.recipe
    record = folder.record()
    if record is None or not folder.checkpoints.numbered():
        return []
    settings = recipe.settings | {"Runner.seed": str(cell.seed)}
    changes = differences(folder.settings(), settings, recipe.defaults)
    if listed := "".join(f"\n  {change}" for change in changes if change.key not in FREE):
        raise ConfigError(
            f"{cell.path} holds a run with other settings:{listed}\nUndo the change, or choose"
            " another --base_dir."
        )
    iteration, step = cell.saved()
    cell.fraction = cell.share(iteration, step)
    # The train command rebuilds a finished run's missing files.
    if iteration >= recipe.iterations and all((cell.path / name).exists() for name in _RESULTS):
        cell.state = State.DONE
    elif is_locked(cell.path):
        raise busy(cell.path)
    now = {name: hashlib.sha256(text).hexdigest() for name, text in recipe.modules.items()}
    return [name for name, old in record.get("modules", {}).items() if now.get(name, old) != old]
