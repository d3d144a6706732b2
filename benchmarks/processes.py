"""The tests' way to start commands, and what the benchmarks read from their runs."""

import csv
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.processes import ROOT, Command, outcome, train_flags

__all__ = ["ROOT", "Command", "best_score", "iterations", "outcome", "score", "train_flags"]


def iterations(folder: Path) -> list[dict[str, str]]:
    with open(folder / "iterations.csv", newline="") as file:
        return list(csv.DictReader(file))


def score(folder: Path, *flags: str) -> float:
    """The mean return that `runners.evaluate` prints."""
    output = Command("evaluate", [f"--base_dir={folder}", *flags]).succeed()
    return float(output.splitlines()[-1].split()[2])


def best_score(folder: Path, seed: int) -> float:
    return score(folder, "--best", "--episodes=20", f"--seed={seed}")
