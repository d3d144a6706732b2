"""Trains a grid of configs, games and seeds. The same command again does what is missing."""

import sys
from collections.abc import Sequence
from functools import partial

from runners.cli.cells import add_cell_flags, names, seeds_flag
from runners.cli.flags import Parser, run


def parser() -> Parser:
    parser = Parser("sweep", __doc__)
    add, many = parser.flag, partial(parser.flag, action="extend", default=[])
    many("--configs=a.gin,b.gin", "the arms; a.gin+b.gin is one arm", names, required=True)
    many("--seeds=0,1,5-9", "seeds and ranges of seeds (default: each config's own)", seeds_flag)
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
