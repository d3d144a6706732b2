"""Runs one node of a Ray cluster that contacts no outside service, until it is signalled.

`ray start` always starts the dashboard's process, which asks the metadata services of three clouds
where it is, even with the dashboard and usage statistics off. Hence Ray's own `Node` class, which
is not public.
"""

import argparse
import contextlib
import os
import signal
import socket
import tempfile
from typing import Any

import psutil

from runners.experiments.cluster import keep_private
from runners.system import signals

_VARIABLES = {
    "RAY_AUTH_MODE": "token",
    "RAY_enable_metrics_collection": "0",
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    "RAY_worker_niceness": "0",  # the priority of a run that was started by hand
    "RAY_kill_child_processes_on_worker_exit": "0",  # a cell saves, and ends itself
    "RAY_memory_monitor_refresh_ms": "0",  # it would kill cells for what other programs take
}
_OBJECT_STORE_BYTES = 80 * 2**20  # about the least that Ray takes; results go through files
_LONGEST_TEMP_DIR = 20  # the paths of Ray's sockets must fit in 103 bytes


def _start(flags: argparse.Namespace, folder: str) -> Any:
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    class QuietNode(Node):
        def start_api_server(self, **_: Any) -> None:
            pass

    parameters = RayParams(
        gcs_address=flags.join,
        gcs_server_port=flags.port,
        node_ip_address=flags.host,
        num_cpus=flags.cores,
        num_gpus=flags.gpus,
        memory=flags.memory,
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
    return QuietNode(parameters, head=flags.join is None, shutdown_at_exit=False)


def _end_ray() -> None:
    """Ray's own way leaves its agents for a minute. A cell has a session of its own, and saves."""
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(OSError, psutil.Error):
            if os.getsid(process.pid) == os.getsid(0):
                process.kill()


def main() -> None:
    parser = argparse.ArgumentParser("python -m runners.experiments.node", description=__doc__)
    add = parser.add_argument
    add("--host", type=socket.gethostbyname, help="its address (default: as `ray start` finds it)")
    add("--port", type=int, help="for the head (default: a free one)")
    add("--join", metavar="HOST:PORT", help="the head, for every other node")
    add("--cores", type=int, help="default: all")
    add("--gpus", type=int, help="default: all")
    add("--memory", type=int, metavar="BYTES", help="default: most of what is free")
    flags = parser.parse_args()
    if not os.environ.get("RAY_AUTH_TOKEN"):
        parser.error("set RAY_AUTH_TOKEN, or whoever reaches this node can run code as you")
    keep_private(flags.host or "")
    os.environ.update(_VARIABLES)
    parent = "/tmp" if len(os.fsencode(tempfile.gettempdir())) > _LONGEST_TEMP_DIR else None
    with (
        signals.handled_by(signals.leave),
        tempfile.TemporaryDirectory("", "gimlet-", parent, ignore_cleanup_errors=True) as folder,
    ):
        try:
            node = _start(flags, folder)
            print(node.gcs_address, flush=True)
            while True:
                signal.pause()
        finally:
            _end_ray()


if __name__ == "__main__":
    main()
