"""Trains a grid of configs, games and seeds. The same command again does what is missing."""

import argparse
import sys
from collections.abc import Sequence
from functools import partial

from runners.cli.cells import add_cell_flags, names
from runners.cli.flags import Parser, run

MAX_SEEDS = 10_000


def _seeds(text: str) -> list[int]:
    seeds: list[int] = []
    for item in names(text):
        ends = item.split("-")
        if len(ends) > 2 or not all(map(str.isdecimal, ends)) or int(ends[0]) > int(ends[-1]):
            raise argparse.ArgumentTypeError(f"{item!r} is not a seed or a range, as in 0,1,5-9")
        if len(seeds) + int(ends[-1]) - int(ends[0]) >= MAX_SEEDS:
            raise argparse.ArgumentTypeError(f"{text!r} is over the limit of {MAX_SEEDS:,} seeds")
        seeds += range(int(ends[0]), int(ends[-1]) + 1)
    return seeds


def parser() -> Parser:
    parser = Parser("sweep", __doc__)
    add, many = parser.flag, partial(parser.flag, action="extend", default=[])
    many("--configs=a.gin,b.gin", "the arms; a.gin+b.gin is one arm", names, required=True)
    many("--seeds=0,1,5-9", "seeds and ranges of seeds (default: each config's own)", _seeds)
    vary = "values to try, in the configs that use this parameter; repeats"
    many("--vary='A.b=[1,2]'", vary, action="append")
    add_cell_flags(parser)
    add("--dry_run", "check and list the cells and their memory, and write nothing")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    flags = parser().parse(argv)

    def body() -> int:
        from runners.experiments.request import Request
        from runners.experiments.sweep import sweep

        return sweep(Request(**vars(flags)))

    return run(body)


if __name__ == "__main__":
    sys.exit(main())
