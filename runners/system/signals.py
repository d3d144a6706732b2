"""The signals on which a run saves and stops."""

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any

STOPPING = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1)


def heeded() -> list[signal.Signals]:
    """All of those, but for a hang-up under `nohup`."""
    nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    return [number for number in STOPPING if not (nohup and number == signal.SIGHUP)]


@contextlib.contextmanager
def handled_by(handler: Callable[[int, Any], None]) -> Iterator[None]:
    numbers = heeded() if threading.current_thread() is threading.main_thread() else []
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous)


def exiting_at_once() -> contextlib.AbstractContextManager[None]:
    """For start-up, when there is nothing to save. An exception could get lost in an import."""
    return handled_by(lambda number, _: os._exit(128 + number))


@contextlib.contextmanager
def deferred() -> Iterator[list[int]]:
    """Only collects the signals, for a loop to act on between two steps."""
    received: list[int] = []
    with handled_by(lambda number, _: received.append(number)):
        yield received


def leave(number: int, _: Any) -> None:
    """A handler that unwinds the stack, so that a command takes its unfinished output away."""
    raise SystemExit(128 + number)
