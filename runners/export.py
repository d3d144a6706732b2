"""Writes the deterministic policy of a run as one graph, for use without Gimlet."""

import sys
from collections.abc import Sequence

from runners.cli.flags import Parser, path_flag, run
from runners.system import signals


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("export", __doc__)
    parser.add_policy_flags()
    out = "a file that ends in .onnx, or else a SavedModel folder"
    parser.flag("--out=PATH", out, path_flag, required=True)
    flags = parser.parse(argv)

    def body() -> None:
        from runners.exporting.files import export

        export(**vars(flags))

    with signals.handled_by(signals.leave):
        return run(body)


if __name__ == "__main__":
    sys.exit(main())
