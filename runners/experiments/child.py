"""The process that trains one cell: `runners.train`, tied to the process that started it."""

import json
import os
import signal
import sys
import threading
import time
from pathlib import Path
from typing import Any

from runners import train
from runners.experiments.attempt import SAVE_SECONDS
from runners.storage.folder import is_locked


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

    def pauses(row: dict[str, Any], _: object) -> bool:
        return bool(row["iteration"] + 1 >= order["pause"])

    return train.main(arguments, pauses if order["pause"] else None)


if __name__ == "__main__":
    sys.exit(main())
