"""Run folders named for all that decides their results, so that any command may reuse them."""

import functools
import hashlib
from collections.abc import Iterable
from pathlib import Path

from runners import __version__
from runners.experiments.cells import Cell, State, folder_name, take_stock
from runners.experiments.recipe import Recipe
from runners.storage.folder import divergence_note
from runners.system.paths import PACKAGES, ROOT

_IRRELEVANT = ("Runner.seed", "Runner.checkpoint_seconds", "Runner.workers", "Runner.device")


def _digest(parts: Iterable[object]) -> str:
    return hashlib.sha256(ascii(list(parts)).encode()).hexdigest()


@functools.cache
def _gimlet() -> str:
    """Its source stands for its version, since an idea may be an edit in a clone."""
    files = sorted(file for package in PACKAGES for file in (ROOT / package).rglob("*.py"))
    return _digest([__version__, *(file.read_bytes() for file in files)])


def settings(recipe: Recipe) -> dict[str, str]:
    """All that makes it this arm, on whichever game and seed."""
    values = {
        key: value
        for key, value in recipe.settings.items()
        if key not in _IRRELEVANT and not key.endswith(".game_name")
    }
    modules = {
        f"source of {name}": hashlib.sha256(text).hexdigest()[:12]
        for name, text in recipe.modules.items()
    }
    return values | modules


def fingerprint(recipe: Recipe) -> str:
    return _digest([_gimlet(), *sorted(settings(recipe).items())])[:10]


class Library:
    """The folders `<name>-<fingerprint>/<game>/seed<N>` of one `--base_dir`."""

    def __init__(self, base_dir: Path) -> None:
        self.base_dir = base_dir
        self._arms = {path.name.rpartition("-")[2]: path.name for path in base_dir.glob("*-*/")}

    def shelf(self, recipe: Recipe, name: str) -> str:
        """The folder of a recipe's seeds, below `base_dir`. An arm keeps its first name."""
        mark = fingerprint(recipe)
        arm = self._arms.setdefault(mark, f"{folder_name(name)}-{mark}")
        return f"{arm}/{folder_name(recipe.game)}"

    def cell(self, recipe: Recipe, shelf: str, seed: int) -> Cell:
        name = f"{shelf}/seed{seed}"
        cell = Cell(recipe, seed, name, self.base_dir / name)
        if divergence_note(cell.path).exists():
            cell.state = State.DIVERGED
        else:
            take_stock(cell)
        return cell
