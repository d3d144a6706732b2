"""One sweep command from start to end: check every cell, run those that are missing, report."""

import shlex
from collections.abc import Sequence

from agents.errors import ConfigError, RunError
from runners.experiments import display, launcher, layout, planning, resources
from runners.experiments.cells import SCHEDULE, Cell, State, kept_warnings
from runners.experiments.request import Request
from runners.storage.folder import RunFolder
from runners.system.messages import say, warn


def sweep(request: Request) -> int:
    """Returns the exit status."""
    with launcher.opened(request) as machines:
        planning.check_quickly(request)
        recipes = planning.in_fork(planning.build, request)
        cells = layout.grid(recipes, request.seeds, request.base_dir)
        for cell in cells:
            cell.take_stock()
        _refuse_mixed_schedules(cells)
        planning.pass_on_messages(recipes)
        missing = [cell for cell in cells if cell.state is not State.DONE]
        if request.dry_run:
            _list(cells, missing, request)
            return 0
        received = machines.run(cells)
    for message in kept_warnings(cells):
        warn(message)
    problem = launcher.failures(cells)
    if received:
        if problem:
            warn(problem)
        say("Stopped. The same command resumes the sweep.")
        return 128 + received[0]
    if problem:
        raise RunError(problem)
    folder = request.base_dir
    report = shlex.join(["gimlet", "report", str(folder), f"--out={folder / 'report'}"])
    say(f"Every cell is {'' if missing else 'already '}finished. To compare them: {report}")
    return 0


def _refuse_mixed_schedules(cells: Sequence[Cell]) -> None:
    """A run that is extended keeps its schedules, and a new one beside it would get longer ones."""
    fresh = [cell for cell in cells if not cell.fraction]
    for cell in cells:
        if not (fresh and cell.fraction):
            continue
        kept = RunFolder(cell.path).settings().get(SCHEDULE, "None")
        if kept not in ("None", cell.recipe.identity.settings.get(SCHEDULE)):
            raise ConfigError(
                f"{cell.name} keeps the schedules that it began with, and {fresh[0].name} would"
                f" get others. Bind {SCHEDULE} = {kept}, or choose another --base_dir."
            )


def _list(cells: Sequence[Cell], missing: Sequence[Cell], request: Request) -> None:
    if missing and request.ray_address is None:
        machine = resources.this_machine([cell.recipe for cell in cells])
        for message in resources.reserve(missing, [machine], request)[1]:
            warn(message)
    rows = [("Cell", "State", "Cores", "Memory")]
    for cell in cells:
        started = cell.state is State.WAITING and cell.fraction
        state = f"{cell.fraction:.0%} done" if started else cell.state
        memory = resources.memory(cell.recipe, request)[1]
        rows.append((cell.name, state, str(resources.cores(cell.recipe)), f"{memory / 1e9:.1f} GB"))
    say(f"{display.columns(rows)}\n{display.summary(cells)}")
