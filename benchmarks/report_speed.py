"""Times the report on made-up Atari runs: python -m benchmarks.report_speed"""

import argparse
import itertools
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from runners.statistics.scales import ATARI
from tests.synthetic_runs import write_run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"arms": 10, "games": 10, "seeds": 10, "iterations": 200}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    flags = parser.parse_args()
    random = np.random.default_rng(0)
    padding = {f"Padding.setting_{index}": index for index in range(55)}  # a real config's length
    games = list(ATARI)[: flags.games]
    with tempfile.TemporaryDirectory() as folder:
        for arm, game, seed in itertools.product(range(flags.arms), games, range(flags.seeds)):
            progress = np.linspace(0, random.normal(1 + arm / 10, 0.2), flags.iterations)
            returns = (progress + random.normal(0, 0.05, len(progress))) * ATARI[game][1]
            write_run(
                Path(folder, f"{arm}/{game}/{seed}"), returns.tolist(), game=game, seed=seed,
                settings=padding | {"FBAgent.k": arm},
            )  # fmt: skip
        start = time.monotonic()
        command = [sys.executable, "-m", "runners.report", folder, f"--out={folder}/report"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        wall, usage = time.monotonic() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
        size = Path(folder, "report/index.html").stat().st_size
    print(
        f"{flags.arms * len(games) * flags.seeds:,} runs: {usage.ru_utime + usage.ru_stime:.1f} s"
        f" of CPU, {wall:.1f} s of wall time, a page of {size / 1e6:.1f} MB"
    )


if __name__ == "__main__":
    main()
