"""Trains a grid of configs, games and seeds. The same command again does what is missing."""

import argparse
import math
import sys
from collections.abc import Sequence

from runners import command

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


def parser() -> command.Parser:
    parser = command.Parser("sweep", __doc__)
    add = parser.add_argument
    add(
        "--configs",
        type=_names,
        action="extend",
        required=True,
        metavar="a.gin,b.gin",
        help="the arms; a.gin+b.gin is one arm, made of two files",
    )
    add(
        "--games",
        type=_names,
        action="extend",
        default=[],
        metavar="Pong,Boxing",
        help="Atari games or Gymnasium ids (default: each config's own)",
    )
    add(
        "--seeds",
        type=_seeds,
        action="extend",
        default=[],
        metavar="0,1,5-9",
        help="seeds and ranges of seeds (default: each config's own)",
    )
    add(
        "--vary",
        action="append",
        default=[],
        metavar="'A.b=[1,2]'",
        help="values to try, in the configs that use this parameter; repeats",
    )
    add(
        "--gin_bindings",
        action="append",
        default=[],
        metavar="'A.b=1'",
        help="a binding for every cell; repeats",
    )
    add(
        "--base_dir",
        type=command.path_flag,
        required=True,
        metavar="DIR",
        help="each cell runs in DIR/<arm>/<game>/seed<N>",
    )
    add(
        "--workers",
        type=command.at_least(1),
        metavar="N",
        help="the most cells at a time (default: as many as fit)",
    )
    add(
        "--ray_address",
        metavar="HOST:PORT",
        help="a Ray cluster whose nodes all see DIR, or auto (default: a private local Ray)",
    )
    add(
        "--gpus_per_cell",
        type=_share,
        metavar="SHARE",
        help="a cell's share of a GPU; 0 trains on CPUs (default: up to four cells to a GPU)",
    )
    add(
        "--gb_per_cell",
        type=_gigabytes,
        metavar="GB",
        help="the memory that a cell reserves (default: an estimate from its replay)",
    )
    add(
        "--retries",
        type=command.at_least(0),
        default=2,
        metavar="N",
        help="how often a cell that fails without getting further starts again (default: 2)",
    )
    add(
        "--dry_run",
        action="store_true",
        help="check and list the cells and their memory, and write nothing",
    )
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    flags = parser().parse(argv)

    def body() -> int:
        from runners.sweeping.driver import sweep
        from runners.sweeping.request import Request

        return sweep(Request(**vars(flags)))

    return command.run(body)


if __name__ == "__main__":
    sys.exit(main())
