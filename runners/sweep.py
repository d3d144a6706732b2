"""Trains a grid of configs, games and seeds. The same command again does what is missing."""

import argparse
import math
import sys
from collections.abc import Sequence
from functools import partial

from runners.cli.flags import Parser, at_least, path_flag, run

MAX_SEEDS = 10_000


def _names(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    if not all(names):
        raise argparse.ArgumentTypeError(f"{text!r} has an empty item")
    return names


def _seeds(text: str) -> list[int]:
    seeds: list[int] = []
    for item in _names(text):
        ends = item.split("-")
        if len(ends) > 2 or not all(map(str.isdecimal, ends)) or int(ends[0]) > int(ends[-1]):
            raise argparse.ArgumentTypeError(f"{item!r} is not a seed or a range, as in 0,1,5-9")
        if len(seeds) + int(ends[-1]) - int(ends[0]) >= MAX_SEEDS:
            raise argparse.ArgumentTypeError(f"{text!r} is over the limit of {MAX_SEEDS:,} seeds")
        seeds += range(int(ends[0]), int(ends[-1]) + 1)
    return seeds


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _share(text: str) -> float:
    if _number(text) != 0 and not 0.001 <= _number(text) <= 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not 0 or a share from 0.001 to 1")
    return float(text)


def _gigabytes(text: str) -> float:
    if not 0.001 <= _number(text) <= 1e6:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of gigabytes, such as 2.5")
    return float(text)


def parser() -> Parser:
    parser = Parser("sweep", __doc__)
    add, many = parser.flag, partial(parser.flag, action="extend", default=[])
    repeated = partial(many, action="append")
    many("--configs=a.gin,b.gin", "the arms; a.gin+b.gin is one arm", _names, required=True)
    many("--games=Pong,Boxing", "Atari games or Gymnasium ids (default: each config's)", _names)
    many("--seeds=0,1,5-9", "seeds and ranges of seeds (default: each config's own)", _seeds)
    repeated("--vary='A.b=[1,2]'", "values to try, in the configs that use this parameter; repeats")
    repeated("--gin_bindings='A.b=1'", "a binding for every cell; repeats")
    add("--base_dir=DIR", "each cell runs in DIR/<arm>/<game>/seed<N>", path_flag, required=True)
    add("--workers=N", "the most cells at a time (default: as many as fit)", at_least(1))
    add("--ray_address=HOST:PORT", "a cluster whose nodes see DIR, or auto (default: a local Ray)")
    add("--gpus_per_cell=SHARE", "0 trains on CPUs (default: up to four cells to a GPU)", _share)
    add("--gb_per_cell=GB", "the memory that a cell reserves (default: an estimate)", _gigabytes)
    add("--retries=N", "new starts for a cell that is stuck (default: 2)", at_least(0), default=2)
    add("--dry_run", "check and list the cells and their memory, and write nothing")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    flags = parser().parse(argv)

    def body() -> int:
        from runners.sweeping.driver import sweep
        from runners.sweeping.request import Request

        return sweep(Request(**vars(flags)))

    return run(body)


if __name__ == "__main__":
    sys.exit(main())
