"""Trains a config on Atari games, and scores each best policy on 20 fresh episodes.

Prints figures for docs/results.md, and draws Pong's curve against wall time. Run again, it
reuses finished runs.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from processes import ROOT, Command, best_score, iterations, train_flags

import runners


def plot(folders: list[Path], title: str, path: Path) -> None:
    figure = Figure(figsize=(6.5, 3.6), dpi=110, layout="constrained")
    axes = figure.subplots()
    for folder in folders:
        table = runners.load(folder).iterations
        minutes = np.cumsum(table["seconds"]) / 60
        axes.plot(minutes, table["eval_return"], marker=".", label=folder.name)
    axes.axhline(15, color="black", linestyle=":", linewidth=1)
    axes.set(title=title, xlabel="minutes", ylabel="evaluation return", xlim=(0, None))
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", default="fast.gin", help="a file in gin_configs/")
    parser.add_argument("--runs", default="Pong:0,Pong:1,Pong:2,Breakout:0,Boxing:0")
    parser.add_argument("--base_dir", type=Path, default=ROOT / "runs/atari")
    parser.add_argument("--figure", type=Path, help="(default: pong.png in the base_dir)")
    flags = parser.parse_args()
    print("| Game | Seed | Threads | Minutes | Score |\n|---|---|---|---|---|")
    pong = []
    for game, seed in (run.split(":") for run in flags.runs.split(",")):
        folder = flags.base_dir.absolute() / game / f"seed{seed}"
        arguments = train_flags([f"gin_configs/{flags.config}"], folder)
        Command("train", [*arguments, f"--game={game}", f"--seed={seed}"]).succeed()
        minutes = sum(float(row["seconds"]) for row in iterations(folder)) / 60
        threads, score = runners.load(folder).info["threads"], best_score(folder, 1000 + int(seed))
        print(f"| {game} | {seed} | {threads} | {minutes:.1f} | {score:.1f} |", flush=True)
        pong += [folder] * (game == "Pong")
    if pong:
        plot(pong, f"{flags.config} on Pong", flags.figure or flags.base_dir / "pong.png")


if __name__ == "__main__":
    main()
