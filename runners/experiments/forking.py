"""Calls a function in a forked process, so that what it imports and builds goes away with it."""

import contextlib
import multiprocessing
import signal
import traceback
import warnings
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any, TypeVar

import psutil

from agents.errors import ConfigError, RunError
from runners.system import signals

T = TypeVar("T")


def _reply(function: Callable[..., object], arguments: tuple[Any, ...]) -> object:
    try:
        return function(*arguments)
    except ConfigError as error:
        return ConfigError(str(error))  # gin's own subclass cannot be pickled
    except RunError as error:
        return RunError(str(error))
    except Exception:
        return RunError(f"A config could not be built:\n{traceback.format_exc().rstrip()}")


def _serve(function: Callable[..., object], pipe: Connection, other_end: Connection) -> None:
    other_end.close()  # or the caller's death would go unnoticed
    for number in signals.heeded():
        signal.signal(number, signal.SIG_DFL)
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            pipe.send(_reply(function, pipe.recv()))


@contextlib.contextmanager
def forked(function: Callable[..., T]) -> Iterator[Callable[..., T]]:
    """Yields a twin of `function`. TensorFlow may be imported here, but not started."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(function, theirs, ours))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # about forking with threads
        process.start()
    theirs.close()

    def call(*arguments: Any) -> T:
        try:
            ours.send(arguments)
            reply = ours.recv()
        except (EOFError, ConnectionError):
            process.join()
            raise RunError(
                f"Building a config ended its process, with status {process.exitcode}. Try it"
                " alone, with gimlet train --dry_run."
            ) from None
        if isinstance(reply, Exception):
            raise reply
        return reply

    try:
        yield call
    finally:
        ours.close()
        if process.is_alive():
            with contextlib.suppress(psutil.NoSuchProcess):
                for child in psutil.Process(process.pid).children(recursive=True):
                    child.kill()
            process.kill()
        process.join()


def in_fork(function: Callable[[], T]) -> T:
    """Returns or raises what `function` does."""
    with forked(function) as call:
        return call()
