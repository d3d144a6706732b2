"""The tests' way to start commands, and what the benchmarks read from their runs."""

import csv
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.processes import ROOT, Command, outcome, train_flags

__all__ = ["ROOT", "Command", "best_score", "iterations", "outcome", "train_flags"]


def iterations(folder: Path) -> list[dict[str, str]]:
    with open(folder / "iterations.csv", newline="") as file:
        return list(csv.DictReader(file))


def best_score(folder: Path, seed: int) -> float:
    """The mean return of `runners.evaluate --best --episodes=20`."""
    flags = [f"--base_dir={folder}", "--best", "--episodes=20", f"--seed={seed}"]
    return float(Command("evaluate", flags).succeed().splitlines()[-1].split()[2])
