"""Times Gimlet, through its real runner, beside its peers. Run nothing else meanwhile.

The contestants take turns. A ratio is the median, over the rounds, of our steps a second divided
by those of that round's fastest peer. A peer that is missing is installed first, with CUDA if
Gimlet sees a GPU.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from processes import ROOT, Command, iterations, train_flags

from runners.system import devices, machine, runtime

HERE = Path(__file__).resolve().parent
PEERS = {"dopamine_jax": "dopamine", "dopamine_tf": "dopamine", "sb3": "sb3"}  # name: its venv
PACKAGES = {
    "dopamine": ["dopamine-rl==4.1.2", "tensorboard"],
    "sb3": [
        "torch==2.13.0",
        "stable-baselines3",
        "ale-py",
        "opencv-python-headless",
        "tensorboard",
    ],
}
CUDA_PACKAGES = {"dopamine": ["jax[cuda12]", "tensorflow[and-cuda]"], "sb3": []}
OURS = {"Gimlet": (), "with overlap": ("Runner.overlap = True",)}
PEER_WORKLOADS = {
    "pong": "pong",
    "pong_every_step": "pong_every_step",
    "pong_bfloat16": "pong",
    "cartpole": "cartpole",
    "ppo_cartpole": "ppo_cartpole",
}
ABSENT = {
    "cartpole": {"dopamine_tf"},
    "ppo_cartpole": {"dopamine_jax", "dopamine_tf", "with overlap"},
}
"""The contestants that cannot run a workload."""
STEPS_PER_UPDATE = {"pong": 4, "pong_every_step": 1, "pong_bfloat16": 4}
UPDATE_GFLOP = 3.87


def time_gimlet(config: str | Path, *bindings: str) -> float:
    """Steps a second in the last iteration, which comes after the warm-up and compilation."""
    with tempfile.TemporaryDirectory() as folder:
        Command("train", train_flags([config], Path(folder), *bindings)).succeed()
        return float(iterations(Path(folder))[-1]["steps_per_second"])


def peer_python(venv: Path, gpu: bool) -> Path:
    python, installed = venv / "bin/python", venv / ".installed"
    if not installed.exists():
        uv, packages = [sys.executable, "-m", "uv"], PACKAGES[venv.name]
        subprocess.run([*uv, "venv", "--allow-existing", venv], check=True)
        packages = packages + CUDA_PACKAGES[venv.name] * gpu
        subprocess.run([*uv, "pip", "install", "--python", python, *packages], check=True)
        installed.touch()
    return python


def time_peer(python: Path, peer: str, workload: str, gpu: bool) -> float:
    command = [str(python), str(HERE / "peer_speed.py"), peer, workload]
    # A peer runs with its own defaults, not with the variables that Gimlet set in this process.
    ours = ("TF_", "KERAS_", "OPENBLAS_", "MKL_")
    env = {name: text for name, text in os.environ.items() if not name.startswith(ours)}
    result = subprocess.run(command, capture_output=True, text=True, env=env)
    if result.returncode:
        sys.exit(f"{peer} failed on {workload}:\n{result.stderr[-2000:]}")
    device, speed = result.stdout.split()[-2:]
    if (device == "GPU") != gpu:
        sys.exit(
            f"{peer} ran on the {device} and Gimlet did not. Delete {python.parents[1]} to install"
            " it anew, or leave it out of --peers."
        )
    return float(speed)


def matmul_gflops() -> float:
    """The best float32 matrix-multiply rate that TensorFlow reaches on the device in use."""
    import tensorflow as tf

    size = 2048 if devices.device() == "CPU" else 8192
    matrix, best = tf.random.normal([size, size]), float("inf")
    for _ in range(10):
        start = time.perf_counter()
        tf.matmul(matrix, matrix)[0, 0].numpy()
        best = min(best, time.perf_counter() - start)
    return 2 * size**3 / best / 1e9


def race(
    workload: str, pythons: dict[str, Path], rounds: int, keep_within: float, gpu: bool
) -> tuple[dict[str, float], dict[str, list[float]]]:
    """Each contestant's median steps a second, and our ratios in each round."""
    ours, peers = ([n for n in ns if n not in ABSENT.get(workload, ())] for ns in (OURS, pythons))
    speeds: dict[str, list[float]] = {name: [] for name in (*ours, *peers)}
    ratios: dict[str, list[float]] = {name: [] for name in ours}
    for _ in range(rounds):
        for name in ours:
            speeds[name].append(time_gimlet(HERE / "configs" / f"{workload}.gin", *OURS[name]))
        for peer in peers:
            speeds[peer].append(time_peer(pythons[peer], peer, PEER_WORKLOADS[workload], gpu))
        print(workload, speeds, file=sys.stderr, flush=True)
        for name in ours:
            ratios[name].append(speeds[name][-1] / max(speeds[peer][-1] for peer in peers))
        medians = {name: statistics.median(values) for name, values in speeds.items()}
        peers = [
            p for p in peers if medians[p] >= keep_within * max(map(medians.__getitem__, peers))
        ]
    return medians, ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", default=",".join(PEER_WORKLOADS))
    parser.add_argument("--peers", default=",".join(PEERS))
    parser.add_argument("--peers_dir", type=Path, default=ROOT / ".peers")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--keep_within",
        type=float,
        default=0.0,
        metavar="SHARE",
        help="a peer below this share of the fastest one's speed sits out the later rounds",
    )
    flags = parser.parse_args()
    workloads, peers = flags.workloads.split(","), flags.peers.split(",")
    if unknown := {*workloads, *peers} - {*PEER_WORKLOADS, *PEERS}:
        parser.error(f"unknown: {', '.join(unknown)}. Choose from {[*PEER_WORKLOADS, *PEERS]}")
    if alone := [name for name in workloads if set(peers) <= ABSENT.get(name, set())]:
        parser.error(f"none of these peers runs {alone[0]}. Leave it out of --workloads")
    runtime.start(machine.cores(), tf32=False)
    from agents.graph.precision import bfloat16_is_native

    gpu = devices.device() != "CPU"
    pythons = {peer: peer_python(flags.peers_dir / PEERS[peer], gpu) for peer in peers}
    limit = matmul_gflops() / UPDATE_GFLOP
    print(f"{devices.device()}; {machine.cores()} cores of {machine.processor()}")
    print(f"float32 limit: {limit * UPDATE_GFLOP:.0f} GFLOP/s, or {limit:.1f} updates a second\n")
    if "pong_bfloat16" in workloads and not bfloat16_is_native():
        print("pong_bfloat16 is skipped: this device would emulate it.\n")
        workloads.remove("pong_bfloat16")
    columns = ["Workload", "Gimlet", *peers, "Ratio", "Each round", "Share of the limit"]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for workload in workloads:
        medians, ratios = race(workload, pythons, flags.rounds, flags.keep_within, gpu)
        for name, each in ratios.items():
            steps = STEPS_PER_UPDATE.get(workload)
            cells = [
                f"`{workload}`{f' {name}' * bool(OURS[name])}",
                *(f"{medians[n]:,.1f}" if n in medians else "" for n in (name, *peers)),
                f"{statistics.median(each):.2f}×",
                ", ".join(f"{ratio:.2f}" for ratio in each),
                f"{medians[name] / steps / limit:.0%}" if steps else "",
            ]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
