"""Kills runs at random moments, and compares each with a twin that was never stopped.

Exits with 1 if a run was lost or diverged.
"""

import argparse
import itertools
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from processes import Command, outcome, train_flags

from runners.storage.checkpoints import CheckpointStore

SHARED = ("Runner.threads = 1", "Runner.checkpoint_seconds = 0.15", "Runner.num_iterations = 3")
KILLS = {"start-up": 1, "SIGKILL": 3, "write": 4, "SIGTERM": 1, "SIGINT": 1}  # kind: its odds
RUNS = {
    "fast.gin": (
        "Runner.num_envs = 2", "Runner.training_steps = 600", "Runner.evaluation_episodes = 1",
        "Runner.max_steps_per_episode = 150", "DQNAgent.min_replay_history = 200",
        "DQNAgent.target_update_period = 100", "ReplayBuffer.replay_capacity = 1000",
    ),
    "d3qn.gin": (
        "Runner.training_steps = 1500", "Runner.num_envs = 3", "create_agent.variants = [@FBAgent]",
        "ReplayBuffer.replay_capacity = 2000", "Runner.loop = 'python'",
    ),
    "tuned/rainbow_cartpole.gin": (  # this, MinAtar and ppo.gin take the compiled loop
        "Runner.training_steps = 9000", "create_agent.variants = [@FBAgent, @EZGreedyAgent]",
        "ReplayBuffer.replay_capacity = 5000", "Runner.log_steps = 200",
    ),
    "tuned/minatar.gin": ("Runner.training_steps = 12800", "ReplayBuffer.replay_capacity = 9000"),
    "pendulum.gin": ("Runner.training_steps = 1500", "ContinuousAgent.min_replay_history = 500"),
    "es.gin": (
        "EvolutionAgent.population_size = 20", "Runner.workers = 2", "mlp_torso.hidden = [32]",
    ),
    "tuned/atari.gin": (  # with overlap
        "Runner.num_envs = 4", "Runner.workers = 2", "Runner.training_steps = 800",
        "Runner.evaluation_episodes = 1", "Runner.max_steps_per_episode = 150",
        "DQNAgent.min_replay_history = 200", "ReplayBuffer.replay_capacity = 1000",
    ),
    "drqn.gin": ("Runner.training_steps = 2400",),
    "ppo.gin": ("Runner.training_steps = 45000",),
    "ppo_continuous.gin": ("Runner.training_steps = 4000", "Runner.evaluation_episodes = 2"),
}  # fmt: skip


def _writing(folder: Path) -> set[Path]:
    return set(folder.glob("checkpoints/*.partial"))


def _newest(folder: Path) -> int:
    return max(
        (int(path.name) for path in CheckpointStore(folder / "checkpoints").numbered()), default=-1
    )


def strike(
    command: Command, folder: Path, rng: random.Random, kind: str | None = None
) -> str | None:
    """Signals a run at a random moment. Returns what kind of kill it was, if it was in time."""
    kind = kind or rng.choices(list(KILLS), list(KILLS.values()))[0]
    alive = command.process.is_alive
    # Wait for two new checkpoints, so that even a slow machine makes headway between kills.
    newest = _newest(folder)
    while kind != "start-up" and alive() and _newest(folder) < newest + 2:
        time.sleep(0.02)
    time.sleep(rng.uniform(0.1, 1.0 if kind == "start-up" else 0.3))
    while kind == "write" and alive() and not _writing(folder):
        time.sleep(0.001)
    if not alive():
        return None
    command.signal(getattr(signal, kind, signal.SIGKILL))
    command.process.join()
    if command.process.exitcode == 0:
        return None
    if kind in ("SIGTERM", "SIGINT"):
        return kind
    if kind == "start-up":
        return "SIGKILL during start-up"
    return "SIGKILL inside a checkpoint write" if _writing(folder) else "SIGKILL while training"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--kills_per_run", type=int, default=12, help="so each config has a turn")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--configs", default=",".join(RUNS))
    flags = parser.parse_args()
    rng, kills, results = random.Random(flags.seed), Counter[str](), Counter[str]()
    twins = {}
    with tempfile.TemporaryDirectory() as base:
        for number, config in enumerate(itertools.cycle(flags.configs.split(","))):
            bindings = RUNS[config]
            if kills.total() >= flags.kills:
                break
            if config not in twins:
                twin = Path(base, config)
                Command("train", train_flags([config], twin, *SHARED, *bindings)).succeed()
                twins[config] = outcome(twin)
            folder = Path(base, str(number))
            limit = min(flags.kills, kills.total() + flags.kills_per_run)
            while True:
                command = Command("train", train_flags([config], folder, *SHARED, *bindings))
                if kills.total() < limit and (kind := strike(command, folder, rng)):
                    kills[kind] += 1
                result = command.wait()
                if result.status in (0, 1, 2) or "warning" in result.stderr:
                    break
            verdict = "lost"
            if result.status == 0:
                verdict = "equal" if outcome(folder) == twins[config] else "diverged"
            results[verdict] += 1
            print(f"{config}: {verdict}, {kills.total()} kills so far\n{result.stderr}", end="")
    print(f"{kills.total()} kills: {dict(kills)}\n{results.total()} runs: {dict(results)}")
    return int(set(results) != {"equal"})


if __name__ == "__main__":
    sys.exit(main())
