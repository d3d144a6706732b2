"""Trains an agent. The same command again resumes its run."""

import sys
from collections.abc import Callable, Sequence

from runners.cli.flags import Parser, path_flag, run
from runners.system import signals


def main(
    argv: Sequence[str] | None = None,
    check: Callable[..., None] | None = None,
    stops: Callable[..., bool] | None = None,
) -> int:
    """A cell of an experiment gives a `check` of its identity, and `stops` to pause early."""
    parser = Parser("train", __doc__)
    parser.add_config_flags()
    add = parser.flag
    add(
        "--base_dir=DIR", "the run folder (default: runs/<config>-<hash>/<game>/seed<N>)", path_flag
    )
    add("--dry_run", "build the agent, print the effective config, and write nothing")
    add("--init_from=DIR", "start a new run from the latest weights of the run in DIR", path_flag)
    add("--eager", "turn tracing off, for a debugger")
    add("--accept_changes", "resume although your code, or a safe setting, has changed")
    flags = parser.parse(argv)

    def body() -> int:
        from runners.run.lifecycle import Request, train

        command = ["gimlet", "train", *parser.words]
        return train(Request(**vars(flags), command=command, check=check), stops)

    with signals.exiting_at_once():
        return run(body)


if __name__ == "__main__":
    sys.exit(main())
