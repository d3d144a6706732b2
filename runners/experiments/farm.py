"""Trains batch after batch of cells on one Ray, which starts when the first of them needs it."""

import contextlib
import math
import shlex
import sys
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

from agents.errors import ConfigError, RunError
from runners.experiments import board, cluster, resources, table
from runners.experiments.cells import Cell, State
from runners.experiments.hparams import HParams
from runners.experiments.recipe import Recipe
from runners.experiments.request import Request
from runners.system import signals
from runners.system.messages import say, warn


class Farm:
    def __init__(self, request: Request, stack: contextlib.ExitStack) -> None:
        self._request = request
        self._stack = stack
        self._nodes: list[resources.Resources] = []
        self._warned: set[str] = set()

    def places(self, recipes: Sequence[Recipe]) -> int:
        """About how many cells of these can run at a time."""
        cells = [Cell(recipe, 0, f"{recipe.config}/{recipe.game}/", Path()) for recipe in recipes]
        cores = max(map(resources.cores, recipes))
        room = sum(node.cores // cores for node in self._connect(cells))
        return max(1, min(room, self._request.workers or room))

    def run(self, cells: Sequence[Cell], deadline: float = math.inf) -> list[int]:
        """Trains the cells that wait, at most until `time.monotonic()` is at `deadline`.

        Returns the signals that came.
        """
        hparams = HParams(cells)
        hparams.update()
        if not (missing := [cell for cell in cells if cell.state is State.WAITING]):
            return []
        reserved, warnings = resources.reserve(missing, self._connect(missing), self._request)
        from runners.experiments.scheduler import Scheduler

        for message in warnings:
            if message not in self._warned:
                warn(message)
        self._warned.update(warnings)
        with signals.deferred() as received, self._board() as shared:
            say(f"Cells        {len(missing)} to run, of {len(cells)}")
            with contextlib.closing(table.Monitor(cells)) as monitor:
                told = False

                def on_tick() -> None:
                    nonlocal told
                    if received and not told:
                        told = True
                        monitor.line("Saving every running cell.")
                    hparams.update()
                    monitor.update()

                Scheduler(reserved, shared, self._request).run(received, on_tick, deadline)
        return received

    def run_round(self, cells: Sequence[Cell], deadline: float = math.inf) -> None:
        """For a command that goes on from the results. A diverged run is a result too."""
        received = self.run(cells, deadline)
        for cell in cells:
            cell.note_divergence()
        if received:
            say("Stopped. The same command goes on from here.")
            sys.exit(128 + received[0])
        if problem := failures(cells):
            raise RunError(problem)

    def _connect(self, cells: Sequence[Cell]) -> list[resources.Resources]:
        if not self._nodes:
            address = self._request.ray_address
            machine = resources.this_machine(max(cell.recipe.local_gpus for cell in cells))
            if address is None:
                resources.reserve(cells, [machine], self._request)  # refuses sooner than Ray starts
            nodes = self._nodes = self._stack.enter_context(cluster.connected(address, machine))
            say(
                f"Ray          {address or 'a private Ray'}; nodes: {len(nodes)}, cores:"
                f" {sum(n.cores for n in nodes)}, GPUs: {sum(n.gpus for n in nodes):g}\n"
                f"TensorBoard  tensorboard --logdir {shlex.quote(str(self._request.base_dir))}"
            )
        return self._nodes

    @contextlib.contextmanager
    def _board(self) -> Iterator[board.Board]:
        with contextlib.ExitStack() as stack:
            with writing_to(self._request):
                shared = stack.enter_context(board.opened(self._request.base_dir))
            yield shared


@contextlib.contextmanager
def writing_to(request: Request) -> Iterator[None]:
    """Makes `--base_dir`, and names it if that or what follows fails."""
    try:
        request.base_dir.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise ConfigError(
            f"--base_dir: {request.base_dir} cannot be written: {error.strerror}. Choose another."
        ) from None


@contextlib.contextmanager
def opened(request: Request) -> Iterator[Farm]:
    """Between batches a signal ends the command, and unwinding ends whatever has been started."""
    with signals.handled_by(lambda number, _: sys.exit(128 + number)):
        stack = contextlib.ExitStack()
        try:
            yield Farm(request, stack)
        finally:
            with signals.deferred():  # so that a second Ctrl-C does not cut Ray's shutdown short
                stack.close()


def failures(cells: Sequence[Cell]) -> str:
    """What went wrong in the cells that failed, if any did."""
    failed = [cell for cell in cells if cell.state is State.FAILED]
    if not failed:
        return ""
    return (
        f"{len(failed)} of {len(cells)} cells failed. The same command tries them again."
        + "".join(
            f"\n{cell.name}{f' (see {cell.log})' if cell.log.exists() else ''}\n"
            + textwrap.indent(cell.error, "  ")
            for cell in failed
        )
    )
