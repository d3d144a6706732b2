"""Compares the runs under some folders, and writes a page, figures and tables."""

import argparse
import sys
from collections.abc import Sequence

from runners import command


def _parser() -> command.Parser:
    parser = command.Parser("report", __doc__)
    add = parser.add_argument
    add("folders", type=command.path_flag, nargs="+", metavar="DIR", help="where to look for runs")
    add("--out", type=command.path_flag, required=True, metavar="DIR", help="where to write")
    add(
        "--baselines",
        type=command.path_flag,
        metavar="DIR",
        help="overlay Dopamine's curves, from a folder of its JSON files",
    )
    add(
        "--reference",
        metavar="ARM",
        help="compare each arm with this one only (default: every pair of arms)",
    )
    add(
        "--step",
        type=command.at_least(1),
        metavar="N",
        help="compare at this step, without the runs that end before it (default: for each task,"
        " the last step that all its runs have reached)",
    )
    add(
        "--figures",
        choices=("svg", "png", "pdf"),
        default="svg",
        help="the format of the figure files (default: svg)",
    )
    return parser


def _report(flags: argparse.Namespace) -> None:
    from runners.display import say
    from runners.reporting import analysis, output

    output.check_folder(flags.out)
    report = analysis.analyse(flags.folders, flags.baselines, flags.reference, flags.step)
    for caution in report.cautions:
        command.warn(caution)
    page = output.write(report, flags.out, flags.figures)
    for line in (report.extent, *report.verdict, f"The report is {page}"):
        say(line)


def main(argv: Sequence[str] | None = None) -> int:
    flags = _parser().parse(argv)
    return command.run(lambda: _report(flags))


if __name__ == "__main__":
    sys.exit(main())
