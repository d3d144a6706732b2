"""A report's files. Its page has no script, and nothing to fetch."""

import base64
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2
from matplotlib.figure import Figure

from runners import __version__
from runners.reporting import baselines, effect_figures, figures, formats, paper, tables, verdict
from runners.reporting.analysis import Report
from runners.reporting.formats import Table
from runners.reporting.runs import POOLED
from runners.reporting.words import listed, printable
from runners.storage.outputs import Outputs

_PAGE = "index.html"
_TABLES = (
    "summary.csv",
    "summary.md",
    "summary.tex",
    "settings.tex",
    "comparisons.csv",
    "curves.csv",
    "runs.csv",
)
_TEMPLATE = Path(__file__).with_name("page.html")


class Picture(NamedTuple):
    kind: str
    file: str
    svg: bytes

    @property
    def address(self) -> str:
        return f"data:image/svg+xml;base64,{base64.b64encode(self.svg).decode()}"


def checked(out: Path, flag: str = "--out") -> Outputs:
    """Refuses a folder that cannot take a report, before the time is spent."""
    outputs = Outputs(out, "report", flag)
    outputs.check([_PAGE, *_TABLES])
    return outputs


def write(report: Report, outputs: Outputs, figure_format: str = "svg") -> Path:
    """Returns the path of the page."""
    outputs.write(_files(report, figure_format))
    return outputs.folder / _PAGE


def _files(report: Report, figure_format: str) -> dict[str, bytes]:
    files = {}

    def picture(kind: str, stem: str, figure: Figure) -> Picture:
        name, svg = f"figures/{kind}-{stem}.{figure_format}", figures.render(figure, "svg")
        files[name] = svg if figure_format == "svg" else figures.render(figure, figure_format)
        return Picture(kind, name, svg)

    with figures.style():
        pictures = {
            task: [picture(kind, stem, figure) for kind, figure in _figures(report, task)]
            for task, stem in _stems(report).items()
        }
        effects = [
            picture("effects", str(number), effect_figures.effects(each)) if each.effect else None
            for number, each in enumerate(report.answers, 1)
        ]
        figure = effect_figures.varied(report.answers)
        varied = picture("settings", "varied", figure) if figure else None
        for task, stem in _stems(report).items():
            if task != POOLED:
                column = figures.column(report.results[task], report.arms)
                files[f"figures/column-{stem}.pdf"] = figures.render(column, "pdf")
    results = [result for rivals in report.results.values() for result in rivals]
    texts = {
        "summary.csv": formats.as_csv(tables.summary(results)),
        "summary.md": formats.as_markdown(tables.readable_summary(results)),
        "summary.tex": formats.as_latex(paper.results(report)),
        "settings.tex": formats.as_latex(tables.differences(report)),
        "curves.csv": formats.as_csv(paper.curves(report)),
        "comparisons.csv": formats.as_csv(tables.comparisons(report.comparisons, report.answers)),
        "runs.csv": formats.as_csv(tables.runs(report)),
        _PAGE: _page(report, pictures, effects, varied),
    }
    return files | {name: text.encode() for name, text in texts.items()}


def _figures(report: Report, task: str) -> Iterator[tuple[str, Figure]]:
    rivals = report.results[task]
    if task != POOLED:
        yield "curves", figures.curves(rivals, report.arms, report.baselines.get(task, {}))
    pooled = report.results[POOLED][0].cells if POOLED in report.results else []
    if all(cell.task != task for cell in pooled):
        yield "scores", figures.scores(rivals, report.arms)
    if report.answers and task != POOLED and (figure := figures.logged(rivals, report.arms)):
        yield "logged", figure


def _stems(report: Report) -> dict[str, str]:
    """A file name for each task, unique also where the file system ignores case."""
    stems: dict[str, str] = {}
    for task in report.results:
        stem = re.sub(r"[^A-Za-z0-9-]+", "_", task)[:80]
        while stem.lower() in map(str.lower, stems.values()):
            stem += f"-{len(stems)}"
        stems[task] = stem
    return stems


def _page(
    report: Report,
    pictures: Mapping[str, Sequence[Picture]],
    effects: Sequence[Picture | None],
    varied: Picture | None,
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
        varied=varied,
        sections=sections,
        differences=tables.differences(report),
        protocol=Table(["What", "Dopamine", "Here", "Arms"], protocol),
        runs=tables.runs(report),
        most_arms=figures.MOST_ARMS,
        version=__version__,
    )
