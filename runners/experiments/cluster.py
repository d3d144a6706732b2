"""Connects to Ray: to the user's cluster, or to a private one that lasts as long as the sweep.

Ray reads its environment variables when it is imported, so that happens late.
"""

import contextlib
import importlib.util
import json
import logging
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator

from agents.errors import ConfigError, RunError
from runners.experiments.resources import Resources

# Without this, Ray swaps 127.0.0.1 for the address that faces the internet, and listens on all.
_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
_CONNECT_SECONDS = 10


def require_ray(library: str = "Ray") -> None:
    """Or another `library` of that extra."""
    if importlib.util.find_spec(library.lower()) is None:
        raise ConfigError(
            f"This command needs {library}, which is not installed. In Gimlet's folder, run:"
            " pip install '.[ray]'"
        )


def private_environment() -> dict[str, str]:
    """The variables that every process of one private Ray needs."""
    return _LOOPBACK | {
        "RAY_USAGE_STATS_ENABLED": "0",
        # Loopback is open to every user of the machine.
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_enable_metrics_collection": "0",
        "RAY_enable_worker_prestart": "0",
        "RAY_prestart_worker_first_driver": "0",
        "RAY_worker_niceness": "0",  # the priority of a run that was started by hand
        "RAY_kill_child_processes_on_worker_exit": "0",  # a child saves, and ends itself
        "RAY_memory_monitor_refresh_ms": "0",  # it would kill cells for what other programs take
        "RAY_health_check_failure_threshold": "1000000",  # a busy or suspended machine is alive
    }


@contextlib.contextmanager
def local_node(
    offered: Resources, environment: dict[str, str], head: str | None = None
) -> Iterator[str]:
    """Runs a Ray node on loopback, joined to `head` if that is given. Yields the head's address.

    It has a session of its own, so that a signal to the sweep leaves it up while the cells save.
    """
    reading, writing = os.pipe()
    options = json.dumps(offered._asdict() | {"head": head})
    with tempfile.TemporaryFile() as log, open(reading) as reply:
        try:
            process = subprocess.Popen(
                [sys.executable, "-m", "runners.experiments.node", str(writing), options],
                stdin=subprocess.PIPE, stdout=log, stderr=log, pass_fds=[writing],
                env=os.environ | environment, start_new_session=True,
            )  # fmt: skip
        finally:
            os.close(writing)
        try:
            if not (address := reply.readline().strip()):
                process.wait()
                log.seek(0)
                output = log.read()[-2000:].decode(errors="replace").strip()
                raise RunError(f"Ray did not start:\n{output}")
            yield address
        finally:
            process.communicate()


def check_address(address: str) -> None:
    """Ray itself would try a wrong address for minutes."""
    if address == "auto":
        return
    host, _, port = address.rpartition(":")
    if "/" in address or not host or not port.isdecimal() or not 0 < int(port) < 2**16:
        raise ConfigError(
            f"--ray_address: {address!r} is not HOST:PORT or auto. Run the sweep on a node of the"
            " cluster, with the address that `ray start --head` printed."
        )
    try:
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        raise ConfigError(
            f"--ray_address: nothing answers at {address} ({error}). Start the cluster, or leave"
            " this flag out to run on this machine."
        ) from None


@contextlib.contextmanager
def connected(address: str | None, machine: Resources) -> Iterator[list[Resources]]:
    """Yields what each node has. With no address, `machine` is the only node."""
    with contextlib.ExitStack() as stack:
        private = address is None
        if address is None:
            environment = private_environment()
            os.environ.update(environment)
            address = stack.enter_context(local_node(machine, environment))
        elif address.rpartition(":")[0] in ("127.0.0.1", "localhost", "[::1]"):
            os.environ.update(_LOOPBACK)
        import ray

        stack.callback(ray.shutdown)
        _join(address, private)
        offers = (node["Resources"] for node in ray.nodes() if node["Alive"])
        yield [
            Resources(int(has.get("CPU", 0)), int(has.get("memory", 0)), has.get("GPU", 0))
            for has in offers
        ]


def _join(address: str, private: bool) -> None:
    import ray

    handler = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except SystemExit:  # from the handler that Ray installs
        raise SystemExit(128 + signal.SIGTERM) from None
    except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        cause = " ".join(str(error).split()).rstrip(".")
        if private:
            raise RunError(f"The local Ray cannot be reached: {cause}.") from None
        raise ConfigError(
            f"--ray_address: cannot join {address}: {cause}. Run the sweep on a node of the"
            " cluster, with the same versions of Python and Ray."
        ) from None
    finally:
        signal.signal(signal.SIGTERM, handler)
