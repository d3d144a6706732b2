"""Searches gin parameters, picks by several seeds, and scores its choice on fresh ones."""

import sys
from collections.abc import Sequence

from runners.cli.cells import add_cell_flags, add_score_flag
from runners.cli.flags import Parser, at_least, run


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("tune", __doc__)
    add = parser.flag
    add("--gin_files=FILE", "the config; repeats, later wins", action="append", required=True)
    search = "a parameter with log(a,b), range(a,b) or a list; repeats"
    add("--search='A.b=log(1e-5,1e-2)'", search, action="append", required=True)
    add("--trials=N", "how many settings to try; more extends a search", at_least(1), required=True)
    seeds = "further seeds for each finalist, and fresh ones for the choice (default: 3)"
    add("--num_seeds=N", seeds, at_least(1), default=3)
    add_score_flag(parser)
    add_cell_flags(parser)
    flags = vars(parser.parse(argv))

    def body() -> None:
        from runners.experiments.planning import require
        from runners.experiments.request import Request

        require("Optuna", "tune")
        from runners.experiments.tune import tune

        terms = [flags.pop(name) for name in ("search", "trials", "num_seeds", "score")]
        tune(Request(["+".join(flags.pop("gin_files"))], **flags), *terms)

    return run(body)


if __name__ == "__main__":
    sys.exit(main())
