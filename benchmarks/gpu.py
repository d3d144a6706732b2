"""Tries Gimlet on this machine's GPU, or else on its CPU, and prints a report to send us.

It trains each family briefly, kills and resumes the first run, opens that run without the GPU, and
times three workloads beside the peers and beside our own CPU path. A step that fails does not stop
the others. A peer that is missing is installed first, which the time limit does not count.
Exits with 1 if any step failed, or had no time.
"""

import argparse
import importlib.metadata
import json
import platform
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import chaos
import speed
from processes import ROOT, Command, iterations, outcome, train_flags

from runners import __version__
from runners.system import devices, machine, runtime

_SHORT = ("Runner.evaluation_episodes = 1", "Runner.max_steps_per_episode = 150")
_SHORT_DQN = (
    *_SHORT,
    "Runner.training_steps = 36",
    "DQNAgent.min_replay_history = 64",
    "DQNAgent.target_update_period = 40",
)
FAMILIES = chaos.RUNS | {
    "fb.gin": _SHORT_DQN,
    "rainbow.gin": _SHORT_DQN,
    "iqn.gin": _SHORT_DQN,
    "pqn.gin": (*_SHORT, "Runner.training_steps = 2048"),
    "tuned/pendulum.gin": (*_SHORT, "Runner.training_steps = 500"),
}
"""The bindings that make each config brief."""
WORKLOADS = {"pong_every_step": 210, "pong": 400, "cartpole": 8000}
"""The steps that each one times at a scale of 1, the most telling first."""
_ROOM_TO_EXTEND = "Runner.schedule_iterations = 4"
_NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


class Trial:
    """Runs the steps while there is time, and keeps the error of each one that fails."""

    def __init__(self, base: Path, seconds: float) -> None:
        self.base = base
        self.deadline = time.monotonic() + seconds
        self.errors: dict[str, str] = {}

    def attempt(self, name: str, step: Callable[[], Any]) -> Any:
        """What `step` returns, or None if it fails."""
        try:
            if not self._time_left():
                raise TimeoutError("There was no time left. A larger --minutes gives it more.")
            return step()
        except (RuntimeError, OSError, subprocess.SubprocessError) as error:
            self.errors[name] = str(error)[-2000:]
            return None

    def _time_left(self) -> float:
        return max(self.deadline - time.monotonic(), 0)

    def _start(self, config: str, name: str, *bindings: str, **options: Any) -> Command:
        every = (*chaos.SHARED, _ROOM_TO_EXTEND, *FAMILIES[config], *bindings)
        return Command("train", train_flags([config], self.base / name, *every), **options)

    def _finish(self, command: Command) -> None:
        result = command.wait(self._time_left())
        if result.status:
            raise RuntimeError(f"Exit status {result.status}:\n{result.stderr}")

    def _device_of(self, name: str) -> str:
        return str(json.loads((self.base / name / "run.json").read_text())["hardware"]["device"])

    def timed(self, timer: Callable[..., float]) -> float:
        return timer(timeout=self._time_left())

    def train(self, config: str) -> str:
        self._finish(self._start(config, config))
        return f"{iterations(self.base / config)[-1]['step']} steps on {self._device_of(config)}"

    def kill_and_resume(self, config: str) -> str:
        command, folder = self._start(config, "killed"), self.base / "killed"
        if not chaos.strike(command, folder, random.Random(0), "SIGKILL"):
            self._finish(command)
            raise RuntimeError("The run ended before it could be killed.")
        self._finish(self._start(config, "killed"))
        if outcome(folder) != outcome(self.base / config):
            raise RuntimeError("Its episodes, weights or curves differ from the unbroken run's.")
        return "the same bytes as the unbroken run"

    def open_on_cpu(self, config: str) -> str:
        folder = self.base / config
        self._finish(Command("evaluate", [f"--base_dir={folder}", "--episodes=1"], env=_NO_GPU))
        longer = f"Runner.num_iterations = {len(iterations(folder)) + 1}"
        self._finish(self._start(config, config, longer, env=_NO_GPU))
        return f"evaluated, and trained on to step {iterations(folder)[-1]['step']}"


def check(trial: Trial, configs: Sequence[str]) -> None:
    steps = {f"train `{config}`": partial(trial.train, config) for config in configs}
    for config in configs[:1]:
        steps[f"kill and resume `{config}`"] = partial(trial.kill_and_resume, config)
        steps[f"open `{config}` without a GPU"] = partial(trial.open_on_cpu, config)
    speed.print_heading("Step", "Result", "Seconds")
    for name, step in steps.items():
        start = time.monotonic()
        result = trial.attempt(name, step) or "FAILED"
        speed.print_row(name, result, f"{time.monotonic() - start:.0f}")


def time_all(
    trial: Trial, workloads: Sequence[str], pythons: dict[str, Path], scale: float
) -> None:
    """One round, in steps a second. The ratio is of the first column to the fastest peer."""
    gpu = devices.kind() == "gpu"
    ours = {n: b for n, b in speed.OURS.items() if "Python" not in n} | {
        "on the CPU": ("Runner.device = 'cpu'",)
    }
    speed.print_heading("Steps a second", *ours, *pythons, "Ratio")
    for workload in workloads:
        timers: dict[str, Callable[..., float]] = {}
        for name, bindings in ours.items():
            share = min(scale, 1) if name == "on the CPU" else scale
            length = f"Runner.training_steps = {round(WORKLOADS[workload] * share)}"
            timers[name] = partial(speed.time_gimlet, speed.config_of(workload), length, *bindings)
        for peer, python in pythons.items():
            if speed.runs(peer, workload):
                timers[peer] = partial(speed.time_peer, python, peer, workload, gpu, scale)
        speeds = {
            name: trial.attempt(f"time `{workload}`, {name}", partial(trial.timed, timer))
            for name, timer in timers.items()
        }
        cells = {name: f"{rate:,.1f}" if rate else "FAILED" for name, rate in speeds.items()}
        fastest = max((speeds.get(peer) or 0 for peer in pythons), default=0)
        ratio = f"{speeds['Gimlet'] / fastest:.2f}×" if speeds["Gimlet"] and fastest else ""
        speed.print_row(f"`{workload}`", *(cells.get(n, "") for n in (*ours, *pythons)), ratio)


def describe_machine() -> None:
    libraries = (f"{name} {importlib.metadata.version(name)}" for name in ("tensorflow", "keras"))
    print(f"Gimlet {__version__}, {', '.join(libraries)}, Python {platform.python_version()}")
    print(f"{machine.cores()} cores of {machine.processor()}, {platform.platform()}")
    print(f"It runs on the {devices.device()}, since {devices.reason('auto')}.", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--configs", type=speed.names_among(list(FAMILIES)), default=list(FAMILIES))
    add("--workloads", type=speed.names_among(list(WORKLOADS)), default=list(WORKLOADS))
    add("--peers", type=speed.names_among(list(speed.PEERS)), default=list(speed.PEERS)[:3])
    add("--peers_dir", type=Path, default=ROOT / ".peers")
    add("--scale", type=float, help="of the timed steps (default: 3 on a GPU, and else 1)")
    add("--minutes", type=float, default=9.5, help="the time limit (default: %(default)s)")
    flags = parser.parse_args()
    runtime.import_tensorflow()
    describe_machine()
    gpu = devices.kind() == "gpu"
    errors: dict[str, str] = {}
    pythons = {}
    for peer in flags.peers:
        try:
            pythons[peer] = speed.peer_python(flags.peers_dir / speed.PEERS[peer], gpu)
        except subprocess.CalledProcessError as error:
            errors[f"install {peer}"] = str(error)
    with tempfile.TemporaryDirectory() as base:
        trial = Trial(Path(base), flags.minutes * 60)
        check(trial, flags.configs)
        time_all(trial, flags.workloads, pythons, flags.scale or (3 if gpu else 1))
    errors |= trial.errors
    for name, message in errors.items():
        print(f"\nFailed to {name}:\n```\n{message.strip()}\n```")
    return int(bool(errors))


if __name__ == "__main__":
    sys.exit(main())
