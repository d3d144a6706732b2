"""Times Gimlet, through its real runner, beside its peers or beside another checkout of itself.

Run nothing else meanwhile. The contestants take turns. A ratio is the median, over the rounds, of
our steps a second divided by those of that round's fastest rival. A peer that is missing is
installed first, with CUDA if Gimlet sees a GPU.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from processes import ROOT, Command, iterations, train_flags

from runners.system import devices, machine, runtime

Timer = Callable[[], float]
"""Trains for a while, and returns the steps a second."""

HERE = Path(__file__).resolve().parent
PEERS = {  # name: its venv
    "dopamine_jax": "dopamine",
    "dopamine_tf": "dopamine",
    "sb3": "sb3",
    "rejax": "rejax",
}
PACKAGES = {
    "dopamine": ["dopamine-rl==4.1.2", "tensorboard"],
    "sb3": [
        "torch==2.13.0",
        "stable-baselines3",
        "ale-py",
        "opencv-python-headless",
        "tensorboard",
    ],
    "rejax": ["rejax==0.1.3", "gymnax==0.0.9", "jax==0.5.3", "flax==0.10.6"],
}
CUDA_PACKAGES = {
    "dopamine": ["jax[cuda12]", "tensorflow[and-cuda]"],
    "sb3": [],
    "rejax": ["jax[cuda12]==0.5.3"],
}
OURS: dict[str, tuple[str, ...]] = {
    "Gimlet": (),
    "with overlap": ("Runner.overlap = True",),
    "in the Python loop": ("Runner.loop = 'python'",),
}
BESIDE_REJAX = {  # its config, and the seeds that train in one process
    f"{config}{suffix}": (config, seeds)
    for config in ("cartpole_64", "breakout_64")
    for suffix, seeds in (("", 1), ("_x16", 16))
}
PEER_WORKLOADS = {
    "pong": "pong",
    "pong_every_step": "pong_every_step",
    "pong_bfloat16": "pong",
    "cartpole": "cartpole",
    "ppo_cartpole": "ppo_cartpole",
    **{workload: config for workload, (config, _) in BESIDE_REJAX.items()},
}
ABSENT = {
    "cartpole": {"dopamine_tf"},
    "ppo_cartpole": {"dopamine_jax", "dopamine_tf", "with overlap"},
}
"""The contestants that cannot run a workload."""
STEPS_PER_UPDATE = {"pong": 4, "pong_every_step": 1, "pong_bfloat16": 4}
UPDATE_GFLOP = 3.87


def config_of(workload: str) -> Path:
    return HERE / "configs" / f"{BESIDE_REJAX.get(workload, [workload])[0]}.gin"


def time_gimlet(
    config: str | Path, *bindings: str, timeout: float | None = None, seeds: int = 1
) -> float:
    """Steps a second in the last iteration, which comes after the warm-up and compilation."""
    with tempfile.TemporaryDirectory() as folder:
        flags = [*train_flags([config], Path(folder), *bindings), f"--seeds=0-{seeds - 1}"]
        result = Command("train", flags).wait(timeout)
        if result.status:
            raise RuntimeError(f"Gimlet failed on {config}:\n{result.stderr[-2000:]}")
        last = (iterations(run)[-1] for run in Path(folder).iterdir())
        return statistics.harmonic_mean([float(row["steps_per_second"]) for row in last])


def time_checkout(root: Path, config: Path, *bindings: str) -> float:
    """The same, for the code in `root`."""
    with tempfile.TemporaryDirectory() as folder:
        flags = train_flags([config], Path(folder), *bindings)
        subprocess.run(
            [sys.executable, "-m", "runners.train", *flags],
            cwd=root,
            env=os.environ | {"PYTHONPATH": str(root)},
            stdout=subprocess.DEVNULL,
            check=True,
        )
        return float(iterations(Path(folder))[-1]["steps_per_second"])


def peer_python(venv: Path, gpu: bool) -> Path:
    python, installed = venv / "bin/python", venv / ".installed"
    if not installed.exists():
        uv, packages = [sys.executable, "-m", "uv"], PACKAGES[venv.name]
        subprocess.run([*uv, "venv", "--allow-existing", venv], check=True)
        if gpu:
            packages = packages + CUDA_PACKAGES[venv.name]
        subprocess.run([*uv, "pip", "install", "--python", python, *packages], check=True)
        installed.touch()
    return python


def time_peer(
    python: Path,
    peer: str,
    workload: str,
    gpu: bool,
    scale: float = 1,
    timeout: float | None = None,
) -> float:
    command = [str(python), str(HERE / "peer_speed.py"), peer, PEER_WORKLOADS[workload], str(scale)]
    if peer == "rejax":
        command[1:] = [str(HERE / "rejax_speed.py"), *map(str, BESIDE_REJAX[workload])]
    # A peer runs with its own defaults, not with the variables that Gimlet set in this process.
    ours = ("TF_", "KERAS_", "OPENBLAS_", "MKL_")
    env = {name: text for name, text in os.environ.items() if not name.startswith(ours)}
    result = subprocess.run(command, capture_output=True, text=True, env=env, timeout=timeout)
    if result.returncode:
        raise RuntimeError(f"{peer} failed on {workload}:\n{result.stderr[-2000:]}")
    device, speed = result.stdout.split()[-2:]
    if (device == "GPU") != gpu:
        raise RuntimeError(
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


def runs(contestant: str, workload: str) -> bool:
    if workload in BESIDE_REJAX or contestant == "rejax":
        return workload in BESIDE_REJAX and contestant in ("Gimlet", "rejax")
    if contestant == "in the Python loop":
        return "cartpole" in workload
    return contestant not in ABSENT.get(workload, ())


def race(
    ours: dict[str, Timer], rivals: dict[str, Timer], rounds: int, keep_within: float = 0
) -> tuple[dict[str, float], dict[str, list[float]]]:
    """Each contestant's median steps a second, and our ratios in each round."""
    speeds: dict[str, list[float]] = {name: [] for name in ours | rivals}
    ratios: dict[str, list[float]] = {name: [] for name in ours}
    for number in range(rounds):
        turns = list((ours | rivals).items())
        if number % 2:  # so that a machine which slows down favours no one
            turns.reverse()
        for name, timer in turns:
            speeds[name].append(timer())
        print(speeds, file=sys.stderr, flush=True)
        for name in ours:
            ratios[name].append(speeds[name][-1] / max(speeds[rival][-1] for rival in rivals))
        medians = {name: statistics.median(values) for name, values in speeds.items()}
        slowest_kept = keep_within * max(medians[rival] for rival in rivals)
        rivals = {name: timer for name, timer in rivals.items() if medians[name] >= slowest_kept}
    return medians, ratios


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_heading(*columns: str) -> None:
    print()
    print_row(*columns)
    print("|---" * len(columns) + "|")


def _label(workload: str, name: str) -> str:
    return f"`{workload}` {name}" if OURS[name] else f"`{workload}`"


def ratio_cells(ratios: Sequence[float]) -> tuple[str, str]:
    return f"{statistics.median(ratios):.2f}×", ", ".join(f"{ratio:.2f}" for ratio in ratios)


def against_checkout(other: Path, workloads: Sequence[str], rounds: int) -> None:
    """Both checkouts start in the same way, on this one's configs."""
    print_heading("Workload", "This checkout", str(other), "Ratio", "Each round")
    for workload in (each for each in workloads if each not in BESIDE_REJAX):
        for name in (name for name in OURS if runs(name, workload)):
            config, bindings = config_of(workload), OURS[name]
            theirs = [each for each in bindings if "Runner.loop" not in each]  # it may lack that
            medians, ratios = race(
                {"this": partial(time_checkout, ROOT, config, *bindings)},
                {"other": partial(time_checkout, other, config, *theirs)},
                rounds,
            )
            speeds = (f"{speed:,.1f}" for speed in medians.values())
            print_row(_label(workload, name), *speeds, *ratio_cells(ratios["this"]))


def against_peers(
    pythons: dict[str, Path], workloads: Sequence[str], rounds: int, keep_within: float
) -> None:
    gpu = devices.kind() == "gpu"
    limit = matmul_gflops() / UPDATE_GFLOP
    print(f"\nfloat32 limit: {limit * UPDATE_GFLOP:.0f} GFLOP/s, or {limit:.1f} updates a second")
    print_heading("Workload", "Gimlet", *pythons, "Ratio", "Each round", "Share of the limit")
    for workload in workloads:
        seeds = BESIDE_REJAX[workload][1] if workload in BESIDE_REJAX else 1
        ours: dict[str, Timer] = {
            name: partial(time_gimlet, config_of(workload), *bindings, seeds=seeds)
            for name, bindings in OURS.items()
            if runs(name, workload)
        }
        peers: dict[str, Timer] = {
            peer: partial(time_peer, python, peer, workload, gpu)
            for peer, python in pythons.items()
            if runs(peer, workload)
        }
        medians, ratios = race(ours, peers, rounds, keep_within)
        steps = STEPS_PER_UPDATE.get(workload)
        for name in ours:
            print_row(
                _label(workload, name),
                *(f"{medians[n]:,.1f}" if n in medians else "" for n in (name, *pythons)),
                *ratio_cells(ratios[name]),
                f"{medians[name] / steps / limit:.0%}" if steps else "",
            )


def names_among(known: Sequence[str]) -> Callable[[str], list[str]]:
    """The type of a flag that lists some of `known`."""

    def parse(text: str) -> list[str]:
        names = text.replace(",", " ").split()
        if unknown := [name for name in names if name not in known]:
            raise argparse.ArgumentTypeError(f"{unknown[0]} is none of {', '.join(known)}")
        return names

    return parse


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--workloads", type=names_among(list(PEER_WORKLOADS)), default=list(PEER_WORKLOADS))
    add("--beside", type=Path, metavar="DIR", help="another checkout to race")
    add("--peers", type=names_among(list(PEERS)), help="(default: all, or none with --beside)")
    add("--peers_dir", type=Path, default=ROOT / ".peers")
    add("--rounds", type=int, default=5)
    add(
        "--keep_within",
        type=float,
        default=0.0,
        metavar="SHARE",
        help="a peer below this share of the fastest one's speed sits out the later rounds",
    )
    flags = parser.parse_args()
    workloads, peers = flags.workloads, flags.peers
    if peers is None:
        peers = [] if flags.beside else list(PEERS)
    if flags.beside and not (flags.beside / "runners/train.py").exists():
        parser.error(f"{flags.beside} is no checkout of Gimlet")
    if not peers and not flags.beside:
        parser.error("there is no one to race. Give --peers or --beside")
    for workload in workloads:
        if peers and not any(runs(peer, workload) for peer in peers):
            parser.error(f"none of these peers runs {workload}. Leave it out of --workloads")
    runtime.start(machine.cores(), tf32=False)
    from agents.graph.precision import bfloat16_is_native

    gpu = devices.kind() == "gpu"
    pythons = {peer: peer_python(flags.peers_dir / PEERS[peer], gpu) for peer in peers}
    print(f"{devices.device()}; {machine.cores()} cores of {machine.processor()}")
    if "pong_bfloat16" in workloads and not bfloat16_is_native():
        print("pong_bfloat16 is skipped: this device would emulate it.")
        workloads.remove("pong_bfloat16")
    if flags.beside:
        against_checkout(flags.beside.resolve(), workloads, flags.rounds)
    if peers:
        against_peers(pythons, workloads, flags.rounds, flags.keep_within)


if __name__ == "__main__":
    main()
