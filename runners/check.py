"""Checks in about a minute that an agent is sound: that it learns, traces and resumes."""

import sys
from collections.abc import Sequence

from runners import command, signals


def _parser() -> command.Parser:
    parser = command.Parser("check", __doc__)
    parser.add_config_flags()
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    flags = _parser().parse(argv)

    def body() -> int:
        from runners.config.bindings import Config

        config = Config(flags.gin_files, flags.gin_bindings, flags.game, flags.seed)
        from runners.checking.suite import check

        return check(config)

    with signals.exiting_at_once():
        return command.run(body)


if __name__ == "__main__":
    sys.exit(main())
