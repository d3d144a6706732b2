"""The process that owns one Ray node on loopback. It ends the node when its input closes.

`ray.init` and `ray start` always start the dashboard's process, which asks the metadata services
of three clouds where it is, even with the dashboard and usage statistics off. Hence Ray's own
`Node` class, which is not public. `cluster` sets the environment that the node needs.
"""

import contextlib
import json
import os
import shutil
import sys
import tempfile
import time
from typing import Any

import psutil
from ray._private.node import Node
from ray._private.parameter import RayParams

_OBJECT_STORE_BYTES = 80 * 2**20  # about the least that Ray takes; results go through files
_LONGEST_TEMP_DIR = 20  # the paths of Ray's sockets must fit in 103 bytes


class _QuietNode(Node):
    def start_api_server(self, **_: Any) -> None:
        pass


def _start(folder: str, cores: int, memory: int, gpus: float, head: str | None) -> Node:
    parameters = RayParams(
        gcs_address=head,
        node_ip_address="127.0.0.1",
        num_cpus=cores,
        num_gpus=int(gpus),
        memory=memory,
        resources={"TPU": 0},  # on finding one, Ray would ask a metadata service about it
        object_store_memory=_OBJECT_STORE_BYTES,
        temp_dir=folder,
        include_dashboard=False,
        include_log_monitor=False,
        no_monitor=True,
        node_manager_port=0,
        min_worker_port=0,
        max_worker_port=0,
        dashboard_agent_listen_port=0,
    )
    return _QuietNode(parameters, head=head is None, shutdown_at_exit=False, spawn_reaper=False)


def _is_ours(process: psutil.Process) -> bool:
    """True of Ray's live processes. A cell that is still saving has a session of its own."""
    try:
        same_session = os.getsid(process.pid) == os.getpid() != process.pid
        return same_session and process.status() != psutil.STATUS_ZOMBIE
    except (OSError, psutil.Error):
        return False


def _end_session() -> None:
    """This process leads a session, which holds only what it started, orphans included."""
    while left := list(filter(_is_ours, psutil.process_iter())):
        for process in left:
            with contextlib.suppress(psutil.Error):
                process.kill()
        time.sleep(0.05)


def main() -> None:
    reply, options = int(sys.argv[1]), json.loads(sys.argv[2])
    os.set_inheritable(reply, False)
    too_long = len(os.fsencode(tempfile.gettempdir())) > _LONGEST_TEMP_DIR
    folder = tempfile.mkdtemp(prefix="gimlet-", dir="/tmp" if too_long else None)
    try:
        node = _start(folder, **options)
        os.write(reply, f"{node.gcs_address}\n".encode())
        sys.stdin.read()
    finally:
        _end_session()
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main()
