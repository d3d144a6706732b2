"""Trains an agent. The same command again resumes its run."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

from runners.cli.cells import seeds_flag
from runners.cli.flags import Parser, path_flag, run
from runners.system import signals


def main(
    argv: Sequence[str] | None = None,
    check: Callable[..., None] | None = None,
    callbacks: Sequence[Callable[..., Any]] = (),
    code: Any = None,
) -> int:
    """A cell of an experiment gives a `check` of its identity, `callbacks`, and its `Code`."""
    parser = Parser("train", __doc__)
    parser.add_config_flags()
    add = parser.flag
    add(
        "--base_dir=DIR", "the run folder (default: runs/<config>-<hash>/<game>/seed<N>)", path_flag
    )
    add("--seeds=0-15", "train these in one process, in DIR/seed0 and so on", seeds_flag)
    add("--dry_run", "build the agent, print the effective config, and write nothing")
    add("--init_from=DIR", "start a new run from the latest weights of the run in DIR", path_flag)
    add("--init_part=PART", "all (the default), or torso", choices=("all", "torso"), default="all")
    add("--eager", "turn tracing off, for a debugger")
    add("--accept_changes", "resume although your code, or a safe setting, has changed")
    flags = parser.parse(argv)

    def body() -> int:
        from runners.run import groups, lifecycle

        seeds, command = vars(flags).pop("seeds"), ["gimlet", "train", *parser.words]
        request = lifecycle.Request(
            **vars(flags), command=command, check=check, callbacks=callbacks
        )
        return groups.train(request, seeds) if seeds else lifecycle.train(request, code)

    with signals.exiting_at_once():
        return run(body)


if __name__ == "__main__":
    sys.exit(main())
