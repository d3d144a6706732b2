"""What three features cost or gain, each against the same run without it. Run nothing else."""

import argparse
import statistics
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from speed import HERE, time_gimlet

_SHORT = (
    "DQNAgent.min_replay_history = 60",
    "DQNAgent.epsilon_decay_period = 1",
    "Runner.num_iterations = 2",
    "Runner.training_steps = 90",
    "Runner.evaluation_steps = 0",
)
_EVOLUTION = (
    "gin_configs/es.gin",
    "Runner.num_iterations = 2",
    "Runner.evaluation_episodes = 0",
    "Runner.max_steps_per_episode = 200",
    "FusedAdam.learning_rate = 0",  # so that every generation is the same work
    "Runner.threads = 1",
)


def _two_processes() -> float:
    with ThreadPoolExecutor(2) as pool:
        return sum(pool.map(lambda _: time_gimlet(*_EVOLUTION), range(2)))


Timing = Callable[[], float]
COMPARISONS: dict[str, dict[str, Timing]] = {
    "fb": {
        "base.gin": lambda: time_gimlet("gin_configs/base.gin", *_SHORT),
        "fb.gin": lambda: time_gimlet("gin_configs/fb.gin", *_SHORT),
    },
    "compression": {
        "pong, raw frames": lambda: time_gimlet(
            HERE / "configs/pong.gin", "ReplayBuffer.compress = False"
        ),
        "pong": lambda: time_gimlet(HERE / "configs/pong.gin"),
    },
    "evolution": {
        "es.gin, one worker": lambda: time_gimlet(*_EVOLUTION),
        "es.gin, two workers": lambda: time_gimlet(*_EVOLUTION, "Runner.workers = 2"),
        "es.gin, two separate runs": _two_processes,
    },
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=list(COMPARISONS), action="append")
    parser.add_argument("--rounds", type=int, default=5)
    flags = parser.parse_args()
    print("| Run | Steps a second | Against the first | Each round |\n|---|---|---|---|")
    for name in flags.only or COMPARISONS:
        timings = COMPARISONS[name]
        rounds = [[timing() for timing in timings.values()] for _ in range(flags.rounds)]
        for i, label in enumerate(timings):
            ratios = [speeds[i] / speeds[0] for speeds in rounds]
            print(
                f"| {label} | {statistics.median(speeds[i] for speeds in rounds):,.1f} |"
                f" {statistics.median(ratios):.2f} | {', '.join(f'{r:.2f}' for r in ratios)} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
