"""Effects with their intervals, and scores against a setting."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from runners.reporting.answers import Answer
from runners.reporting.figures import COLOURS
from runners.reporting.words import printable, shortened
from runners.statistics.effects import Effect, mean_of

_COLUMNS = 3


class Point(NamedTuple):
    """`settings` holds gin text. Points of one `series` that differ in one setting are joined."""

    series: str
    settings: dict[str, str]
    score: Effect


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


def varied(answers: Sequence[Answer]) -> Figure | None:
    """The arms of `--vary`, with the reference as a line."""
    scored = [each for each in answers if each.seeds and each.question.varied]
    if not scored:
        return None
    points = [Point(a.question.family, a.question.varied, mean_of(a.scores[0])) for a in scored]
    figure = against_settings(points, "score", joined=True)
    longest = max(scored, key=lambda each: each.seeds)
    reference = mean_of(longest.scores[1])
    for axes in figure.axes:
        axes.axhline(reference.value, color="0.3", label=printable(longest.question.reference))
        if not reference.is_provisional:
            axes.axhspan(reference.low, reference.high, color="0.3", alpha=0.12, linewidth=0)
        axes.legend(fontsize=7)
    return figure


def against_settings(points: Sequence[Point], unit: str, joined: bool = False) -> Figure:
    """A panel for each setting."""
    keys = list(dict.fromkeys(key for point in points for key in point.settings))
    rows, columns = -(-len(keys) // _COLUMNS), min(len(keys), _COLUMNS)
    figure = Figure(figsize=(10, 3.2 * rows), layout="constrained")
    for place, key in enumerate(keys, 1):
        axes = figure.add_subplot(rows, columns, place)
        axes.set(xlabel=printable(key), ylabel=f"{unit}: mean and 95% interval")
        own = [point for point in points if key in point.settings]
        position = _lay_out(axes, [point.settings[key] for point in own])
        lines = defaultdict(list)
        for point in own:
            others = [f"{k}={text}" for k, text in point.settings.items() if joined and k != key]
            name = shortened(printable(", ".join([point.series, *others])), 50)
            lines[name].append((position[point.settings[key]], *point.score))
        for number, (name, line) in enumerate(lines.items()):
            x, y, low, high = np.array(sorted(line)).T
            colour = COLOURS[number % len(COLOURS)]
            axes.plot(x, y, "o-" if joined else "o", color=colour, label=name)
            axes.vlines(x, np.ma.masked_invalid(low), np.ma.masked_invalid(high), color=colour)
    return figure


def _lay_out(axes: Axes, texts: Sequence[str]) -> dict[str, float]:
    """Where each value lies on the x axis."""
    try:
        numbers = {text: float(text) for text in texts}
    except ValueError:
        names = list(dict.fromkeys(texts))
        axes.set_xticks(range(len(names)), [shortened(printable(name), 20) for name in names])
        return {name: float(place) for place, name in enumerate(names)}
    if 0 < min(numbers.values()) * 20 <= max(numbers.values()):
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
    return numbers
