"""What a person sees of the cells: a live table, or plain lines in a log file."""

import collections
import statistics
import sys
import time
from collections.abc import Sequence

from rich.console import Console, Group
from rich.live import Live
from rich.table import Column, Table
from rich.text import Text

from runners.experiments.cells import Cell, State
from runners.system.messages import PLAIN_SECONDS, duration, say

_STYLES = {State.RUNNING: "cyan", State.FAILED: "red", State.STOPPED: "yellow", State.DONE: "green"}


def seconds_left(cells: Sequence[Cell]) -> dict[Cell, float]:
    """For each unfinished cell, at its own pace, or else its other seeds', or else all cells'.

    One that has yet to make progress takes the others' start-up too.
    """
    paces: dict[int, list[float]] = {}
    for cell in cells:
        if cell.pace is not None:
            paces.setdefault(id(cell.recipe), []).append(cell.pace)
    if not paces:
        return {}
    typical = {recipe: statistics.fmean(seen) for recipe, seen in paces.items()}
    overall = statistics.fmean(typical.values())
    start_up = statistics.median([cell.start_up for cell in cells if cell.start_up] or [0])
    return {
        cell: (1 - cell.fraction) * (cell.pace or typical.get(id(cell.recipe), overall))
        + (0 if cell.start_up else start_up)
        for cell in cells
        if cell.state in (State.RUNNING, State.WAITING)
    }


def total_seconds(left: dict[Cell, float]) -> float | None:
    """Until the last cell ends, if each waiting cell takes the first place that comes free."""
    places = [seconds for cell, seconds in left.items() if cell.state is State.RUNNING]
    if not places:
        return None
    for cell, seconds in left.items():
        if cell.state is State.WAITING:
            places[places.index(min(places))] += seconds
    return max(places)


def summary(cells: Sequence[Cell]) -> str:
    counts = collections.Counter(cell.state for cell in cells)
    parts = [f"{counts.pop(State.DONE, 0)} of {len(cells)} done"]
    parts += [f"{counts[state]} {state}" for state in State if counts[state]]
    if (seconds := total_seconds(seconds_left(cells))) is not None:
        parts.append(f"about {duration(seconds)} left")
    return ", ".join(parts)


def columns(rows: Sequence[Sequence[str]]) -> str:
    """Plain text, in which no name is ever cut short."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)) for row in rows)
    return "\n".join(line.rstrip() for line in lines)


def render(cells: Sequence[Cell], height: int) -> Group:
    """Running and failed cells come first, since the screen may not hold them all."""
    left = seconds_left(cells)
    headings = (Column(name, no_wrap=True) for name in ("State", "Done", "Left", "Node"))
    table = Table(Column("Cell", overflow="fold"), *headings, box=None, pad_edge=False)
    shown = sorted(cells, key=lambda cell: list(State).index(cell.state))[: max(height - 4, 1)]
    for cell in shown:
        running = cell.state is State.RUNNING
        table.add_row(
            Text(cell.name),
            Text(cell.state, _STYLES.get(cell.state, "")),
            f"{cell.fraction:4.0%}",
            duration(left[cell]) if running and cell in left else "",
            Text(cell.host if running else ""),
        )
    more = [Text(f"and {len(cells) - len(shown)} more")] if len(shown) < len(cells) else []
    return Group(table, *more, Text(summary(cells)))


class Monitor:
    """Call `update` often, and `close` at the end."""

    def __init__(self, cells: Sequence[Cell]) -> None:
        self._cells = cells
        self._states = {cell: cell.state for cell in cells}
        self._due = time.monotonic() + PLAIN_SECONDS
        self._live = None
        console = Console()
        if sys.stdout.isatty() and not console.is_dumb_terminal:
            self._live = Live(console=console, auto_refresh=False)
            self._live.start()

    def update(self) -> None:
        for cell in self._cells:
            if self._states[cell] is not cell.state:
                self._states[cell] = cell.state
                self._announce(cell)
        if self._live is not None:
            self._live.update(render(self._cells, self._live.console.height), refresh=True)
        elif time.monotonic() >= self._due:
            self._due = time.monotonic() + PLAIN_SECONDS
            say(summary(self._cells))

    def line(self, text: str) -> None:
        if self._live is not None:
            self._live.console.print(Text(text))
        else:
            say(text)

    def close(self) -> None:
        self.update()
        if self._live is not None:
            self._live.stop()
        else:
            say(summary(self._cells))

    def _announce(self, cell: Cell) -> None:
        if cell.state in (State.WAITING, State.FAILED):
            event = "failed" if cell.state is State.FAILED else "will start again"
            self.line(f"{cell.name}: {event}. {next(iter(cell.error.splitlines()), '')}")
        elif self._live is None:
            detail = {State.RUNNING: f" on {cell.host}", State.STOPPED: f" at {cell.fraction:.0%}"}
            self.line(f"{cell.name}: {cell.state}{detail.get(cell.state, '')}")
