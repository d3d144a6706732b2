"""What each cell reserves, and whether any node has that much."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from agents.errors import ConfigError
from runners.experiments.cells import Cell, Recipe
from runners.experiments.request import Request
from runners.reporting.words import counted
from runners.system import machine

PROCESS_BYTES = 1e9
"""Python, TensorFlow and the networks."""
WORKER_BYTES = 1e8
"""Each further process that steps environments."""
CELLS_TO_A_GPU = 4


class Resources(NamedTuple):
    """What a node has, or what a cell reserves. Memory is in bytes."""

    cores: int
    memory: int
    gpus: float = 0


def this_machine(recipes: Sequence[Recipe]) -> Resources:
    gpus = max(recipe.local_gpus for recipe in recipes)
    return Resources(machine.cores(), machine.memory_free(), gpus)


def cores(recipe: Recipe) -> int:
    """Without overlap the networks wait while the environments step, so the two share cores."""
    return (sum if recipe.overlap else max)((recipe.threads, recipe.workers))


def memory(recipe: Recipe, request: Request) -> tuple[int, int]:
    """The least and the most bytes that a cell will take."""
    if request.gb_per_cell is not None:
        return round(request.gb_per_cell * 1e9), round(request.gb_per_cell * 1e9)
    fixed = PROCESS_BYTES + WORKER_BYTES * (recipe.workers - (not recipe.overlap))
    least, most = recipe.replay_bytes
    return round(fixed + least), round(fixed + most)


def gpu_share(cells: Sequence[Cell], nodes: Sequence[Resources], request: Request) -> float:
    """The largest share that lets all the cells that could run at a time do so."""
    gpus = sum(node.gpus for node in nodes)
    if request.gpus_per_cell and not gpus:
        raise ConfigError(
            "--gpus_per_cell: there is no GPU that the cells could use. Leave this flag out."
        )
    if request.gpus_per_cell is not None or not gpus:
        return request.gpus_per_cell or 0
    smallest = min(cores(cell.recipe) for cell in cells)
    room = sum(node.cores // smallest for node in nodes if node.gpus)
    at_a_time = max(1, min(len(cells), room, request.workers or int(CELLS_TO_A_GPU * gpus)))
    # Rounded down to Ray's precision, so that three thirds fit.
    return math.floor(1e4 / math.ceil(at_a_time / gpus)) / 1e4


def reserve(
    cells: Sequence[Cell], nodes: Sequence[Resources], request: Request
) -> tuple[dict[Cell, Resources], list[str]]:
    """Refuses a cell that no node could ever run. Also returns warnings."""
    share = gpu_share(cells, nodes, request)
    nodes = [node for node in nodes if node.gpus >= share]
    where = "the largest node has" if request.ray_address else "this machine has"
    reserved, warnings = {}, {}
    for cell in cells:
        name, needed = cell.name.rpartition("/")[0], cores(cell.recipe)
        fitting = [node for node in nodes if node.cores >= needed]
        if not fitting:
            most_cores = max((node.cores for node in nodes), default=0)
            advice = "Lower Runner.threads and Runner.workers." if most_cores else "Add a node."
            raise ConfigError(
                f"{name} needs {counted(needed, 'core')}, and {where} {most_cores}. {advice}"
            )
        (least, most), room = memory(cell.recipe, request), max(node.memory for node in fitting)
        if least > room:
            setting = "--gb_per_cell" if request.gb_per_cell else "ReplayBuffer.replay_capacity"
            raise ConfigError(
                f"{name} needs at least {least / 1e9:.1f} GB of memory, and {where}"
                f" {room / 1e9:.1f} GB for it. Lower {setting}."
            )
        if most > room:
            warnings[name] = (
                f"{name} may need up to {most / 1e9:.1f} GB of memory, and {where}"
                f" {room / 1e9:.1f} GB for it. Each of its cells reserves all of that."
            )
        reserved[cell] = Resources(needed, min(most, room), share)
    return reserved, list(warnings.values())
