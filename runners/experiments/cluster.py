"""Attempts on the nodes of the user's Ray cluster. Nothing else needs Ray.

Ray reads its environment variables when it is imported, so that happens late.
"""

import logging
import os
import signal
import socket
from typing import Any

from agents.errors import ConfigError
from runners.experiments.attempt import Attempt, Job, Status
from runners.experiments.process import Variables
from runners.experiments.resources import Resources
from runners.storage.folder import NO_LOCK

_CONNECT_SECONDS = 10
_MOST_QUEUED = 32
"""Attempts that wait in Ray for room. The other cells wait here, and so keep their order."""


def keep_private(host: str) -> None:
    """Call it before Ray is imported, with the address of the cluster's head."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if host in ("127.0.0.1", "localhost", "[::1]"):
        # Otherwise Ray takes the address that faces the internet instead, and listens on all.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"


def check_address(address: str) -> None:
    """Ray itself would try a wrong address for minutes."""
    if address == "auto":
        return
    host, _, port = address.rpartition(":")
    if "/" in address or not host or not port.isdecimal() or not 0 < int(port) < 2**16:
        raise ConfigError(
            f"--ray_address: {address!r} is not HOST:PORT or auto. Run the sweep on a node of the"
            " cluster, with the address of its head."
        )
    try:
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        raise ConfigError(
            f"--ray_address: nothing answers at {address} ({error}). Start the cluster, or leave"
            " this flag out to run on this machine."
        ) from None


class RemoteAttempt:
    """An `Attempt` in a Ray actor, which starts once a node has room for it."""

    def __init__(self, actor: Any) -> None:
        self.status = Status()
        self._actor = actor
        self._reply = actor.poll.remote()

    def poll(self, stop: bool = False) -> Status:
        import ray

        try:
            self.status = ray.get(self._reply, timeout=0)
            self._reply = self._actor.poll.remote(stop)
        except ray.exceptions.GetTimeoutError:
            if stop and not self.status.host:
                self.status = Status(code=128 + signal.SIGTERM)
        except ray.exceptions.RayError as error:
            self.status = Status(self.status.host, 1, _why_lost(error))
        if self.status.code is not None:
            ray.kill(self._actor)  # which frees what it reserved
        return self.status


def _why_lost(error: Exception) -> str:
    import ray

    if isinstance(error, ray.exceptions.OutOfMemoryError):
        return (
            "Ray's memory monitor killed it, since its node was nearly out of memory. Raise"
            " --gb_per_cell, lower --workers, or start Ray with RAY_memory_monitor_refresh_ms=0."
        )
    return f"Its Ray worker was lost ({type(error).__name__}).\n{error}"


class Cluster:
    def __init__(self, address: str) -> None:
        keep_private(address.rpartition(":")[0])
        import ray

        handler = signal.getsignal(signal.SIGTERM)
        try:
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        except SystemExit:  # from the handler that Ray installs
            raise SystemExit(128 + signal.SIGTERM) from None
        except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
            cause = " ".join(str(error).split()).rstrip(".")
            raise ConfigError(
                f"--ray_address: cannot join {address}: {cause}. Run the sweep on a node of the"
                " cluster, with the same versions of Python and Ray."
            ) from None
        finally:
            signal.signal(signal.SIGTERM, handler)
        self.close = ray.shutdown
        self.nodes = [
            Resources(int(has.get("CPU", 0)), int(has.get("memory", 0)), has.get("GPU", 0))
            for has in (node["Resources"] for node in ray.nodes() if node["Alive"])
        ]
        self._actors: Any = ray.remote(Attempt)
        self._queued: list[RemoteAttempt] = []

    def start(self, job: Job, needs: Resources) -> RemoteAttempt | None:
        """None if enough attempts are waiting already."""
        self._queued = [attempt for attempt in self._queued if attempt.status == Status()]
        if len(self._queued) >= _MOST_QUEUED:
            return None
        # Ray changes the first two. A cell gets what a run that was started here by hand would.
        passed = ("OMP_NUM_THREADS", "PYTHONPATH", NO_LOCK)
        variables: Variables = {name: os.environ.get(name) for name in passed}
        variables["RAY_AUTH_TOKEN"] = None
        if not needs.gpus:
            variables["CUDA_VISIBLE_DEVICES"] = ""
        fitted = self._actors.options(
            num_cpus=needs.cores, memory=needs.memory, num_gpus=needs.gpus
        )
        self._queued.append(RemoteAttempt(fitted.remote(job, variables)))
        return self._queued[-1]
