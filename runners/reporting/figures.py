"""Learning curves, intervals and profiles, and what the arms logged."""

import contextlib
import io
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from runners.reporting import baselines, tables
from runners.reporting.arms import Arm
from runners.reporting.runs import POOLED
from runners.reporting.scores import Cell, Result
from runners.reporting.words import printable, shortened
from runners.statistics import estimates
from runners.storage.curves import read_scalars

MOST_ARMS = 12
# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_DASHES = ("-", "--", "-.")
_BASELINE_MARKERS = "os^vDxP*"
_STYLE = {
    "axes.grid": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.family": "sans-serif",
    "font.size": 9,
    "grid.alpha": 0.3,
    "pdf.fonttype": 42,  # publishers refuse Type 3
    "svg.fonttype": "none",  # the browser draws the text, in any script
    "svg.hashsalt": "gimlet",
    "text.parse_math": False,
}
_NO_DATE: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": None}
_FIRST = ("Train/TDError", "Train/GradientNorm", "Eval/QMinusReturn", "Train/MeanQ")
_ELSEWHERE = ("Episodes", "Returns", "EpisodeReturn", "StepsPerSecond")
_MOST_PANELS = 16
_COLUMNS = 4
_BINS = 40

Pen = dict[str, Any]
"""How to draw a line: keyword arguments for `plot`."""


@contextlib.contextmanager
def style() -> Iterator[None]:
    """Draw and render inside this. It also sets the user's matplotlibrc aside."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def render(figure: Figure, kind: str) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format=kind, dpi=150, metadata=_NO_DATE[kind])
    return image.getvalue()


def curves(rivals: Sequence[Result], arms: Sequence[Arm], published: baselines.Curves) -> Figure:
    """One task's learning curves, against steps and against wall time."""
    pens = _pens(rivals, arms)
    legend = _legend(pens)
    cells = {result: result.cells[0] for result in pens}
    greys: dict[str, Pen] = {
        agent: {"color": "0.5", "linewidth": 0.8, "marker": marker, "markersize": 4}
        for agent, marker in zip(published, _BASELINE_MARKERS, strict=False)
    }
    legend += [(f"Dopamine {agent}: training returns", pen) for agent, pen in greys.items()]
    figure, (by_steps, by_time) = _canvas(tables.title(rivals), legend)
    seconds = {result: _median_seconds(cell) for result, cell in cells.items()}
    longest = max(clock[-1] for clock in seconds.values())
    units = [(3600, "hours"), (60, "minutes"), (1, "seconds")]
    unit, unit_name = next((u for u in units if longest >= 3 * u[0]), units[-1])
    for result, cell in cells.items():
        _draw(by_steps, cell.band, pens[result])
        _draw(by_time, cell.band._replace(x=seconds[result] / unit), pens[result])
    # Dopamine's 50 million steps would squeeze shorter runs into a corner.
    last = max(run.last_step for result in pens for run in result.runs)
    for agent, pen in greys.items():
        steps, returns = published[agent]
        shown = max(int(np.searchsorted(steps, last)) + 1, 2)
        by_steps.plot(steps[:shown], returns[:shown], markevery=shown // 12 + 1, zorder=1, **pen)
    by_steps.axvline(rivals[0].cells[0].step, color="0.3", linestyle=":", linewidth=1)
    by_steps.xaxis.set_major_formatter(EngFormatter(sep=""))
    by_steps.set(xlabel="steps", ylabel="return: IQM over runs")
    by_time.set(xlabel=f"wall time ({unit_name})")
    by_time.sharey(by_steps)
    by_steps.autoscale_view()
    for axes in (by_steps, by_time):
        axes.set_xlim(left=0)
    return figure


def column(rivals: Sequence[Result], arms: Sequence[Arm]) -> Figure:
    """The curves against steps alone, at the size of one of a page's two columns."""
    pens = _pens(rivals, arms)
    names = [shortened(name, 50) for name, _ in _legend(pens)]
    columns = 1 if max(map(len, names)) > 22 else 2
    figure = Figure(figsize=(3.25, 2.1 + 0.15 * -(-len(names) // columns)), layout="constrained")
    axes = figure.subplots()
    for result, pen in pens.items():
        _draw(axes, result.cells[0].band, pen | {"linewidth": 1.2})
    axes.set_title(shortened(tables.title(rivals), 40), size=9)
    axes.set_xlabel("steps", size=8)
    axes.set_ylabel("return (IQM)", size=8)
    axes.set_xlim(left=0)
    axes.tick_params(labelsize=7)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    handles = [Line2D([], [], **pen) for pen in pens.values()]
    figure.legend(
        handles, names, loc="outside lower center", ncols=columns, frameon=False, fontsize=7
    )
    return figure


def scores(rivals: Sequence[Result], arms: Sequence[Arm]) -> Figure:
    """Each arm's runs and interquartile mean, beside the performance profiles."""
    pens = _pens(rivals, arms)
    figure, (intervals, profiles) = _canvas(tables.title(rivals), _legend(pens))
    everything = np.concatenate([stratum for result in pens for stratum in result.strata])
    margin = (np.ptp(everything) or abs(everything[0]) or 1) / 30
    # A profile changes only at a score, so with few runs these thresholds give its exact shape.
    corners = np.unique(np.quantile(everything, np.linspace(0, 1, 300), method="nearest"))
    thresholds = np.array([corners[0] - margin, *corners, corners[-1] + margin])
    for row, (result, pen) in enumerate(pens.items()):
        colour, runs = pen["color"], np.concatenate(result.strata)
        intervals.plot(runs, np.full(len(runs), row + 0.25), "|", color=colour, alpha=0.6)
        if result.iqm.low is not None:
            bar = np.array(result.iqm[1:], float)
            intervals.plot(bar, [row, row], color=colour, lw=7, alpha=0.4, solid_capstyle="butt")
        intervals.plot(result.iqm.value, row, "o", color=colour)
        if len(pens) <= len(COLOURS):  # with more, there is no room between the rows
            name, beside = shortened(result.arm.label, 70), intervals.get_yaxis_transform()
            intervals.text(0.01, row - 0.2, name, transform=beside, size=7, color="0.25")
        _draw(profiles, estimates.profile(result.strata, thresholds), pen, stairs=True)
    suite = rivals[0].suite
    unit = f"{suite.adjective} score" if suite and rivals[0].task == POOLED else "score"
    intervals.set(xlabel=f"{unit}: IQM, 95% interval and runs", yticks=[])
    intervals.set_ylim(len(pens) - 0.3, -0.7)
    profiles.set(xlabel=f"{unit} τ", ylabel="share of runs above τ", ylim=(-0.03, 1.03))
    if rivals[0].task == POOLED and everything.max() > 10:  # some games reach 100 times the human
        for axes in (intervals, profiles):
            axes.set_xscale("symlog", linthresh=1)
            axes.xaxis.set_major_formatter("{x:g}")
    return figure


def _pens(rivals: Sequence[Result], arms: Sequence[Arm]) -> dict[Result, Pen]:
    """The results to draw. An arm looks the same in every figure, unless there are very many."""
    best = sorted(rivals, key=lambda result: -result.iqm.value)[:MOST_ARMS]
    shown = [result for result in rivals if result in best]
    order = arms if len(arms) <= len(COLOURS) * len(_DASHES) else [r.arm for r in shown]
    pens = {}
    for result in shown:
        dash, colour = divmod(order.index(result.arm), len(COLOURS))
        pens[result] = {"color": COLOURS[colour], "linestyle": _DASHES[dash]}
    return pens


def _legend(pens: dict[Result, Pen]) -> list[tuple[str, Pen]]:
    return [
        (result.arm.label + (": training returns" if result.scored_by == "training" else ""), pen)
        for result, pen in pens.items()
    ]


def _canvas(title: str, legend: Sequence[tuple[str, Pen]]) -> tuple[Figure, Sequence[Axes]]:
    """Two panels above a legend. The layout is fixed, since an automatic one draws all twice."""
    names = [shortened(name, 130) for name, _ in legend]
    columns = min(max(140 // (max(map(len, names)) + 10), 1), 4)
    below = 0.65 + 0.2 * -(-len(names) // columns)  # inches
    height = 3.2 + below
    figure = Figure(figsize=(10, height))
    margins = {"left": 0.08, "right": 0.98, "bottom": below / height, "top": 1 - 0.35 / height}
    panels = figure.subplots(1, 2, gridspec_kw=margins | {"wspace": 0.18})
    figure.suptitle(shortened(title, 100), y=1 - 0.08 / height)
    handles = [Line2D([], [], **pen) for _, pen in legend]
    figure.legend(handles, names, loc="lower center", ncols=columns, frameon=False)
    return figure, panels


def _median_seconds(cell: Cell) -> np.ndarray:
    """The first run in a process also compiles, which may take longer than all of another."""
    steps = cell.band.x
    clocks = [np.interp(steps, run.steps, run.iterations["seconds"].cumsum()) for run in cell.runs]
    return np.asarray(np.median(clocks, axis=0))


def _draw(axes: Axes, band: estimates.Band, pen: Pen, stairs: bool = False) -> None:
    if len(band.x) == 1:
        axes.vlines(band.x, band.low, band.high, color=pen["color"], alpha=0.3, linewidth=5)
        axes.plot(band.x, band.y, marker="o", **pen)
        return
    axes.plot(band.x, band.y, drawstyle="steps-post" if stairs else "default", **pen)
    axes.fill_between(
        band.x,
        band.low,
        band.high,
        step="post" if stairs else None,
        color=pen["color"],
        alpha=0.15,
        linewidth=0,
    )


def logged(rivals: Sequence[Result], arms: Sequence[Arm]) -> Figure | None:
    """A panel for each value that the arms logged on one task: its median over the runs."""
    pens = _pens(rivals, arms)
    edges = np.linspace(0, rivals[0].cells[0].step, _BINS + 1)
    curves: dict[str, dict[Result, list[np.ma.MaskedArray]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for result in pens:
        for run in result.runs:
            for tag, series in read_scalars(run.path).items():
                if not tag.endswith(_ELSEWHERE):
                    curves[tag][result].append(series.means(edges))
    tags = [*(tag for tag in _FIRST if tag in curves), *sorted(curves.keys() - set(_FIRST))]
    if not (tags := tags[:_MOST_PANELS]):
        return None
    rows = -(-len(tags) // _COLUMNS)
    figure = Figure(figsize=(10, 1.9 * rows + 0.25 * len(pens)), layout="constrained")
    for place, tag in enumerate(tags, 1):
        axes = figure.add_subplot(rows, _COLUMNS, place)
        for result, runs in curves[tag].items():
            median = np.ma.median(np.ma.stack(runs), axis=0)
            known = ~np.ma.getmaskarray(median)
            axes.plot(edges[1:][known], median[known], marker=".", markersize=2, **pens[result])
        axes.set(title=shortened(printable(tag), 32), xlim=(0, edges[-1] * 1.02))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    handles = [Line2D([], [], **pen) for pen in pens.values()]
    names = [shortened(result.arm.label, 60) for result in pens]
    figure.legend(handles, names, loc="outside lower center", ncols=2, frameon=False)
    return figure
