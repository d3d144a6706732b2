"""The time left, from the speed that the cells have shown."""

import statistics
from collections.abc import Sequence

from runners.experiments.cells import Cell, State


def seconds_left(cells: Sequence[Cell]) -> dict[Cell, float]:
    """For each unfinished cell, at its own pace, or else its other seeds', or else all cells'."""
    paces: dict[int, list[float]] = {}
    for cell in cells:
        if cell.pace is not None:
            paces.setdefault(id(cell.recipe), []).append(cell.pace)
    if not paces:
        return {}
    typical = {recipe: statistics.fmean(seen) for recipe, seen in paces.items()}
    overall = statistics.fmean(typical.values())
    return {
        cell: (1 - cell.fraction) * (cell.pace or typical.get(id(cell.recipe), overall))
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
