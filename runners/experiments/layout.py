"""Where the cells lie below `--base_dir`: `<arm>/<game>/seed<N>`."""

import functools
import hashlib
import json
import re
from collections.abc import Hashable, Sequence
from pathlib import Path

from runners.config.changes import FREE, without_trackers
from runners.experiments.cells import LOOP, PYTHON, Cell, Recipe, State
from runners.run.identity import stored_identity
from runners.storage import migrate
from runners.storage.files import write_atomically
from runners.storage.folder import RunFolder, divergence_note

_MAX_NAME_BYTES = 200


def _plain(text: str) -> str:
    return re.sub(r"[^\w+.,=-]+", "_", text).strip("._").lstrip("-") or "_"


def _folder_name(text: str) -> str:
    return _plain(text).encode()[:_MAX_NAME_BYTES].decode(errors="ignore")


def _own_name(text: str, owner: Hashable, owners: dict[str, Hashable]) -> str:
    """A name that is taken, or too long, gets a hash."""
    name = _folder_name(text)
    if name == _plain(text) and owners.setdefault(name.casefold(), owner) == owner:
        return name
    return f"{name}-{hashlib.sha256(ascii(owner).encode()).hexdigest()[:8]}"


@functools.cache
def _runs(shelf: Path) -> list[RunFolder]:
    return [RunFolder(record.parent) for record in sorted(shelf.glob("seed*/run.json"))]


@functools.cache
def _old_run(shelf: Path) -> RunFolder | None:
    return next((run for run in _runs(shelf) if migrate.is_old(run.record())), None)


def in_one_loop(recipes: Sequence[Recipe], base_dir: Path) -> list[Recipe]:
    """The loops draw other random numbers, so runs that are set side by side take the same."""
    if all(r.is_compiled for r in recipes) and not any(map(_old_run, base_dir.glob("*/*/"))):
        return list(recipes)
    return [recipe.in_python_loop() for recipe in recipes]


def _cell(recipe: Recipe, seed: int, name: str, base_dir: Path, pause: int | None = None) -> Cell:
    """Every seed has the loop, and beside an earlier release's runs the lengths, of the first."""
    path = base_dir / name
    if old := _old_run(path.parent):
        stored, now = old.settings(), recipe.identity.settings
        keys = migrate.lengths(old.require_record(), stored, lambda k: now.get(k, "").strip("'"))
        recipe = recipe.with_settings({key: stored[key] for key in keys})
    if _loop_on(path.parent) == PYTHON:
        recipe = recipe.in_python_loop()
    return Cell(recipe, seed, name, path, pause)


@functools.cache
def _loop_on(shelf: Path) -> str | None:
    started = (run for run in _runs(shelf) if run.checkpoints.numbered())
    return next((run.settings().get(LOOP, PYTHON) for run in started), None)


def grid(recipes: Sequence[Recipe], seeds: Sequence[int], base_dir: Path) -> list[Cell]:
    """A sweep's cells, seed by seed, so that one that is half done has results for every arm."""
    arms: dict[str, Hashable] = {}
    games: dict[str, Hashable] = {}
    cells = []
    wanted: Sequence[int | None] = list(dict.fromkeys(seeds))
    for seed in wanted or [None]:
        for recipe in recipes:
            choices = list(map(str, recipe.choices))
            values = (re.sub(r"[][()@' ]", "", choice).replace(",", "_") for choice in choices)
            arm = _own_name(",".join([recipe.name, *values]), (recipe.config, *choices), arms)
            number = recipe.seed if seed is None else seed
            name = f"{arm}/{_own_name(recipe.game, recipe.game, games)}/seed{number}"
            cells.append(_cell(recipe, number, name, base_dir))
    return cells


def traits(recipe: Recipe) -> dict[str, str]:
    """All of its identity that makes it this arm, on whichever game and seed."""
    identity = recipe.identity
    found = {
        key: value
        for key, value in without_trackers(identity.settings).items()
        if key not in (*FREE, "Runner.seed") and not key.endswith(".game_name")
    }
    found["Runner.num_iterations"] = str(recipe.iterations)
    found |= {f"source of {name}": digest[:12] for name, digest in identity.code.items()}
    return found | {f"contents of {name}": digest[:12] for name, digest in identity.data.items()}


def fingerprint(recipe: Recipe) -> str:
    text = ascii([recipe.gimlet_source, *sorted(traits(recipe).items())])
    return hashlib.sha256(text.encode()).hexdigest()[:10]


class Library:
    """Arms named `<name>-<fingerprint>`, so that any command may reuse their runs."""

    def __init__(self, base_dir: Path) -> None:
        self.base_dir = base_dir
        self._arms = {path.name.rpartition("-")[2]: path.name for path in base_dir.glob("*-*/")}
        self._ledger = base_dir / ".taken-over"
        self._taken = json.loads(self._ledger.read_bytes()) if self._ledger.exists() else {}
        self._takes_over = False

    def take_over(self, recipes: Sequence[Recipe]) -> bool:
        """Goes on with an earlier release's runs, if all of these have some.

        A new idea is never set against runs of other code, and neither is a later edit of Gimlet.
        """
        self._takes_over = all(map(self._released, recipes))
        return self._takes_over

    def shelf(self, recipe: Recipe, name: str) -> str:
        """The folder of a recipe's seeds, below `base_dir`. An arm keeps its first name."""
        mark = fingerprint(recipe)
        if self._takes_over and (arm := self._released(recipe)):
            self._taken[mark] = arm
            write_atomically(self._ledger, json.dumps(self._taken).encode())
        else:
            arm = self._arms.setdefault(mark, f"{_folder_name(name)}-{mark}")
        return f"{arm}/{_folder_name(recipe.game)}"

    def cell(self, recipe: Recipe, shelf: str, seed: int, pause: int | None = None) -> Cell:
        name = f"{shelf}/seed{seed}"
        cell = _cell(recipe, seed, name, self.base_dir, pause)
        if divergence_note(cell.path).exists():
            cell.state = State.DIVERGED
        else:
            cell.take_stock()
        return cell

    def _released(self, recipe: Recipe) -> str | None:
        if (mark := fingerprint(recipe)) in self._taken:
            return str(self._taken[mark])
        for arm in sorted({*self._arms.values()} - {*self._taken.values()}):
            shelf = self.base_dir / arm / _folder_name(recipe.game)
            record = min(shelf.glob("seed*/run.json"), default=None)
            if record is None or not migrate.is_released_arm(arm, record.parent, recipe.iterations):
                continue
            stored, now = stored_identity(RunFolder(record.parent)), recipe.identity
            changed = {change.key for change in now.changes_since(stored)} - {"Runner.seed"}
            # It recorded neither data nor late imports, so only runs without them are known.
            if not changed and (now.code, now.data) == (stored.code, stored.data):
                return arm
        return None
