"""Plays the policy of a run. It never changes the run."""

import argparse
import statistics
import sys
from collections.abc import Sequence

from runners import command


def _parser() -> command.Parser:
    parser = command.Parser("evaluate", __doc__)
    add = parser.add_argument
    add("--base_dir", type=command.path_flag, required=True, metavar="DIR", help="the run folder")
    add("--episodes", type=command.at_least(1), default=5, metavar="N", help="(default: 5)")
    add(
        "--seed",
        type=command.at_least(0),
        metavar="N",
        help="seeds episodes that training never saw (default: the run's seed)",
    )
    add("--video", type=command.path_flag, metavar="FILE", help="write an .mp4 or a .gif")
    add("--render", action="store_true", help="show the episodes in a window")
    add(
        "--best",
        action="store_true",
        help="play the policy of the iteration that scored best, not the latest",
    )
    return parser


def _evaluate(flags: argparse.Namespace) -> None:
    from agents.errors import RunError
    from runners import global_generators, playback
    from runners.display import say
    from runners.environments.player import NonFiniteValue
    from runners.loading import Run

    run = Run(flags.base_dir, flags.best)
    playback.check_outputs(flags.video, flags.render)
    seed = run.experiment.runner.seed if flags.seed is None else flags.seed
    global_generators.seed(seed)
    returns = []
    try:
        for episode in playback.play(
            run.experiment, flags.episodes, seed, flags.video, flags.render
        ):
            returns.append(episode.total_reward)
            say(f"episode {len(returns)}: return {returns[-1]:.2f}, {episode.length} steps")
    except NonFiniteValue as error:
        raise RunError(f"{error} is NaN or infinite in episode {len(returns) + 1}.") from None
    mean, deviation = statistics.fmean(returns), statistics.pstdev(returns)
    say(f"mean return: {mean:.2f} ± {deviation:.2f} ({len(returns)} episodes)")


def main(argv: Sequence[str] | None = None) -> int:
    flags = _parser().parse(argv)
    return command.run(lambda: _evaluate(flags))


if __name__ == "__main__":
    sys.exit(main())
