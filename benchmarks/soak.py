"""Runs tuned/cartpole.gin for ten times its usual length, with a replay that fills early.

Reports memory and disk along the way, and the time to resume early and late in the run.
"""

import signal
import tempfile
import time
from pathlib import Path

import psutil
from processes import Command, train_flags
from replay_memory import wait_for


def flags(folder: Path, iterations: int) -> list[str]:
    bindings = (
        f"Runner.num_iterations = {iterations}", "ReplayBuffer.replay_capacity = 10_000",
        "Runner.evaluation_episodes = 1", "Runner.threads = 1",
    )  # fmt: skip
    return train_flags(["gin_configs/tuned/cartpole.gin"], folder, *bindings)


def seconds_to_resume(folder: Path) -> float:
    """Processor time from the start to the header, less TensorFlow's import."""
    command = Command("train", flags(folder, 101))
    wait_for(command, "resuming")
    times = psutil.Process(command.process.pid).cpu_times()
    command.signal(signal.SIGKILL)
    command.wait()
    return times.user + times.system


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        Command("train", flags(folder, 10)).succeed()
        early = seconds_to_resume(folder)
        command = Command("train", flags(folder, 101))
        print("| Iterations | Resident memory | Checkpoints on disk |\n|---|---|---|")
        for iteration in (20, 40, 60, 80, 100):
            wait_for(command, f"iteration {iteration}/101 done")
            time.sleep(0.3)  # past the checkpoint
            resident = psutil.Process(command.process.pid).memory_info().rss
            disk = sum(file.stat().st_size for file in folder.glob("checkpoints/**/*.*"))
            print(f"| {iteration} | {resident / 1e6:.1f} MB | {disk / 1e6:.1f} MB |", flush=True)
        command.signal(signal.SIGTERM)
        command.wait()
        late = seconds_to_resume(folder)
        print(f"\nResume after 10 iterations: {early:.1f} s. After 100: {late:.1f} s.")


if __name__ == "__main__":
    main()
