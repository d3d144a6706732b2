"""Records a good CartPole policy, and learns from that data alone, with CQL and without.

Prints figures for docs/results.md. Exits with 1 if CQL misses 90% of the data's return.
"""

import argparse
import os
import statistics
import sys
import tempfile
from pathlib import Path

from processes import Command, score, train_flags

DATASET = "benchmark/cartpole-v0"
ARMS = {"`cql.gin`": (), "the same, as plain DQN": ("create_agent.agent = @DQNAgent",)}
ONE_THREAD = "Runner.threads = 1"


def record(folder: Path, episodes: int, epsilon: float) -> float:
    """Returns the data's mean return."""
    Command("train", train_flags(["tuned/cartpole.gin"], folder, ONE_THREAD)).succeed()
    flags = [f"--base_dir={folder}", "--best", f"--episodes={episodes}", f"--epsilon={epsilon}"]
    output = Command("record", [*flags, f"--dataset={DATASET}"]).succeed()
    print(output)
    return float(output.splitlines()[-1].split()[2])


def learn(folder: Path, seed: int, bindings: tuple[str, ...]) -> float:
    """Scores the last policy, since picking the best one would need the environment."""
    flags = train_flags(["cql.gin"], folder, ONE_THREAD, f"Runner.dataset = '{DATASET}'", *bindings)
    Command("train", [*flags, f"--seed={seed}"]).succeed()
    return score(folder, "--episodes=20", f"--seed={1000 + seed}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=20)
    parser.add_argument("--epsilon", type=float, default=0.02)
    parser.add_argument("--seeds", default="100,101,102,103,104", help="(never tune on these)")
    flags = parser.parse_args()
    medians = []
    with tempfile.TemporaryDirectory() as base:
        os.environ["MINARI_DATASETS_PATH"] = base
        behaviour = record(Path(base, "teacher"), flags.episodes, flags.epsilon)
        print(f"| Learner | Median | Of the data's return | Seeds {flags.seeds} |\n{'|---' * 4}|")
        for arm, (name, bindings) in enumerate(ARMS.items()):
            seeds = map(int, flags.seeds.split(","))
            scores = [learn(Path(base, f"{arm}-{seed}"), seed, bindings) for seed in seeds]
            medians.append(median := statistics.median(scores))
            each = ", ".join(f"{value:.1f}" for value in scores)
            print(f"| {name} | {median:.1f} | {median / behaviour:.0%} | {each} |", flush=True)
    return int(medians[0] < 0.9 * behaviour)


if __name__ == "__main__":
    sys.exit(main())
