"""One sweep command from start to end: check every cell, run those that are missing, report."""

import math
import os
import shlex
from collections.abc import Sequence

from agents.errors import ConfigError, RunError
from runners.config import files
from runners.experiments import cluster, farm, resources, table
from runners.experiments.cells import Cell, State, lay_out, take_stock
from runners.experiments.forking import in_fork
from runners.experiments.recipe import Recipe
from runners.experiments.request import Request, axes, gin_files
from runners.system import runtime
from runners.system.messages import note, say, warn

MAX_CELLS = 100_000


def sweep(request: Request) -> int:
    """Returns the exit status."""
    with farm.opened(request) as machines:
        check_quickly(request)
        cells = _plan(request)
        missing = [cell for cell in cells if cell.state is not State.DONE]
        if request.dry_run:
            _list(cells, missing, request)
            return 0
        received = machines.run(cells)
    if received:
        if problem := farm.failures(cells):
            warn(problem)
        say("Stopped. The same command resumes the sweep.")
        return 128 + received[0]
    if problem := farm.failures(cells):
        raise RunError(problem)
    folder = request.base_dir
    report = shlex.join(["gimlet", "report", str(folder), f"--out={folder / 'report'}"])
    say(f"Every cell is {'' if missing else 'already '}finished. To compare them: {report}")
    return 0


def check_quickly(request: Request, flag: str = "--configs") -> None:
    """The mistakes that show without TensorFlow."""
    sizes = [len(axis) for axis in (request.configs, request.games, request.seeds) if axis]
    size = math.prod([*sizes, *map(len, axes(request.vary))])
    if size > MAX_CELLS:
        raise ConfigError(
            f"This grid has {size:,} cells, over the limit of {MAX_CELLS:,}. Try fewer values."
        )
    for config in request.configs:
        try:
            files.read(gin_files(config), request.gin_bindings)
        except ConfigError as error:
            raise ConfigError(str(error).replace("--gin_files:", f"{flag}:", 1)) from None
    path = request.base_dir.absolute()
    existing = next(folder for folder in (path, *path.parents) if os.path.lexists(folder))
    if not os.path.isdir(existing):
        raise ConfigError(f"--base_dir: {existing} is not a folder. Choose another.")
    if os.path.exists(path / "run.json"):
        raise ConfigError(f"--base_dir: {request.base_dir} holds a single run. Choose another.")
    if not request.dry_run:
        cluster.require_ray()
        if request.ray_address is not None:
            cluster.check_address(request.ray_address)


def checked(request: Request) -> list[Recipe]:
    """Call it in a fork, so that the command does not hold TensorFlow for days."""
    runtime.import_tensorflow()
    from runners.experiments import building

    return building.check(request)


def pass_on_messages(recipes: Sequence[Recipe]) -> None:
    for message in dict.fromkeys(f"{r.config}: {text}" for r in recipes for text in r.notes):
        note(message)
    for message in dict.fromkeys(f"{r.config}: {text}" for r in recipes for text in r.warnings):
        warn(message)


def _plan(request: Request) -> list[Cell]:
    recipes = in_fork(lambda: checked(request))
    cells = lay_out(recipes, request.seeds, request.base_dir)
    changed = sorted({module for cell in cells for module in take_stock(cell)})
    pass_on_messages(recipes)
    if changed:
        warn(
            f"These have changed since some of the cells ran: {', '.join(changed)}. Finished cells"
            " keep the results of the old ones. Choose another --base_dir to run them all again."
        )
    return cells


def _list(cells: Sequence[Cell], missing: Sequence[Cell], request: Request) -> None:
    if missing and request.ray_address is None:
        machine = resources.this_machine(max(cell.recipe.local_gpus for cell in cells))
        for message in resources.reserve(missing, [machine], request)[1]:
            warn(message)
    rows = [("Cell", "State", "Cores", "Memory")]
    for cell in cells:
        started = cell.state is State.WAITING and cell.fraction
        state = f"{cell.fraction:.0%} done" if started else cell.state
        memory = resources.memory(cell.recipe, request)[1]
        rows.append((cell.name, state, str(resources.cores(cell.recipe)), f"{memory / 1e9:.1f} GB"))
    say(f"{table.columns(rows)}\n{table.summary(cells)}")
