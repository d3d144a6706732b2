"""The process that trains one cell: `runners.train`, tied to the task that started it."""

import json
import os
import signal
import sys
import threading
import time

from runners import train

SAVE_SECONDS = 120
"""How long a cell may take to save before it is killed."""


def _end_with_task(lifeline: int) -> None:
    """The pipe closes when the task's process ends, however that happens."""
    os.read(lifeline, 1)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(SAVE_SECONDS)
    os.killpg(os.getpid(), signal.SIGKILL)


def main() -> int:
    lifeline, first_paths, *arguments = sys.argv[1:]
    signal.pthread_sigmask(signal.SIG_SETMASK, ())  # Ray's processes block some
    threading.Thread(target=_end_with_task, args=(int(lifeline),), daemon=True).start()
    sys.path[:0] = json.loads(first_paths)
    return train.main(arguments)


if __name__ == "__main__":
    sys.exit(main())
