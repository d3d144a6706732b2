"""The figures of docs/results.md. Run again, it reuses finished runs."""

import argparse
import itertools
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from processes import ROOT, Command, iterations, score, train_flags

from runners.environments import create_gym_environment
from runners.environments.minatar import SUITE
from runners.storage.curves import read_episodes

_RANDOM_STEPS = 200_000
_MARKS = (250_000, 500_000)
_PAPER = {"Breakout": (6.8, 8.3), "Freeway": (6.8, 34.6)}  # read off its plots, at those steps


def random_play(game: str) -> float:
    env, rng = create_gym_environment(game), np.random.default_rng(0)
    env.reset(seed=0)
    total, steps, episodes = 0.0, 0, 0
    while steps < _RANDOM_STEPS:
        over, episodes = False, episodes + 1
        while not over:
            _, reward, over, *_ = env.step(rng.integers(env.action_space.n))  # type: ignore[attr-defined]
            total, steps = total + float(reward), steps + 1
        env.reset()
    return total / episodes


def training_return(folder: Path, mark: int) -> float:
    """The mean of the episodes that ended in the 25,000 steps before `mark`."""
    episodes = read_episodes(folder)
    return episodes["return"][
        (mark - 25_000 < episodes["step"]) & (episodes["step"] <= mark)
    ].mean()


def train(config: str, game: str, folder: Path, seed: int, *bindings: str) -> None:
    flags = train_flags([config], folder, "Runner.threads=1", *bindings)
    Command("train", [*flags, f"--game={game}", f"--seed={seed}"]).succeed()


def random(game: str, folder: Path, seed: int) -> list[float]:
    """Random play on the -v0 id, and on the -v1 id."""
    return [random_play(f"{game}-v{version}") for version in (0, 1)]


def paper(game: str, folder: Path, seed: int) -> list[float]:
    """The training return of minatar.gin after 250,000 and 500,000 steps."""
    train("minatar.gin", f"{game}-v0", folder, seed, "Runner.num_iterations=10")
    return [training_return(folder, mark) for mark in _MARKS]


def tuned(game: str, folder: Path, seed: int) -> list[float]:
    """tuned/minatar.gin: 30 episodes of the real game, its own last evaluation, and its seconds."""
    train("tuned/minatar.gin", f"{game}-v1", folder, seed)
    rows = iterations(folder)
    seconds = sum(float(row["seconds"]) for row in rows)
    return [score(folder, "--episodes=30"), float(rows[-1]["eval_return"]), seconds]


def like_the_paper(game: str, folder: Path, seed: int) -> list[float]:
    """The last training return of tuned/minatar.gin, at epsilon 0.1 on the -v0 id."""
    train("tuned/minatar.gin", f"{game}-v0", folder, seed, "DQNAgent.epsilon_train=0.1")
    return [training_return(folder, int(iterations(folder)[-1]["step"]))]


def plot(runs: Path, path: Path) -> None:
    """The curves of the `paper` runs, with the paper's own figures."""
    figure = Figure(figsize=(8, 3), dpi=110, layout="constrained")
    steps = range(25_000, _MARKS[-1] + 1, 25_000)
    for axes, (game, published) in zip(figure.subplots(1, 2), _PAPER.items(), strict=True):
        for folder in sorted(runs.glob(f"{game}/seed*")):
            axes.plot(steps, [training_return(folder, step) for step in steps], label=folder.name)
        axes.plot(_MARKS, published, "ko", label="the paper")
        axes.set(title=game, xlabel="Steps", ylabel="Training return", xticks=(0, *_MARKS))
        axes.legend()
    figure.savefig(path)


def main() -> None:
    measures = {each.__name__: each for each in (random, paper, tuned, like_the_paper)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--games", default=",".join(game[8:-3] for game in SUITE))
    parser.add_argument("--seeds", default="100", help="(never tune on 0 to 104)")
    parser.add_argument("--base_dir", type=Path, default=ROOT / "runs/minatar")
    parser.add_argument("--figure", type=Path, help="where to draw the curves of `paper`")
    flags = parser.parse_args()
    print(measures[flags.measure].__doc__)
    for game, seed in itertools.product(flags.games.split(","), flags.seeds.split(",")):
        folder = flags.base_dir.absolute() / flags.measure / game / f"seed{seed}"
        values = measures[flags.measure](f"MinAtar/{game}", folder, int(seed))
        print(f"{game}, seed {seed}:", *(f"{value:.2f}" for value in values), flush=True)
    if flags.figure:
        plot(flags.base_dir / "paper", flags.figure)


if __name__ == "__main__":
    main()
