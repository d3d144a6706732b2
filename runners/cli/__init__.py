"""The `gimlet` script: `gimlet train ...` is `python -m runners.train ...`."""

import importlib
import os
import sys

from runners import __version__

COMMANDS = {
    "train": "train an agent, or resume its run",
    "evaluate": "play a run's policy, in a window or into a video",
    "check": "check in a minute that a variant is sound",
    "sweep": "train a grid of configs, games and seeds",
    "report": "compare runs, in a page and in tables",
    "compare": "train seeds until it is known whether an idea helps",
    "tune": "search gin parameters, and score the choice on fresh seeds",
    "record": "play a run's policy into a Minari dataset",
    "export": "write a run's policy as ONNX or a SavedModel",
}


def main() -> int:
    name = sys.argv[1] if len(sys.argv) > 1 else ""
    if name in COMMANDS:
        sys.path.append(os.getcwd())  # `python -m` also finds the user's modules here
        return int(importlib.import_module(f"runners.{name}").main(sys.argv[2:]))
    if name == "--version":
        print(f"gimlet {__version__}")
        return 0
    if name in ("-h", "--help", "help"):
        lines = (f"  {command:<10}{job}" for command, job in COMMANDS.items())
        print("usage: gimlet COMMAND [--help]\n", *lines, sep="\n")
        return 0
    problem = f"there is no command {name!r}" if name else "name a command"
    print(f"error: {problem}. The commands are {', '.join(COMMANDS)}.", file=sys.stderr)
    return 2
