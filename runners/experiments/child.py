"""The process that trains cells: `runners.train`, tied to the process that started it."""

import contextlib
import gc
import hashlib
import os
import queue
import signal
import sys
import threading
import time
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from agents.errors import ConfigError, RunError
from runners import train
from runners.storage.folder import is_locked
from runners.system import machine, runtime

MOST_IDLE_BYTES = 1.7e9
"""A process that holds more after a cell takes no other. A third is libraries, which all share."""
SAVE_SECONDS = 120
"""How long a cell may take to save before it is killed."""


def edited(originals: dict[str, str]) -> str | None:
    """One of these files that no longer has its SHA-256."""
    for path, digest in originals.items():
        try:
            if hashlib.sha256(Path(path).read_bytes()).hexdigest() != digest:
                return path
        except OSError:
            return path
    return None


def _listen(pipe: Connection, orders: queue.SimpleQueue[dict[str, Any]]) -> None:
    """The pipe closes when the parent ends, however that happens."""
    with contextlib.suppress(EOFError, OSError):
        while True:
            orders.put(pipe.recv())
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(SAVE_SECONDS)
    os.killpg(os.getpid(), signal.SIGKILL)


def main() -> int:
    signal.pthread_sigmask(signal.SIG_SETMASK, ())  # Ray's processes block some
    pipe, orders = Connection(os.dup(0)), queue.SimpleQueue[dict[str, Any]]()
    threading.Thread(target=_listen, args=(pipe, orders), daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    runtime.set_variables()
    from runners.config.isolation import IsolatedCode

    while True:
        order = orders.get()
        with open(order["log"], "ab") as log:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
        sys.path[:0] = order["first_paths"]
        code = IsolatedCode("--trust_code" in order["arguments"])
        with code.entered():
            status = _train(order, code)
        sys.stdout.flush()
        gc.collect()
        is_large = machine.memory_in_use() > MOST_IDLE_BYTES
        if status or is_large or order["first_paths"] or code.patched():
            return status
        pipe.send(status)


def _train(order: dict[str, Any], code: Any) -> int:
    deadline = time.monotonic() + SAVE_SECONDS
    while is_locked(Path(order["folder"])) and time.monotonic() < deadline:
        time.sleep(0.25)  # an attempt that lost its parent is still saving

    def check(identity: Any) -> None:
        from runners.run.provenance import gimlet_source

        if path := edited(order["originals"]):  # the next attempt takes the copies
            raise RunError(f"{path} was edited while this cell was starting.")
        changed = [name for name, mark in order["data"].items() if identity.data.get(name) != mark]
        if gimlet_source() != order["gimlet"]:
            changed.append("Gimlet's source")
        if changed:
            raise ConfigError(
                f"{changed[0]} is not here what it was when the command started. Undo the change,"
                " or choose another --base_dir."
            )

    def pauses(row: dict[str, Any], _: object) -> bool:
        return bool(row["iteration"] + 1 >= order["pause"])

    return train.main(order["arguments"], check, [pauses] if order["pause"] else [], code)


if __name__ == "__main__":
    sys.exit(main())
