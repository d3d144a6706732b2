"""Hands cells to Ray, follows them, and starts again those that fail."""

import collections
import itertools
import math
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray

from runners.experiments import task
from runners.experiments.board import Board
from runners.experiments.cells import Cell, State
from runners.experiments.child import SAVE_SECONDS
from runners.experiments.request import Request
from runners.experiments.resources import Resources
from runners.storage.folder import NO_LOCK, is_locked

_TICK_SECONDS = 0.5
_MOST_QUEUED = 32
"""Tasks that wait in Ray for room. The other cells wait here, and so keep their order."""

# Retries are counted here, where a failed run and a lost worker look alike.
_attempt = ray.remote(max_retries=0, max_calls=0)(task.attempt)


@dataclass
class _Attempt:
    """`first` is the time and the fraction when progress was first seen, after start-up."""

    cell: Cell
    ticket: int
    saved: tuple[int, int]
    first: tuple[float, float] | None = None


class Scheduler:
    """Keeps each cell's state up to date, until all have ended, a signal has come or time is up."""

    def __init__(self, reserved: dict[Cell, Resources], board: Board, request: Request) -> None:
        self._reserved = reserved
        self._board = board
        self._request = request
        self._waiting = collections.deque(reserved)
        self._attempts: dict[Any, _Attempt] = {}
        self._tickets = itertools.count()
        self._working_folder = Path.cwd()

    def run(
        self, signals: Sequence[int], on_tick: Callable[[], None], deadline: float = math.inf
    ) -> None:
        try:
            while (self._waiting or self._attempts) and not signals and time.monotonic() < deadline:
                self._submit()
                for attempt, outcome in self._collect():
                    self._settle(attempt, outcome, stopping=bool(signals))
                on_tick()
        finally:
            self._stop(on_tick)

    def _submit(self) -> None:
        queued = sum(attempt.cell.state is State.WAITING for attempt in self._attempts.values())
        room = min(len(self._waiting), _MOST_QUEUED - queued)
        if self._request.workers:
            room = min(room, self._request.workers - len(self._attempts))
        for _ in range(room):
            cell = self._waiting.popleft()
            attempt = _Attempt(cell, next(self._tickets), cell.saved())
            self._board.offer(attempt.ticket)
            cores, memory, gpus = self._reserved[cell]
            remote = _attempt.options(num_cpus=cores, memory=memory, num_gpus=gpus)
            self._attempts[remote.remote(self._job(attempt))] = attempt

    def _job(self, attempt: _Attempt) -> task.Job:
        cell, recipe = attempt.cell, attempt.cell.recipe
        # Ray changes these two. A cell gets what a run that was started here by hand would.
        environment = {name: os.environ.get(name) for name in ("OMP_NUM_THREADS", "PYTHONPATH")}
        environment[NO_LOCK] = os.environ.get(NO_LOCK)
        environment["RAY_AUTH_TOKEN"] = None
        if not self._reserved[cell].gpus:
            environment["CUDA_VISIBLE_DEVICES"] = ""
        return task.Job(
            board=self._board,
            ticket=attempt.ticket,
            folder=self._working_folder / cell.path,
            log=self._working_folder / cell.log,
            seed=cell.seed,
            working_folder=self._working_folder,
            arguments=recipe.arguments,
            originals=recipe.originals,
            copies={"config.gin": recipe.config_text.encode(), **recipe.modules},
            environment=environment,
        )

    def _collect(self) -> list[tuple[_Attempt, task.Outcome]]:
        """Waits for a moment. Returns the attempts that have ended."""
        references = list(self._attempts)
        ended, _ = ray.wait(references, num_returns=len(references), timeout=_TICK_SECONDS)
        for attempt in self._attempts.values():
            self._follow(attempt)
        return [(self._attempts.pop(reference), _outcome(reference)) for reference in ended]

    def _follow(self, attempt: _Attempt) -> None:
        cell = attempt.cell
        if cell.state is State.WAITING:
            if not (host := self._board.host(attempt.ticket)):
                return
            cell.state, cell.host = State.RUNNING, host
            cell.fraction = cell.share(*cell.logged())  # the log may be ahead of the checkpoint
        now, fraction = time.monotonic(), cell.share(*cell.logged())
        if fraction == cell.fraction:
            return
        if attempt.first is None or fraction <= attempt.first[1]:
            attempt.first = now, fraction
        else:
            cell.pace = (now - attempt.first[0]) / (fraction - attempt.first[1])
        cell.fraction = fraction

    def _settle(self, attempt: _Attempt, outcome: task.Outcome, stopping: bool) -> None:
        cell, saved = attempt.cell, attempt.cell.saved()
        cell.fraction = cell.share(*saved)
        if outcome.status == 0 and saved[0] < cell.recipe.iterations:
            outcome = task.Outcome(1, "Its process exited before the run had finished.")
        if outcome.status == 0:
            cell.state, cell.fraction, cell.error = State.DONE, 1.0, ""
        elif stopping:
            cell.state = State.STOPPED
        else:
            cell.failures = 1 if saved > attempt.saved else cell.failures + 1
            cell.error = outcome.error
            certain = outcome.status == task.MISTAKE or cell.has_diverged  # a resume is exact
            if certain or cell.failures > self._request.retries:
                cell.state = State.FAILED
            else:
                cell.state = State.WAITING
                self._waiting.appendleft(cell)

    def _stop(self, on_tick: Callable[[], None]) -> None:
        """Has every running cell save and end, on whatever node, and waits for that."""
        self._board.stop()
        self._attempts = {r: a for r, a in self._attempts.items() if self._board.host(a.ticket)}
        deadline = time.monotonic() + SAVE_SECONDS + 10
        while self._attempts and time.monotonic() < deadline:
            for attempt, outcome in self._collect():
                self._settle(attempt, outcome, stopping=True)
            on_tick()
        # A child whose worker was lost saves by itself.
        for cell in self._reserved:
            if cell.host and cell.state in (State.WAITING, State.STOPPED):
                while is_locked(cell.path) and time.monotonic() < deadline:
                    time.sleep(_TICK_SECONDS)


def _outcome(reference: Any) -> task.Outcome:
    try:
        outcome: task.Outcome = ray.get(reference)
    except ray.exceptions.RayTaskError as error:
        return task.Outcome(1, f"It could not be run: {error.cause}")
    except ray.exceptions.OutOfMemoryError:
        return task.Outcome(
            1,
            "Ray's memory monitor killed it, since its node was nearly out of memory. Raise"
            " --gb_per_cell, lower --workers, or start Ray with RAY_memory_monitor_refresh_ms=0.",
        )
    except ray.exceptions.RayError as error:
        return task.Outcome(1, f"Its Ray worker was lost ({type(error).__name__}).")
    return outcome
