"""The figures that show why a comparison came out as it did."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from runners.reporting import figures
from runners.reporting.answers import Answer
from runners.reporting.arms import Arm
from runners.reporting.scores import Result
from runners.reporting.words import printable, shortened
from runners.storage.curves import read_scalars

_FIRST = ("Train/TDError", "Train/GradientNorm", "Eval/QMinusReturn", "Train/MeanQ")
_ELSEWHERE = ("Episodes", "Returns", "EpisodeReturn", "StepsPerSecond")
_MOST_PANELS = 16
_COLUMNS = 4
_BINS = 40


def effects(answer: Answer) -> Figure:
    """Each effect with its interval, over the margin."""
    rows, margin = answer.effects, answer.yardstick.margin
    figure = Figure(figsize=(10, 0.8 + 0.26 * len(rows)), layout="constrained")
    axes = figure.subplots()
    axes.axvspan(-margin, margin, color="#009e73", alpha=0.12, linewidth=0)
    axes.axvline(0, color="0.3", linewidth=1)
    for row, effect in enumerate(rows.values()):
        colour, width = ("0.45", 2) if row else ("#0072b2", 5)
        axes.plot(effect[1:], [row, row], color=colour, linewidth=width, solid_capstyle="butt")
        axes.plot(effect.value, row, "o", color=colour, markersize=width + 4)
    axes.set_yticks(range(len(rows)), [shortened(printable(name), 50) for name in rows])
    axes.set(ylim=(len(rows) - 0.4, -0.6), xlabel="arm minus reference; the band is the margin")
    axes.grid(False, axis="y")
    return figure


def logged(rivals: Sequence[Result], arms: Sequence[Arm]) -> Figure | None:
    """A panel for each value that the arms logged on one task: its median over the runs."""
    pens = figures.pens_for(rivals, arms)
    edges = np.linspace(0, rivals[0].cells[0].step, _BINS + 1)
    curves: dict[str, dict[Result, list[np.ma.MaskedArray]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for result in pens:
        for run in result.runs:
            for tag, points in read_scalars(run.path).items():
                if not tag.endswith(_ELSEWHERE):
                    steps, values = points[np.isfinite(points[:, 1])].T
                    totals, counts = (
                        np.histogram(steps, edges, weights=w)[0] for w in (values, None)
                    )
                    curves[tag][result].append(np.ma.divide(totals, counts))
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
