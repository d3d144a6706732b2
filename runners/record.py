"""Plays the policy of a run into a Minari dataset. It never changes the run."""

import argparse
import sys
from collections.abc import Sequence

from runners.cli.flags import Parser, at_least, run
from runners.system import signals


def _chance(text: str) -> float:
    if not 0 <= (value := float(text)) <= 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 to 1")
    return value


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("record", __doc__)
    parser.add_policy_flags()
    add = parser.flag
    add("--dataset=ID", "a new id, such as mine/cartpole-v0", required=True)
    add("--episodes=N", "how many to play", at_least(1), required=True)
    add("--epsilon=0.1", "the chance of a random action (default: 0.1)", _chance, default=0.1)
    add("--seed=N", "seeds episodes that training never saw (default: the run's seed)", at_least(0))
    flags = parser.parse(argv)

    def body() -> None:
        from runners.exporting.recording import record

        record(**vars(flags))

    with signals.handled_by(signals.leave):
        return run(body)


if __name__ == "__main__":
    sys.exit(main())
