"""Trains seeds in small rounds until it is known whether each arm beats the first."""

import sys
from collections.abc import Sequence

from runners.cli.cells import add_cell_flags, add_score_flag, names, number
from runners.cli.flags import Parser, at_least, run


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("compare", __doc__)
    add = parser.flag
    arms = "the reference, then the other arms; a.gin+b.gin is one arm, and Ours=a.gin labels one"
    add("--configs=a.gin,a.gin+b.gin", arms, names, action="extend", required=True)
    vary = "values that each give an arm, for all configs but the reference; repeats"
    add("--vary='A.b=[1,2]'", vary, action="append", default=[])
    add_score_flag(parser)
    add_cell_flags(parser)
    margin = "equivalent within this share of the reference's gain over random play (default: 0.1)"
    add("--margin=SHARE", margin, number(lambda x: x >= 0, "a share, such as 0.1"), default=0.1)
    add("--minutes=N", "save and stop after this long", number(lambda x: x > 0, "a number above 0"))
    add("--max_seeds=N", "the most for each arm and game (default: 100)", at_least(1), default=100)
    flags = vars(parser.parse(argv))

    def body() -> None:
        from runners.experiments.compare import Terms, compare
        from runners.experiments.request import Request

        terms = Terms(*map(flags.pop, Terms._fields))
        compare(Request(**flags, rehearse=True), terms)

    return run(body)


if __name__ == "__main__":
    sys.exit(main())
