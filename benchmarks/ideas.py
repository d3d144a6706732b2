"""Measures each shipped idea beside the same config without it, as docs/results.md describes.

Run again, it reuses finished runs. Exits with 1 if a task that must be solved is not.
"""

import argparse
import statistics
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from processes import ROOT, Command, iterations, train_flags
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import runners

CONFIGS = Path(__file__).resolve().parent / "configs"


def last_return(folder: Path) -> float:
    return float(iterations(folder)[-1]["eval_return"])


def value_error(folder: Path) -> float:
    """The best bet's value, less the true -0.1."""
    return float(runners.load(folder).agent.q_values(np.float32([[0, 1, 0]])).max()) + 0.1  # type: ignore[attr-defined,arg-type]


def dormant_share(folder: Path) -> float:
    """The mean of all measurements."""
    events = EventAccumulator(str(folder)).Reload().Scalars("Train/DormantShare")
    return statistics.mean(event.value for event in events)


class Trial(NamedTuple):
    """An arm is gin files and bindings, on top of `base`. The first arm has no idea."""

    base: list[str]
    arms: dict[str, list[str]]
    solved: float | None = None
    measures: tuple[Callable[[Path], float], ...] = (last_return,)


def game(name: str) -> str:
    return f"create_gym_environment.game_name = '{name}'"


PLAIN = ["create_agent.agent = @DQNAgent"]
EPSILON_GREEDY = [*PLAIN, "DQNAgent.epsilon_train = 0.1"]
TRIALS = {
    "deep_sea": Trial(
        ["bootstrapped.gin"],
        {"DQN": EPSILON_GREEDY, "Bootstrapped": [], "RND": [*EPSILON_GREEDY, "variants/rnd.gin"]},
        solved=0.98,
    ),
    "cue": Trial(
        ["drqn.gin", game("Gimlet/Cue-v0"), "Runner.num_iterations = 1"],
        {"DQN": PLAIN, "Recurrent": []},
        solved=1.0,
    ),
    "blind_cartpole": Trial(["drqn.gin"], {"DQN": PLAIN, "Recurrent": []}),
    "taxi": Trial(
        ["tuned/taxi.gin"],
        {"DQN": ["Runner.action_mask = None"], "Masked": [f"{CONFIGS}/strict_taxi.gin"]},
        solved=7.0,
    ),
    "casino": Trial(
        [
            "tuned/classic.gin", game("Gimlet/Casino-v0"), "DQNAgent.double = False",
            "DQNAgent.update_horizon = 1", "DQNAgent.loss = @squared_error",
            "Runner.num_iterations = 1",
        ],
        {"DQN": [], "Maxmin": ["variants/maxmin.gin"]},
        measures=(value_error,),
    ),
    "cartpole": Trial(
        ["tuned/cartpole.gin", "Runner.num_iterations = 1", "Runner.training_steps = 30_000"],
        {
            "DQN": [],
            "HL-Gauss": [
                "variants/hl_gauss.gin", "HLGaussAgent.vmin = -10", "HLGaussAgent.vmax = 110",
            ],
        },
    ),
    "dormancy": Trial(
        [f"{CONFIGS}/many_updates.gin"],
        {
            "DQN": [],
            "ReDo": ["ReDoAgent.recycle = True"],
            "Resets": [
                "variants/periodic_reset.gin", "PeriodicResetAgent.period = 2_200",
                "PeriodicResetAgent.recovery = 550",
            ],
        },
        measures=(dormant_share, last_return),
    ),
    "breakout": Trial(
        [
            f"{CONFIGS}/brief_minatar.gin", "Runner.num_iterations = 1",
            "cosine_decay.decay_updates = 2_000", "Runner.evaluation_episodes = 32",
        ],
        {"DQN": [], "SPR": ["variants/spr.gin"]},
    ),
}  # fmt: skip


def train(folder: Path, items: list[str], seed: int) -> Path:
    files = [item for item in items if item.endswith(".gin")]
    bindings = [item for item in items if item not in files]
    flags = train_flags(files, folder, *bindings, "Runner.threads = 1", "Runner.loop = 'python'")
    Command("train", [*flags, f"--seed={seed}"]).succeed()
    return folder


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", nargs="*", default=list(TRIALS), help="(default: all)")
    parser.add_argument("--seeds", default="100,101,102,103,104", help="(never tune on these)")
    parser.add_argument("--base_dir", type=Path, default=ROOT / "runs/ideas")
    parser.add_argument("--workers", type=int, default=2, help="runs at a time, one thread each")
    flags = parser.parse_args()
    if unknown := set(flags.trials) - set(TRIALS):
        parser.error(f"no trial {', '.join(unknown)}. The trials are {', '.join(TRIALS)}")
    seeds, missed = [int(seed) for seed in flags.seeds.split(",")], False
    print(f"| Trial | Arm | Measure | Median | Seeds {flags.seeds} |\n|---|---|---|---|---|")
    for name in flags.trials:
        trial = TRIALS[name]
        for position, (arm, items) in enumerate(trial.arms.items()):
            places = [flags.base_dir.absolute() / name / arm / f"seed{seed}" for seed in seeds]
            with ThreadPoolExecutor(flags.workers) as pool:
                folders = list(pool.map(train, places, [trial.base + items] * len(seeds), seeds))
            for measure in trial.measures:
                values = [measure(folder) for folder in folders]
                if position and trial.solved is not None:
                    missed |= np.mean(np.greater_equal(values, trial.solved)).item() < 0.8
                cells = [name, arm, measure.__name__, f"{statistics.median(values):.2f}"]
                print(
                    f"| {' | '.join(cells)} | {', '.join(f'{v:.2f}' for v in values)} |", flush=True
                )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
