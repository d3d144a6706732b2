"""The process that trains one cell: `runners.train`, tied to the process that started it."""

import hashlib
import json
import os
import signal
import sys
import threading
import time
from pathlib import Path
from typing import Any

from agents.errors import ConfigError, RunError
from runners import train
from runners.storage.folder import is_locked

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


def _end_with_parent(lifeline: int) -> None:
    """The pipe closes when the parent ends, however that happens."""
    os.read(lifeline, 1)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(SAVE_SECONDS)
    os.killpg(os.getpid(), signal.SIGKILL)


def main() -> int:
    order, arguments = json.loads(sys.argv[1]), sys.argv[2:]
    signal.pthread_sigmask(signal.SIG_SETMASK, ())  # Ray's processes block some
    threading.Thread(target=_end_with_parent, args=(os.dup(0),), daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    deadline = time.monotonic() + SAVE_SECONDS
    while is_locked(Path(order["folder"])) and time.monotonic() < deadline:
        time.sleep(0.25)  # an attempt that lost its parent is still saving
    sys.path[:0] = order["first_paths"]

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

    return train.main(arguments, check, pauses if order["pause"] else None)


if __name__ == "__main__":
    sys.exit(main())
