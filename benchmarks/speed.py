"""Times Gimlet, through its real runner, beside its peers. Run nothing else meanwhile.

The contestants take turns. A ratio is the median, over the rounds, of our steps a second divided
by those of that round's fastest peer. docs/performance.md says how to install the peers.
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

HERE = Path(__file__).resolve().parent
PEERS = {"dopamine_jax": "dopamine", "dopamine_tf": "dopamine", "sb3": "sb3"}  # name: its venv
PEER_WORKLOADS = {
    "pong": "pong",
    "pong_every_step": "pong_every_step",
    "pong_bfloat16": "pong",
    "cartpole": "cartpole",
}
STEPS_PER_UPDATE = {"pong": 4, "pong_every_step": 1, "pong_bfloat16": 4}
UPDATE_GFLOP = 3.87


def time_gimlet(config: str | Path, *bindings: str) -> float:
    """Steps a second in the last iteration, which comes after the warm-up and compilation."""
    with tempfile.TemporaryDirectory() as folder:
        Command("train", train_flags([config], Path(folder), *bindings)).succeed()
        return float(iterations(Path(folder))[-1]["steps_per_second"])


def time_peer(python: Path, peer: str, workload: str) -> float:
    command = [str(python), str(HERE / "peer_speed.py"), peer, workload]
    # A peer runs with its own defaults, not with the variables that Gimlet set in this process.
    env = {
        name: text for name, text in os.environ.items() if not name.startswith(("TF_", "KERAS_"))
    }
    result = subprocess.run(command, capture_output=True, text=True, env=env)
    if result.returncode:
        sys.exit(f"{peer} failed on {workload}:\n{result.stderr[-2000:]}")
    return float(result.stdout.split()[-1])


def matmul_gflops() -> float:
    """The best float32 matrix-multiply rate that TensorFlow reaches on all cores."""
    from runners.system import machine, runtime

    runtime.start(machine.cores())
    import tensorflow as tf

    matrix, best = tf.random.normal([2048, 2048]), float("inf")
    for _ in range(10):
        start = time.perf_counter()
        tf.matmul(matrix, matrix).numpy()
        best = min(best, time.perf_counter() - start)
    return 2 * 2048**3 / best / 1e9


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
    workloads = flags.workloads.split(",")
    if unknown := {*workloads, *flags.peers.split(",")} - {*PEER_WORKLOADS, *PEERS}:
        parser.error(f"unknown: {', '.join(unknown)}. Choose from {[*PEER_WORKLOADS, *PEERS]}")
    pythons = {p: flags.peers_dir / PEERS[p] / "bin/python" for p in flags.peers.split(",")}
    if missing := [str(python) for python in pythons.values() if not python.exists()]:
        parser.error(f"{missing[0]} is missing. Install the peers as docs/performance.md says")
    limit = matmul_gflops() / UPDATE_GFLOP
    print(f"float32 limit: {limit * UPDATE_GFLOP:.0f} GFLOP/s, or {limit:.1f} updates a second\n")
    from agents.graph.precision import bfloat16_is_native

    if "pong_bfloat16" in workloads and not bfloat16_is_native():
        print("pong_bfloat16 is skipped: this processor would emulate it.\n")
        workloads.remove("pong_bfloat16")
    print(
        f"| Workload | Gimlet | {' | '.join(pythons)} | Ratio | Each round | Share of the limit |"
    )
    print("|---" * (len(pythons) + 5) + "|")
    for workload in workloads:
        peers = [p for p in pythons if (p, workload) != ("dopamine_tf", "cartpole")]
        speeds: dict[str, list[float]] = {name: [] for name in ("gimlet", *peers)}
        ratios = []
        for _ in range(flags.rounds):
            speeds["gimlet"].append(time_gimlet(HERE / "configs" / f"{workload}.gin"))
            for peer in peers:
                speeds[peer].append(time_peer(pythons[peer], peer, PEER_WORKLOADS[workload]))
            print(workload, speeds, file=sys.stderr, flush=True)
            ratios.append(speeds["gimlet"][-1] / max(speeds[peer][-1] for peer in peers))
            medians = {peer: statistics.median(speeds[peer]) for peer in peers}
            peers = [p for p in peers if medians[p] >= flags.keep_within * max(medians.values())]
        medians = {name: statistics.median(values) for name, values in speeds.items()}
        cells = [f"{medians[n]:,.1f}" if n in medians else "" for n in ("gimlet", *pythons)]
        share = ""
        if workload in STEPS_PER_UPDATE:
            share = f"{medians['gimlet'] / STEPS_PER_UPDATE[workload] / limit:.0%}"
        print(
            f"| `{workload}` | {' | '.join(cells)} | {statistics.median(ratios):.2f}× |"
            f" {', '.join(f'{ratio:.2f}' for ratio in ratios)} | {share} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
