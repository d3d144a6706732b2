"""Trains an agent. The same command again resumes its run."""

import sys
from collections.abc import Sequence

from runners import command, signals


def _parser() -> command.Parser:
    parser = command.Parser("train", __doc__)
    parser.add_config_flags()
    add = parser.add_argument
    add(
        "--base_dir",
        type=command.path_flag,
        metavar="DIR",
        help="the run folder (default: runs/<config>-<hash>/<game>/seed<N>)",
    )
    add(
        "--dry_run",
        action="store_true",
        help="build the agent, print the effective config, and write nothing",
    )
    add(
        "--init_from",
        type=command.path_flag,
        metavar="DIR",
        help="start a new run from the latest weights of the run in DIR",
    )
    add("--eager", action="store_true", help="turn tracing off, for a debugger")
    add(
        "--accept_changes",
        action="store_true",
        help="resume although safe settings, such as a learning rate, differ, and record that",
    )
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    flags = _parser().parse(argv)

    def body() -> int:
        from runners.training import Request, train

        return train(Request(**vars(flags), command=["gimlet", "train", *argv]))

    with signals.exiting_at_once():
        return command.run(body)


if __name__ == "__main__":
    sys.exit(main())
