"""`returns.png`: the mean and spread of a run's returns."""

import io
from pathlib import Path

import numpy as np

from runners.storage.curves import read_episodes
from runners.storage.files import write_atomically


def _mean_and_deviation(groups: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    _, members, counts = np.unique(groups, return_inverse=True, return_counts=True)
    mean = np.bincount(members, values) / counts
    return mean, np.sqrt(np.bincount(members, np.square(values - mean[members])) / counts)


def plot_returns(folder: Path, game: str) -> None:
    """Training returns in groups of ten episodes or more, and evaluation returns by iteration."""
    from matplotlib.figure import Figure  # slow to import, and only a finished run needs it

    episodes = read_episodes(folder)
    figure = Figure(figsize=(7, 4), dpi=110, layout="constrained")
    axes = figure.subplots()
    for phase, label in (("train", "training"), ("eval", "evaluation")):
        rows = episodes["phase"] == phase
        if not (count := int(rows.sum())):
            continue
        size = max(min(10, count // 2), count // 100, 1)
        groups = np.arange(count) // size if phase == "train" else episodes["iteration"][rows]
        steps, _ = _mean_and_deviation(groups, episodes["step"][rows])
        mean, deviation = _mean_and_deviation(groups, episodes["return"][rows])
        (line,) = axes.plot(steps, mean, marker=".", label=label)
        axes.fill_between(
            steps, mean - deviation, mean + deviation, color=line.get_color(), alpha=0.2, lw=0
        )
    if axes.lines:
        axes.legend()
    else:
        axes.text(0.5, 0.5, "no episode ended", ha="center", transform=axes.transAxes)
    axes.set(xlabel="steps", ylabel="return: mean ± standard deviation")
    axes.set_title(game, parse_math=False)
    axes.grid(alpha=0.3)
    image = io.BytesIO()
    figure.savefig(image, format="png")
    write_atomically(folder / "returns.png", image.getvalue())
