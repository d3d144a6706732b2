"""Compares the runs under some folders, and writes a page, figures and tables."""

import sys
from collections.abc import Sequence

from runners.cli.flags import Parser, at_least, path_flag, run
from runners.system.messages import say, warn


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("report", __doc__)
    add = parser.flag
    add("folders=DIR", "where to look for runs", path_flag, nargs="+")
    add("--out=DIR", "where to write", path_flag, required=True)
    add("--baselines=DIR", "overlay Dopamine's curves, from a folder of its JSON files", path_flag)
    add("--reference=ARM", "compare each arm with this one only (default: every pair of arms)")
    add("--step=N", "compare here (default: the last step that all of a task reach)", at_least(1))
    add("--figures=FORMAT", "svg (the default), png or pdf", choices=("svg", "png", "pdf"))
    flags = parser.parse(argv)

    def body() -> None:
        from runners.reporting import analysis, output

        outputs = output.checked(flags.out)
        report = analysis.analyse(flags.folders, flags.baselines, flags.reference, flags.step)
        for caution in report.cautions:
            warn(caution)
        page = output.write(report, outputs, flags.figures or "svg")
        say("\n".join((report.extent, *report.verdict, f"The report is {page}")))

    return run(body)


if __name__ == "__main__":
    sys.exit(main())
