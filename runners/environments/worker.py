"""Runs an object in a forked process, and calls its methods through a pipe."""

import contextlib
import multiprocessing
import multiprocessing.util
import signal
import traceback
import warnings
import weakref
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import psutil

from agents.errors import ConfigError, RunError
from runners.environments.player import NonFiniteValue
from runners.system import signals

_parent_ends: weakref.WeakSet[Connection] = weakref.WeakSet()


def _serve(make: Callable[[], Any], pipe: Connection, failed: str) -> None:
    # The parent saves on these signals, and needs its workers for that. They end with its pipe.
    for number in signals.STOPPING:
        signal.signal(number, signal.SIG_IGN)
    for end in list(_parent_ends):
        end.close()
    target = None
    try:
        while True:
            method, arguments = pipe.recv()
            try:
                target = target or make()
                reply = getattr(target, method)(*arguments)
            except (ConfigError, NonFiniteValue) as error:
                reply = (ConfigError if isinstance(error, ConfigError) else type(error))(str(error))
            except RunError as error:
                reply = RunError(str(error))
            except Exception:
                reply = RunError(failed.format(traceback.format_exc().rstrip()))
            pipe.send(reply)
    except (EOFError, OSError):
        return


class Worker:
    """`send` starts a call, and `receive` waits for its result.

    Forking gives the worker the gin bindings and the user's modules as they are. It must not
    use a TensorFlow that the parent has started.
    """

    FAILED = "An environment failed in its worker:\n{}"
    ENDED = (
        "An environment's worker process ended with status {}. Run the same command again to go on"
        " from the last checkpoint."
    )

    def __init__(self, make: Callable[[], Any]) -> None:
        context = multiprocessing.get_context("fork")
        self._pipe, child_end = context.Pipe()
        _parent_ends.add(self._pipe)
        self._process = context.Process(target=_serve, args=(make, child_end, self.FAILED))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # about forking with threads
            self._process.start()
        child_end.close()
        # Runs before multiprocessing's own exit handler, which would wait for the worker.
        self.close = multiprocessing.util.Finalize(
            self, _stop, (self._pipe, self._process), exitpriority=1
        )

    def send(self, method: str, *arguments: Any) -> None:
        try:
            self._pipe.send((method, arguments))
        except OSError:
            raise self._died() from None

    def receive(self) -> Any:
        try:
            reply = self._pipe.recv()
        except (EOFError, OSError):
            raise self._died() from None
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _died(self) -> RunError:
        self._process.join(1)
        return RunError(self.ENDED.format(self._process.exitcode))


def _stop(pipe: Connection, process: Any) -> None:
    pipe.close()
    process.join(2)
    if process.is_alive():
        with contextlib.suppress(psutil.NoSuchProcess):
            for child in psutil.Process(process.pid).children(recursive=True):
                child.kill()
        process.kill()
        process.join()
