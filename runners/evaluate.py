"""Plays the policy of a run. It never changes the run."""

import sys
from collections.abc import Sequence

from runners.cli.flags import Parser, at_least, path_flag, run


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("evaluate", __doc__)
    parser.add_policy_flags()
    add = parser.flag
    add("--episodes=N", "(default: 5)", at_least(1), default=5)
    add("--seed=N", "seeds episodes that training never saw (default: the run's seed)", at_least(0))
    add("--video=FILE", "write an .mp4 or a .gif", path_flag)
    add("--render", "show the episodes in a window")
    flags = parser.parse(argv)

    def body() -> None:
        from runners.run.playback import evaluate

        evaluate(**vars(flags))

    return run(body)


if __name__ == "__main__":
    sys.exit(main())
