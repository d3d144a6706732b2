"""`index.html`: one file, with no script and nothing to fetch."""

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2

from runners import __version__
from runners.reporting import baselines, figures, tables, verdict
from runners.reporting.analysis import Report
from runners.reporting.formats import Table
from runners.reporting.runs import POOLED
from runners.reporting.words import listed, printable

_TEMPLATE = Path(__file__).with_name("page.html")


class Picture(NamedTuple):
    kind: str
    file: str
    svg: bytes

    @property
    def address(self) -> str:
        return f"data:image/svg+xml;base64,{base64.b64encode(self.svg).decode()}"


def render(
    report: Report,
    pictures: Mapping[str, Sequence[Picture]],
    effects: Sequence[Picture | None] = (),
) -> str:
    """`pictures` are by task. `effects` has one for each of the report's answers."""
    answers = [
        {"lines": verdict.of_answer(answer), "picture": picture, "table": tables.effects(answer)}
        for answer, picture in zip(report.answers, effects, strict=True)
    ]
    sections = [
        {
            "title": tables.title(rivals),
            "games": listed((c.task for c in rivals[0].cells), 57) if task == POOLED else None,
            "suite": rivals[0].suite,
            "arms": len(rivals),
            "pictures": pictures[task],
            "summary": tables.readable_summary(rivals),
            "comparisons": tables.readable_comparisons(
                [comparison for comparison in report.comparisons if comparison.task == task]
            ),
        }
        for task, rivals in report.results.items()
    ]
    protocol = list(baselines.protocol_differences(report.results, report.baselines))
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["cell"] = lambda v: f"{v:.6g}" if isinstance(v, float) else printable(v)
    return environment.from_string(_TEMPLATE.read_text(encoding="utf-8")).render(
        report=report,
        answers=answers,
        sections=sections,
        differences=tables.differences(report),
        protocol=Table(["What", "Dopamine", "Here", "Arms"], protocol),
        runs=tables.runs(report),
        most_arms=figures.MOST_ARMS,
        version=__version__,
    )
