"""Finds run folders, and reads what a report needs from each."""

import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from agents.errors import ConfigError, RunError
from runners.config.bindings import varies_freely
from runners.config.changes import without_trackers
from runners.reporting.words import printable
from runners.run.identity import Identity, stored_identity
from runners.storage.curves import Table, read_episodes, read_iterations, read_scalars
from runners.storage.folder import RunFolder, find_runs
from runners.storage.migrate import ADDED
from runners.system.paths import user_path

POOLED = "all"
"""The name of the task that pools the normalised scores."""
MODULE, DATA = "source of ", "contents of "
CHANGED = "changed during the run"
QUESTIONS = "questions"
"""The folder in which `gimlet compare` keeps what it was asked."""

_LARGEST = 1e100  # sums and axis limits overflow long before infinity


class Clone(NamedTuple):
    """The commit of the clone of Gimlet that trained a run, and a hash of its source."""

    commit: str
    source: str


@dataclass(frozen=True, eq=False)
class Run:
    """One run.

    Attributes:
      settings: all that makes it this experiment and no other: gin values, hashes of the user's
        code and data, and the changes accepted on the way.
      circumstances: library versions and hardware, which may matter but do not split an arm.
      init_from: the id of the run that gave the first weights.
      init_path: where that run was, as it was typed.
      config_name: its gin files, such as 'cartpole+fb', or else its agent.
    """

    path: Path
    id: str
    task: str
    seed: int
    config_name: str
    settings: dict[str, str]
    circumstances: dict[str, str]
    clone: Clone | None
    init_from: str | None
    init_path: Path | None
    warnings: list[str]
    planned_iterations: int
    iterations: Table

    @property
    def name(self) -> str:
        return printable(self.path)

    @property
    def steps(self) -> np.ndarray:
        return self.iterations["step"]

    @property
    def last_step(self) -> int:
        return int(self.steps[-1])

    @cached_property
    def logged_by_iteration(self) -> dict[str, np.ndarray]:
        """The mean of each name's points in each iteration, or NaN if there are none."""
        edges, logged = np.array([0, *self.steps]) + 0.5, read_scalars(self.path)
        return {name: logged[name].means(edges).filled(np.nan) for name in sorted(logged)}

    @cached_property
    def comparison_folder(self) -> Path | None:
        """The `--base_dir` of the `gimlet compare` that this run belongs to, if any."""
        above = self.path.resolve().parent.parent.parent
        return above if any((above / QUESTIONS).glob("*.json")) else None

    @property
    def finished(self) -> bool:
        return len(self.steps) >= self.planned_iterations


def load(folders: Sequence[Path], cautions: list[str]) -> list[Run]:
    """The usable runs under `folders`. Each of the others is named in `cautions`."""
    for folder in folders:
        if not os.path.isdir(folder):
            problem = "is not a folder" if os.path.exists(folder) else "does not exist"
            raise ConfigError(f"{folder} {problem}. Name a run folder, or a folder above some.")
    runs: list[Run] = []
    seen: set[str] = set()
    for folder in folders:
        before = len(seen)
        paths = list(find_runs(folder, seen, lambda text: cautions.append(printable(text))))
        if not paths and len(seen) > before and not _holds_a_run(folder, runs):
            cautions.append(f"There is no run under {printable(folder)}.")
        for path in paths:
            try:
                runs.append(read(path))
            except (ConfigError, RunError) as error:
                reason = str(error).replace(", or choose another --base_dir", "")
                reason = reason.removeprefix(f"{path}{os.sep}")
                cautions.append(printable(f"Skipped {path}: {reason}"))
    if not runs:
        cause = next((c for c in cautions if c.startswith("Skipped")), None)
        advice = cause or "Name the --base_dir of a run or a sweep, or a folder above it."
        raise ConfigError(f"There is no usable run under {', '.join(map(str, folders))}. {advice}")
    return runs


def _holds_a_run(folder: Path, runs: Sequence[Run]) -> bool:
    real = folder.resolve()
    return any(run.path.resolve().is_relative_to(real) for run in runs)


def read(path: Path) -> Run:
    if not os.path.isfile(path / "run.json"):
        raise RunError("it has no run.json.")
    folder = RunFolder(path)
    try:
        return _read(folder)
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise RunError(f"its run.json is damaged ({type(error).__name__}: {error}).") from None


def _read(folder: RunFolder) -> Run:
    path, record, identity = folder.path, folder.require_record(), stored_identity(folder)
    settings = identity.settings
    if not settings.get("Runner.num_iterations", "").isdecimal():
        raise RunError("its config.gin is damaged: it lacks a whole Runner.num_iterations.")
    iterations = read_iterations(path)
    _check_curves(iterations)
    if not folder.checkpoints.numbered() and os.path.isfile(path / "episodes.csv"):
        read_episodes(path)  # the files are all that is left, so none may be damaged
    task, command = printable(record["game"]), record.get("command", [])
    # A run's own config.gin, given back to repeat it, says nothing about the experiment.
    files = [file for file in _flag(command, "--gin_files") if file.name != "config.gin"]
    return Run(
        path=path,
        id=str(record["id"]),
        task=f"{task} (a task)" if task == POOLED else task,
        seed=int(record["seed"]),
        config_name=printable("+".join(file.stem for file in files) or record["agent"]),
        settings=_defining_settings(identity, record),
        circumstances=_circumstances(record),
        clone=_clone(record),
        init_from=str(record["init_from"]) if record.get("init_from") else None,
        init_path=next(reversed(_flag(command, "--init_from")), None),
        warnings=list(map(printable, folder.warnings())),
        planned_iterations=int(settings["Runner.num_iterations"]),
        iterations=iterations,
    )


def _check_curves(iterations: Table) -> None:
    steps, seconds = iterations["step"], iterations["seconds"]
    if not len(steps):
        raise RunError("it is unfinished, and has not completed an iteration.")
    if (np.diff(steps, prepend=0) <= 0).any():
        raise RunError("its iterations.csv is damaged: the steps do not increase.")
    if not ((seconds >= 0) & (seconds < _LARGEST)).all():
        raise RunError("its iterations.csv is damaged: a duration is missing or impossible.")
    played = False
    for phase in ("train", "eval"):
        returns, expected = iterations[f"{phase}_return"], iterations[f"{phase}_episodes"] > 0
        if not (np.abs(returns[expected]) < _LARGEST).all():
            raise RunError("its iterations.csv is damaged: a return is not a finite number.")
        returns[~expected] = np.nan
        played |= bool(expected.any())
    if not played:
        raise RunError("no episode has ended in it, so it has no score.")


def _flag(command: Sequence[str], name: str) -> list[Path]:
    """The paths that a command gave to a flag."""
    values = [word.partition("=")[2] for word in command if word.startswith(f"{name}=")]
    values += [value for word, value in itertools.pairwise(command) if word == name]
    return list(map(user_path, values))


def _defining_settings(identity: Identity, record: dict[str, Any]) -> dict[str, str]:
    # Without the defaults that a release added, its runs and earlier ones form one arm.
    settings = without_trackers(identity.settings)
    found = {k: v for k, v in settings.items() if not varies_freely(k) and v != ADDED.get(k)}
    for kind, digests in ((MODULE, identity.code), (DATA, identity.data)):
        found |= {printable(kind + name): printable(mark[:12]) for name, mark in digests.items()}
    # config.gin holds only the last values, which the early steps did not use.
    changes = [
        f"{change['key']}: {change['old']} -> {change['new']} at step {change['step']:,}"
        for change in record.get("changes", [])
        if change["step"]
        and not varies_freely(change["key"])
        and not change["key"].startswith(("versions.", "hardware."))
    ]
    if changes:
        found[CHANGED] = printable("; ".join(changes))
    return found


def _clone(record: dict[str, Any]) -> Clone | None:
    commit, source = record.get("gimlet_commit"), record.get("versions", {}).get("gimlet_source")
    return Clone(commit.removesuffix("-dirty"), printable(source)) if commit and source else None


def _circumstances(record: dict[str, Any]) -> dict[str, str]:
    hardware = record.get("hardware", {})
    found = {f"{name} version": version for name, version in record.get("versions", {}).items()}
    found |= {name: hardware.get(name) for name in ("processor", "device")}
    found |= {"Gimlet commit": record.get("gimlet_commit"), "threads": record.get("threads")}
    return {printable(name): printable(value) for name, value in found.items() if value}
