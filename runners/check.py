"""Checks in about a minute that an agent is sound: that it learns, traces and resumes."""

import sys
from collections.abc import Sequence

from runners.cli.flags import Parser, run
from runners.system import signals


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("check", __doc__)
    parser.add_config_flags()
    flags = parser.parse(argv)

    def body() -> int:
        from runners.config.bindings import Config
        from runners.config.user_modules import Code

        # This imports TensorFlow quietly.
        code = Code(flags.trust_code)
        config = Config(flags.gin_files, flags.gin_bindings, flags.game, flags.seed, code=code)
        from runners.checking.suite import check

        return check(config)

    with signals.exiting_at_once():
        return run(body)


if __name__ == "__main__":
    sys.exit(main())
