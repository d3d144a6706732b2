"""Whether this checkout computes, byte for byte, what another does. Exits with 1 if not.

git worktree add ../released c0dc5dc && python benchmarks/same_numbers.py ../released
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
_COSINE = "cosine_decay.decay_updates = 500"  # a share would follow the shorter run
_ON_POLICY = ("Runner.training_steps = 3584", "linear_decay.decay_updates = 500")
_CONTROL = ("ContinuousAgent.min_replay_history = 100", "Runner.training_steps = 300")
_SMALL = (*_DQN, _COSINE, "Runner.training_steps = 600")
_MINATAR = (  # the settings in which the checkouts' files may differ
    "pooled_torso.filters = 32", "DQNAgent.gamma = 0.97", "DQNAgent.update_horizon = 5",
    "DQNAgent.update_period = 16", "DQNAgent.target_update_period = 400",
    "ReplayBuffer.batch_size = 64",
)  # fmt: skip
RUNS = {  # each holds at least 200 updates, with syncs and pull-backs, or two generations
    "fb.gin": (*_DQN, "Runner.training_steps = 150"),
    "fast.gin": (*_DQN, _COSINE, "Runner.training_steps = 1664"),
    "d3qn.gin": (*_DQN, "Runner.training_steps = 600"),
    "tuned/cartpole.gin+variants/fb.gin+variants/miim.gin": _SMALL,
    "tuned/cartpole.gin+variants/spr.gin+variants/redo.gin": (*_SMALL, "ReDoAgent.period = 100"),
    "tuned/iqn_cartpole.gin": _SMALL,
    "tuned/rainbow_cartpole.gin": (*_SMALL, "PrioritizedSampler.beta_increment = 4e-5"),
    "tuned/minatar.gin": (*_DQN, _COSINE, *_MINATAR, "Runner.training_steps = 1920"),
    "pendulum.gin": _CONTROL,
    "tuned/pendulum.gin": _CONTROL,
    "ppo.gin": _ON_POLICY,
    "pqn.gin": (*_ON_POLICY, "PQNAgent.epsilon_decay_period = 2000"),
    "es.gin": (),
}


def train(config: str, checkout: Path) -> tuple[object, ...]:
    files = [f"gin_configs/{name}" for name in config.split("+")]
    with tempfile.TemporaryDirectory() as folder:
        flags = train_flags(files, Path(folder), *_SHORT, *RUNS[config])
        if (checkout / "runners/run/loops.py").exists():  # the compiled loop draws other numbers
            flags.append("--gin_bindings=Runner.loop = 'python'")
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
