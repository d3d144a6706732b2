"""One sweep command from start to end: check every cell, run those that are missing, report."""

import contextlib
import math
import os
import shlex
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path

from agents.errors import ConfigError, RunError
from runners.config import files
from runners.sweeping import board, cluster, resources, table
from runners.sweeping.cells import Cell, State, lay_out, take_stock
from runners.sweeping.forking import in_fork
from runners.sweeping.hparams import HParams
from runners.sweeping.recipe import Recipe
from runners.sweeping.request import Request, axes, gin_files
from runners.system import signals
from runners.system.messages import note, say, warn

MAX_CELLS = 100_000


def sweep(request: Request) -> int:
    """Returns the exit status."""
    # Unwinding ends whatever has been started.
    with signals.handled_by(lambda number, _: sys.exit(128 + number)):
        _check_quickly(request)
        cells = _plan(request)
        missing = [cell for cell in cells if cell.state is not State.DONE]
        machine = resources.this_machine(max(cell.recipe.local_gpus for cell in cells))
        if missing and request.ray_address is None:
            _, warnings = resources.reserve(missing, [machine], request)
            for message in warnings if request.dry_run else ():
                warn(message)
        if request.dry_run:
            _list(cells, request)
            return 0
        HParams(cells).update()
        received = _run(cells, missing, machine, request) if missing else []
    return _conclude(cells, missing, received, request.base_dir)


def _check_quickly(request: Request) -> None:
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
            raise ConfigError(str(error).replace("--gin_files:", "--configs:", 1)) from None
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


def _plan(request: Request) -> list[Cell]:
    def check() -> list[Recipe]:
        from runners.sweeping import checking

        return checking.check(request)

    recipes = in_fork(check)  # so that this process does not hold TensorFlow for days
    cells = lay_out(recipes, request.seeds, request.base_dir)
    changed = sorted({module for cell in cells for module in take_stock(cell)})
    for message in dict.fromkeys(f"{r.config}: {text}" for r in recipes for text in r.notes):
        note(message)
    for message in dict.fromkeys(f"{r.config}: {text}" for r in recipes for text in r.warnings):
        warn(message)
    if changed:
        warn(
            f"These have changed since some of the cells ran: {', '.join(changed)}. Finished cells"
            " keep the results of the old ones. Choose another --base_dir to run them all again."
        )
    return cells


def _list(cells: Sequence[Cell], request: Request) -> None:
    rows = [("Cell", "State", "Cores", "Memory")]
    for cell in cells:
        started = cell.state is State.WAITING and cell.fraction
        state = f"{cell.fraction:.0%} done" if started else cell.state
        memory = resources.memory(cell.recipe, request)[1]
        rows.append((cell.name, state, str(resources.cores(cell.recipe)), f"{memory / 1e9:.1f} GB"))
    say(f"{table.columns(rows)}\n{table.summary(cells)}")


def _run(
    cells: Sequence[Cell], missing: Sequence[Cell], machine: resources.Resources, request: Request
) -> list[int]:
    """Returns the signals that came."""
    with contextlib.ExitStack() as outer, contextlib.ExitStack() as stack:
        nodes = stack.enter_context(cluster.connected(request.ray_address, machine))
        from runners.sweeping.scheduler import Scheduler

        reserved, warnings = resources.reserve(missing, nodes, request)
        for message in warnings:
            warn(message)
        # Left last, so that a second Ctrl-C does not cut Ray's shutdown short.
        received = outer.enter_context(signals.deferred())
        try:
            request.base_dir.mkdir(parents=True, exist_ok=True)
            shared = stack.enter_context(board.opened(request.base_dir))
        except OSError as error:
            raise ConfigError(
                f"--base_dir: {request.base_dir} cannot be written: {error.strerror}. Choose"
                " another."
            ) from None
        where = "a private Ray" if request.ray_address is None else request.ray_address
        gpus = sum(node.gpus for node in nodes)
        say(
            f"Cells        {len(missing)} to run, of {len(cells)}\n"
            f"Ray          {where}; nodes: {len(nodes)}, cores: {sum(n.cores for n in nodes)},"
            f" GPUs: {gpus:g}\n"
            f"TensorBoard  tensorboard --logdir {shlex.quote(str(request.base_dir))}"
        )
        monitor = stack.enter_context(contextlib.closing(table.Monitor(cells)))
        hparams, told = HParams(cells), False

        def on_tick() -> None:
            nonlocal told
            if received and not told:
                told = True
                monitor.line("Saving every running cell.")
            hparams.update()
            monitor.update()

        Scheduler(reserved, shared, request).run(received, on_tick)
    return received


def _conclude(
    cells: Sequence[Cell], ran: Sequence[Cell], received: Sequence[int], base_dir: Path
) -> int:
    failed = [cell for cell in cells if cell.state is State.FAILED]
    reports = "".join(
        f"\n{cell.name}{f' (see {cell.log})' if cell.log.exists() else ''}\n"
        + textwrap.indent(cell.error, "  ")
        for cell in failed
    )
    failures = f"{len(failed)} of {len(cells)} cells failed. The same command tries them again."
    if received:
        if failed:
            warn(failures + reports)
        say("Stopped. The same command resumes the sweep.")
        return 128 + received[0]
    if failed:
        raise RunError(failures + reports)
    report = shlex.join(["gimlet", "report", str(base_dir), f"--out={base_dir / 'report'}"])
    say(f"Every cell is {'' if ran else 'already '}finished. To compare them: {report}")
    return 0
