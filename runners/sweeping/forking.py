"""Calls a function in a forked process, so that what it imports and builds goes away with it."""

import contextlib
import multiprocessing
import signal
import traceback
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import TypeVar

import psutil

from agents.errors import ConfigError, RunError
from runners.system import signals

T = TypeVar("T")


def _reply(function: Callable[[], object], pipe: Connection) -> None:
    for number in signals.heeded():
        signal.signal(number, signal.SIG_DFL)
    try:
        reply = function()
    except ConfigError as error:
        reply = ConfigError(str(error))  # gin's own subclass cannot be pickled
    except RunError as error:
        reply = RunError(str(error))
    except Exception:
        reply = RunError(f"A config could not be built:\n{traceback.format_exc().rstrip()}")
    with contextlib.suppress(BrokenPipeError):
        pipe.send(reply)


def in_fork(function: Callable[[], T]) -> T:
    """Returns or raises what `function` does. TensorFlow may be imported, but not started."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=_reply, args=(function, theirs))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # about forking with threads
        process.start()
    theirs.close()
    try:
        reply = ours.recv()
    except EOFError:
        process.join()
        raise RunError(
            f"Building a config ended its process, with status {process.exitcode}. Try it alone,"
            " with gimlet train --dry_run."
        ) from None
    finally:
        ours.close()
        if process.is_alive():
            with contextlib.suppress(psutil.NoSuchProcess):
                for child in psutil.Process(process.pid).children(recursive=True):
                    child.kill()
            process.kill()
        process.join()
    if isinstance(reply, Exception):
        raise reply
    return reply
