"""Whether this checkout computes, byte for byte, what another does. Exits with 1 if not.

git worktree add ../released c08a07d && python benchmarks/same_numbers.py ../released
"""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from processes import ROOT, outcome, train_flags

_SHORT = ("Runner.num_iterations = 2", "Runner.evaluation_episodes = 1", "Runner.threads = 1")
_DQN = (
    "DQNAgent.min_replay_history = 100", "DQNAgent.epsilon_decay_period = 100",
    "Runner.max_steps_per_episode = 100",
)  # fmt: skip
RUNS = {  # each holds at least 200 updates, with syncs and pull-backs, or two generations
    "fb.gin": (*_DQN, "Runner.training_steps = 150"),
    "fast.gin": (*_DQN, "Runner.training_steps = 1664"),
    "d3qn.gin": (*_DQN, "Runner.training_steps = 600"),
    "tuned/iqn_cartpole.gin": (*_DQN, "Runner.training_steps = 600"),
    "tuned/rainbow_cartpole.gin": (*_DQN, "Runner.training_steps = 600"),
    "pendulum.gin": ("ContinuousAgent.min_replay_history = 100", "Runner.training_steps = 300"),
    "tuned/pendulum.gin": (
        "ContinuousAgent.min_replay_history = 100",
        "Runner.training_steps = 300",
    ),
    "es.gin": (),
}


def train(config: str, checkout: Path) -> tuple[object, ...]:
    with tempfile.TemporaryDirectory() as folder:
        flags = train_flags([f"gin_configs/{config}"], Path(folder), *_SHORT, *RUNS[config])
        subprocess.run(
            [sys.executable, "-m", "runners.train", *flags], cwd=checkout, check=True,
            env=os.environ | {"PYTHONPATH": str(checkout)}, stdout=subprocess.DEVNULL,
        )  # fmt: skip
        return outcome(Path(folder))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the other checkout")
    parser.add_argument("--configs", default=",".join(RUNS))
    flags = parser.parse_args()
    different = False
    for config in flags.configs.split(","):
        with ThreadPoolExecutor(2) as pool:
            ours, theirs = pool.map(partial(train, config), (ROOT, flags.other.resolve()))
        different |= ours != theirs
        print(f"{config}: {'equal' if ours == theirs else 'DIFFERENT'}", flush=True)
    return int(different)


if __name__ == "__main__":
    sys.exit(main())
