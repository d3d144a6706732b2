"""A cell is one run of an experiment: a recipe, a seed and a folder."""

import enum
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from agents.errors import ConfigError, NonFiniteError
from runners.config.changes import Change
from runners.experiments.request import Choice, gin_files
from runners.reporting.words import listed
from runners.run.identity import Identity, stored_identity
from runners.run.provenance import edits_in_clone
from runners.storage.files import write_atomically
from runners.storage.folder import RunFolder, busy, divergence_note, is_locked

SCHEDULE = "Runner.schedule_iterations"
LOOP, PYTHON = "Runner.loop", "'python'"


@dataclass(frozen=True, eq=False)
class Recipe:
    """A checked config on one game. It is plain data, which needs no TensorFlow to read.

    Attributes:
      config: its item of `--configs`.
      choices: the values of `--vary` that it uses.
      arguments: the flags that make `runners.train` run it.
      seed: the config's own.
      modules: the source of the user's own modules, by their paths as modules.
      originals: the SHA-256 of each gin file and module that it was made from, by path.
      steps: those of the whole run, if they are known in advance.
      replay_bytes: the least and the most that its replay will take.
      local_gpus: those that TensorFlow can use on this machine.
      any_loop: whether `Runner.loop` was left to Gimlet.
      random_play: the mean and the deviation of its returns, if the config was rehearsed.
      missed: the `--gin_bindings` that it has no use for, and why.
      searched: the values of a trial of `tune`, in the types of their parameters.
    """

    config: str
    game: str
    choices: tuple[Choice, ...]
    arguments: list[str]
    seed: int
    identity: Identity
    gimlet_source: str
    config_text: str
    modules: dict[str, bytes]
    originals: dict[str, str]
    iterations: int
    steps: int | None
    threads: int
    workers: int
    overlap: bool
    replay_bytes: tuple[float, float]
    local_gpus: int
    notes: list[str]
    warnings: list[str]
    any_loop: bool = False
    random_play: tuple[float, float] | None = None
    missed: dict[str, str] = field(default_factory=dict)
    searched: tuple[object, ...] = ()

    @property
    def name(self) -> str:
        return "+".join(Path(file).stem for file in gin_files(self.config))

    @property
    def is_compiled(self) -> bool:
        return self.identity.settings.get(LOOP, PYTHON) != PYTHON

    def in_python_loop(self) -> "Recipe":
        """Unless the user has asked for the other."""
        return self.with_settings({LOOP: PYTHON}) if self.any_loop and self.is_compiled else self

    def with_settings(self, settings: dict[str, str]) -> "Recipe":
        bindings = [f"{key} = {text}" for key, text in settings.items()]
        return replace(
            self,
            arguments=[*self.arguments, *(f"--gin_bindings={each}" for each in bindings)],
            config_text=self.config_text + "".join(f"{each}\n" for each in bindings),
            identity=replace(self.identity, settings=self.identity.settings | settings),
        )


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
      name: its folder's path below `--base_dir`.
      pause: the iterations after which it stops for now, if not at its end.
      fraction: the share of the run that is done.
      pace: the seconds that the whole run would take, at the speed seen so far.
      start_up: the seconds until it was first seen to make progress.
      failures: in a row, without a newer checkpoint between them.
    """

    recipe: Recipe
    seed: int
    name: str
    path: Path
    pause: int | None = None
    state: State = State.WAITING
    host: str = ""
    fraction: float = 0.0
    pace: float | None = None
    start_up: float | None = None
    failures: int = 0
    error: str = ""

    @property
    def iterations(self) -> int:
        return self.pause or self.recipe.iterations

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

    def take_stock(self) -> None:
        """Sets the state from the folder, and refuses a folder that the cell cannot go on in."""
        folder = RunFolder(self.path)
        if folder.record() is None:
            return
        done = folder.iterations_done()
        if not done and not folder.checkpoints.numbered():
            return  # it was killed as it began, and starts afresh
        if changes := "".join(f"\n  {change}" for change in self._changes(folder)):
            raise ConfigError(
                f"{self.path} holds a run with other settings, code or data:{changes}\nUndo the"
                " change, or choose another --base_dir."
            )
        self.fraction = self.share(*self.saved())
        if done >= self.iterations or folder.was_stopped():
            self.state, self.fraction = State.DONE, 1.0
        elif is_locked(self.path):
            raise busy(self.path)

    def saved(self) -> tuple[int, int]:
        """The iteration and step of the newest sound checkpoint."""
        progress = RunFolder(self.path).progress()
        return progress.get("iteration", 0), progress.get("step", 0)

    def logged(self) -> tuple[int, int]:
        """Those of the last episode. They are fresher, but only good enough for the display."""
        try:
            with open(self.path / "episodes.csv", "rb") as file:
                file.seek(max(0, file.seek(0, os.SEEK_END) - 512))
                _, iteration, step, *_ = file.read().split(b"\n")[-2].split(b",")
            return int(iteration), int(step)
        except (OSError, ValueError, IndexError):
            return 0, 0

    def share(self, iteration: int, step: int) -> float:
        steps = self.recipe.steps
        done = step / steps * self.recipe.iterations if steps else iteration
        return min(1.0, done / self.iterations)

    def _changes(self, folder: RunFolder) -> list[Change]:
        """Those for which `train` would refuse the folder."""
        identity, record = self.recipe.identity, folder.require_record()
        own = replace(identity, settings=identity.settings | {"Runner.seed": str(self.seed)})
        changes = own.changes_since(stored_identity(folder))
        # A run keeps the lengths of schedules that it began with.
        if SCHEDULE in identity.defaults:
            changes = [change for change in changes if change.key != SCHEDULE]
        return changes + edits_in_clone(record)


def kept_warnings(cells: Sequence[Cell]) -> list[str]:
    """Each warning that the finished cells' runs gave, with the arms and games that had it."""
    shelves: dict[str, dict[str, None]] = defaultdict(dict)
    for cell in cells:
        if cell.state is State.DONE:
            for warning in RunFolder(cell.path).warnings():
                shelves[warning][cell.name.rpartition("/")[0]] = None
    return [f"{listed(names, 3)}: {warning}" for warning, names in shelves.items()]
