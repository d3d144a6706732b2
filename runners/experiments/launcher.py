"""Trains batch after batch of cells, follows them, and starts again those that fail."""

import contextlib
import math
import shlex
import sys
import textwrap
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from agents.errors import ConfigError, RunError
from runners.experiments import display, resources
from runners.experiments.attempt import MISTAKE, Attempt, Job, Status
from runners.experiments.cells import Cell, Recipe, State
from runners.experiments.child import SAVE_SECONDS
from runners.experiments.cluster import Cluster, RemoteAttempt
from runners.experiments.hparams import HParams
from runners.experiments.local import Local
from runners.experiments.request import Request
from runners.experiments.resources import Resources
from runners.run.results import restore_files
from runners.storage.folder import RunFolder, is_locked
from runners.system import signals
from runners.system.messages import say, warn

_TICK_SECONDS = 0.25
_LOOK_AHEAD = 32
"""How far down the queue a smaller cell may be taken from, to fill a gap."""


@dataclass
class _Running:
    """`first` is the time and the fraction when progress was first seen, after start-up."""

    attempt: Attempt | RemoteAttempt
    saved: tuple[int, int]
    began: float = field(default_factory=time.monotonic)
    first: tuple[float, float] | None = None


class Launcher:
    """Joins a cluster only when the first cell needs it. Make one with `opened`."""

    def __init__(self, request: Request, stack: contextlib.ExitStack) -> None:
        self._request = request
        self._stack = stack
        self._machines: Local | Cluster | None = None
        self._witness = request.base_dir.absolute() / ".shared"
        self._warned: set[str] = set()
        self._waiting: list[Cell] = []
        self._running: dict[Cell, _Running] = {}

    def keep_others_out(self) -> None:
        """For a command whose next runs depend on all that the folder holds."""
        with self._request.writing():
            self._stack.enter_context(RunFolder(self._request.base_dir).locked())

    def places(self, recipes: Sequence[Recipe]) -> int:
        """About how many cells of these can run at a time."""
        cores = max(map(resources.cores, recipes))
        room = sum(node.cores // cores for node in self._connect(recipes).nodes)
        return max(1, min(room, self._request.workers or room))

    def run(
        self, cells: Sequence[Cell], deadline: float = math.inf, in_order: bool = True
    ) -> list[int]:
        """Trains the cells that wait, at most until `time.monotonic()` is at `deadline`.

        Unless they go `in_order`, a process stays with the programs that it has compiled.
        Returns the signals that came.
        """
        for folder in (RunFolder(cell.path) for cell in cells if cell.state is State.DONE):
            # Unless it is in use, is read-only, or has no checkpoint to go by.
            with contextlib.suppress(ConfigError, RunError), folder.locked():
                restore_files(folder)
        hparams = HParams(cells)
        hparams.update()
        self._waiting = [cell for cell in cells if cell.state is State.WAITING]
        if not self._waiting:
            return []
        machines = self._connect([cell.recipe for cell in self._waiting])
        reserved, warnings = resources.reserve(self._waiting, machines.nodes, self._request)
        self._warn(warnings)
        with self._request.writing():
            self._witness.touch()
        say(f"Cells        {len(reserved)} to run, of {len(cells)}")
        with signals.deferred() as received, contextlib.closing(display.Monitor(cells)) as monitor:

            def tick(stop: bool) -> None:
                time.sleep(_TICK_SECONDS)
                for cell in list(self._running):
                    self._follow(cell, stop)
                hparams.update()
                monitor.update()

            try:
                while (self._waiting or self._running) and not received:
                    if time.monotonic() >= deadline:
                        break
                    self._start(machines, reserved, in_order)
                    tick(stop=False)
            finally:
                if received:
                    monitor.line("Saving every running cell.")
                limit = time.monotonic() + SAVE_SECONDS + 10
                while (self._running or _still_saving(cells)) and time.monotonic() < limit:
                    tick(stop=True)
        return received

    def run_round(self, cells: Sequence[Cell], deadline: float = math.inf) -> None:
        """For a command that goes on from the results. A diverged run is a result too."""
        received = self.run(cells, deadline, in_order=deadline < math.inf)
        for cell in cells:
            cell.note_divergence()
        if received:
            say("Stopped. The same command goes on from here.")
            sys.exit(128 + received[0])
        if problem := failures(cells):
            raise RunError(problem)
        for cell in cells:
            if (
                cell.state is State.DONE
                and RunFolder(cell.path).iterations_done() < cell.iterations
            ):
                raise ConfigError(
                    f"A callback has stopped {cell.name}, and only whole runs can be set against"
                    " each other. Have it return nothing."
                )

    def _connect(self, recipes: Sequence[Recipe]) -> Local | Cluster:
        if self._machines is None:
            if (address := self._request.ray_address) is None:
                self._machines = Local(resources.this_machine(recipes))
            else:
                self._machines = Cluster(address)
            self._stack.callback(self._machines.close)
            nodes = self._machines.nodes
            where = f"Ray at {address}; nodes: {len(nodes)}," if address else "this one;"
            say(
                f"Machines     {where} cores: {sum(n.cores for n in nodes)}, GPUs:"
                f" {sum(n.gpus for n in nodes):g}\n"
                f"TensorBoard  tensorboard --logdir {shlex.quote(str(self._request.base_dir))}"
            )
        return self._machines

    def _warn(self, messages: Sequence[str]) -> None:
        for message in messages:
            if message not in self._warned:
                self._warned.add(message)
                warn(message)

    def _start(
        self, machines: Local | Cluster, reserved: dict[Cell, Resources], in_order: bool
    ) -> None:
        passed_over = 0
        while passed_over < min(len(self._waiting), _LOOK_AHEAD):
            if len(self._running) == self._request.workers:
                return
            if isinstance(machines, Local) and not (in_order or passed_over):
                machines.sort(self._waiting)
            cell = self._waiting[passed_over]
            if attempt := machines.start(Job(cell, Path.cwd(), self._witness), reserved[cell]):
                self._running[cell] = _Running(attempt, cell.saved())
                self._waiting.remove(cell)
            else:
                passed_over += 1

    def _follow(self, cell: Cell, stop: bool) -> None:
        running = self._running[cell]
        status = running.attempt.poll(stop)
        if status.code is not None:
            del self._running[cell]
            if status.code == 0 and cell.pace is None:  # too short to be timed as it ran
                cell.pace = time.monotonic() - running.began - (cell.start_up or 0)
            self._settle(cell, status, running.saved, stop)
            return
        if not status.host:
            return
        now, fraction = time.monotonic(), cell.share(*cell.logged())
        if cell.state is State.RUNNING and fraction != cell.fraction:
            if running.first is None or fraction <= running.first[1]:
                running.first, cell.start_up = (now, fraction), now - running.began
            else:
                cell.pace = (now - running.first[0]) / (fraction - running.first[1])
        cell.state, cell.host, cell.fraction = State.RUNNING, status.host, fraction

    def _settle(self, cell: Cell, status: Status, before: tuple[int, int], stop: bool) -> None:
        saved, (_, code, error) = cell.saved(), status
        cell.fraction = cell.share(*saved)
        if code == 0 and saved[0] < cell.iterations and not RunFolder(cell.path).was_stopped():
            code, error = 1, "Its process exited before the run had finished."
        if code == 0:
            cell.state, cell.fraction, cell.error = State.DONE, 1.0, ""
        elif stop:
            cell.state = State.STOPPED if status.host else State.WAITING
        else:
            cell.failures = 1 if saved > before else cell.failures + 1
            cell.error = error
            certain = code == MISTAKE or cell.has_diverged  # a resume is exact
            if certain or cell.failures > self._request.retries:
                cell.state = State.FAILED
            else:
                cell.state = State.WAITING
                self._waiting.insert(0, cell)


def _still_saving(cells: Sequence[Cell]) -> bool:
    """A cell whose Ray worker was lost saves by itself."""
    unfinished = (cell for cell in cells if cell.state in (State.WAITING, State.STOPPED))
    return any(cell.host and is_locked(cell.path) for cell in unfinished)


@contextlib.contextmanager
def opened(request: Request) -> Iterator[Launcher]:
    """Between batches a signal ends the command, and unwinding ends whatever has been started."""
    with signals.handled_by(signals.leave), contextlib.ExitStack() as stack:
        yield Launcher(request, stack)


def failures(cells: Sequence[Cell]) -> str:
    """What went wrong in the cells that failed, if any did."""
    failed = [cell for cell in cells if cell.state is State.FAILED]
    if not failed:
        return ""
    lines = [f"{len(failed)} of {len(cells)} cells failed. The same command tries them again."]
    for cell in failed:
        lines.append(f"{cell.name} (see {cell.log})" if cell.log.exists() else cell.name)
        lines.append(textwrap.indent(cell.error, "  "))
    return "\n".join(lines)
