"""Times whole commands, from start to exit, beside another checkout. Run nothing else meanwhile.

git worktree add ../released c0dc5dc && python benchmarks/commands.py ../released

Both train the other checkout's gin files, so the work is the same.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from processes import ROOT
from speed import names_among, print_heading, print_row, race, ratio_cells

COMMANDS = {  # its cores, and its words
    "cartpole_x16": (2, "runners.sweep --configs={}/tuned/cartpole.gin --seeds=0-15"),
    "minatar": (1, "runners.train --gin_files={}/tuned/minatar.gin"),
}


def per_second(checkout: Path, name: str, configs: Path) -> float:
    cores, words = COMMANDS[name]
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    with tempfile.TemporaryDirectory() as folder:
        arguments = [word.format(configs) for word in words.split()]
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", *arguments, f"--base_dir={folder}/run"],
            cwd=checkout,
            env=os.environ | {"PYTHONPATH": str(checkout)},
            stdout=subprocess.DEVNULL,
            preexec_fn=partial(os.sched_setaffinity, 0, allowed),
            check=True,
        )
        return 1 / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the other checkout")
    parser.add_argument("--commands", type=names_among(list(COMMANDS)), default=list(COMMANDS))
    parser.add_argument("--rounds", type=int, default=3)
    flags = parser.parse_args()
    other = flags.other.resolve()
    print_heading("Command", "Seconds here", f"In {other}", "Ratio", "Each round")
    for name in flags.commands:
        ours, theirs = (
            partial(per_second, each, name, other / "gin_configs") for each in (ROOT, other)
        )
        medians, ratios = race({"this": ours}, {"other": theirs}, flags.rounds)
        seconds = (f"{1 / speed:.1f}" for speed in medians.values())
        print_row(f"`{name}`", *seconds, *ratio_cells(ratios["this"]))


if __name__ == "__main__":
    main()
