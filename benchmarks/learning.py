"""Trains each shipped config on several seeds, and scores its best policy on fresh episodes.

Prints figures for docs/results.md, and draws its curves. Run again, it reuses finished runs.
Exits with 1 if a median misses its target.
"""

import argparse
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure
from processes import ROOT, Command, best_score, iterations, train_flags


class Row(NamedTuple):
    config: str
    task: str
    target: float
    budget: int
    unit: str = "steps"


ROWS = (
    Row("cartpole.gin", "CartPole-v0", 195, 400_000),
    Row("d3qn.gin", "CartPole-v1", 475, 150_000),
    Row("pendulum.gin", "Pendulum-v1", -550, 220, "episodes"),
    Row("es.gin", "Acrobot-v1", -110, 50, "generations"),
    Row("tuned/cartpole.gin", "CartPole-v1", 500, 30_000),
    Row("tuned/acrobot.gin", "Acrobot-v1", -80, 60_000),
    Row("tuned/mountaincar.gin", "MountainCar-v0", -105, 120_000),
    Row("tuned/pendulum.gin", "Pendulum-v1", -180, 20_000),
    *(
        Row(f"tuned/{name}_cartpole.gin", "CartPole-v1", 475, 100_000)
        for name in ("c51", "qr", "iqn", "munchausen", "rainbow")
    ),
    Row("ppo.gin", "CartPole-v1", 475, 300_000),
    Row("ppo.gin", "Acrobot-v1", -100, 300_000),
    Row("ppo_continuous.gin", "Pendulum-v1", -200, 200_000),
    Row("pqn.gin", "CartPole-v1", 475, 500_000),
)
EVALUATION_SEED_OFFSET = 1000


def folder_of(base_dir: Path, row: Row, seed: int) -> Path:
    return base_dir / row.config.removesuffix(".gin") / row.task / f"seed{seed}"


def train_and_score(base_dir: Path, row: Row, seed: int) -> float:
    folder = folder_of(base_dir, row, seed)
    flags = train_flags([f"gin_configs/{row.config}"], folder, "Runner.threads = 1")
    Command("train", [*flags, f"--seed={seed}", f"--game={row.task}"]).succeed()
    score = best_score(folder, EVALUATION_SEED_OFFSET + seed)
    print(f"{row.config}, seed {seed}: {score}", file=sys.stderr, flush=True)
    return score


def spent(folder: Path, unit: str) -> int:
    rows = iterations(folder)
    if unit == "episodes":
        return sum(int(row["train_episodes"]) for row in rows)
    return len(rows) if unit == "generations" else int(rows[-1]["step"])


def plot(base_dir: Path, rows: list[Row], seeds: list[int], path: Path) -> None:
    figure = Figure(figsize=(13, 3 * -(-len(rows) // 4)), dpi=90, layout="constrained")
    for position, row in enumerate(rows, 1):
        axes = figure.add_subplot(-(-len(rows) // 4), 4, position)
        for seed in seeds:
            table = iterations(folder_of(base_dir, row, seed))
            steps = [int(line["step"]) / 1000 for line in table]
            axes.plot(steps, [float(line["eval_return"]) for line in table], linewidth=1)
        axes.axhline(row.target, color="black", linestyle=":", linewidth=1)
        axes.set(title=f"{row.config}\n{row.task}", xlabel="thousand steps")
    figure.supylabel("evaluation return")
    figure.savefig(path)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    names = list(dict.fromkeys(row.config for row in ROWS))
    parser.add_argument("--configs", default=",".join(names), help="(default: all)")
    parser.add_argument("--seeds", default="100,101,102,103,104", help="(never tune on these)")
    parser.add_argument("--base_dir", type=Path, default=ROOT / "runs/learning")
    parser.add_argument("--figure", type=Path, help="(default: learning.png in the base_dir)")
    parser.add_argument("--workers", type=int, default=2, help="runs at a time, one thread each")
    flags = parser.parse_args()
    if unknown := set(flags.configs.split(",")) - set(names):
        parser.error(f"no row for {', '.join(unknown)}. The rows are {', '.join(names)}")
    rows = [row for row in ROWS if row.config in flags.configs.split(",")]
    seeds, base_dir = [int(seed) for seed in flags.seeds.split(",")], flags.base_dir.absolute()
    with ThreadPoolExecutor(flags.workers) as pool:
        jobs = {r: [pool.submit(train_and_score, base_dir, r, s) for s in seeds] for r in rows}
    print(f"| Config | Task | Trained for | Target | Median | Seeds {flags.seeds} |")
    print("|---|---|---|---|---|---|")
    missed = False
    for row in rows:
        scores = [job.result() for job in jobs[row]]
        used = max(spent(folder_of(base_dir, row, seed), row.unit) for seed in seeds)
        median = statistics.median(scores)
        miss = median < row.target or used > row.budget
        missed |= miss
        print(
            f"| `{row.config}` | {row.task} | {used:,} {row.unit} | {row.target} |"
            f" {median:.1f}{' (missed)' * miss} | {', '.join(f'{s:.1f}' for s in scores)} |"
        )
    plot(base_dir, rows, seeds, flags.figure or base_dir / "learning.png")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
