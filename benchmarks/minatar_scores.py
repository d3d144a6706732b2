"""Scores minatar.gin, or random play, on MinAtar. Run again, it reuses finished runs."""

import argparse
from pathlib import Path

import numpy as np
from processes import ROOT, Command, train_flags

from runners.environments import create_gym_environment
from runners.environments.minatar import SUITE
from runners.storage.curves import read_episodes

_RANDOM_STEPS = 200_000


def random_play(game: str) -> float:
    env, random = create_gym_environment(game), np.random.default_rng(0)
    env.reset(seed=0)
    total, steps, episodes = 0.0, 0, 0
    while steps < _RANDOM_STEPS:
        over, episodes = False, episodes + 1
        while not over:
            _, reward, over, *_ = env.step(random.integers(env.action_space.n))  # type: ignore[attr-defined]
            total, steps = total + float(reward), steps + 1
        env.reset()
    return total / episodes


def papers_dqn(game: str, folder: Path) -> list[float]:
    """The mean return of the training episodes in the 25,000 steps before each of two marks."""
    flags = train_flags(["minatar.gin"], folder, "Runner.num_iterations=10", "Runner.threads=1")
    Command("train", [*flags, f"--game={game}"]).succeed()
    episodes = read_episodes(folder)
    return [
        episodes["return"][(mark - 25_000 < episodes["step"]) & (episodes["step"] <= mark)].mean()
        for mark in (250_000, 500_000)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--random", action="store_true", help="score random play on each id")
    parser.add_argument(
        "--games", default="Breakout,Freeway", help="else train minatar.gin on these"
    )
    parser.add_argument("--base_dir", type=Path, default=ROOT / "runs/minatar")
    flags = parser.parse_args()
    if flags.random:
        for game in SUITE:
            print(
                game, *(f"{random_play(game[:-1] + version):.2f}" for version in "01"), flush=True
            )
        return
    for game in flags.games.split(","):
        returns = papers_dqn(f"MinAtar/{game}-v0", flags.base_dir.absolute() / game)
        print(game, *(f"{value:.1f}" for value in returns), flush=True)


if __name__ == "__main__":
    main()
