"""The flags of every command that trains many runs."""

import argparse
import math
from collections.abc import Callable
from functools import partial

from runners.cli.flags import Parser, at_least, path_flag

MAX_SEEDS = 10_000


def names(text: str) -> list[str]:
    items = [name.strip() for name in text.split(",")]
    if not all(items):
        raise argparse.ArgumentTypeError(f"{text!r} has an empty item")
    return items


def seeds_flag(text: str) -> list[int]:
    seeds: list[int] = []
    for item in names(text):
        ends = item.split("-")
        if len(ends) > 2 or not all(map(str.isdecimal, ends)) or int(ends[0]) > int(ends[-1]):
            raise argparse.ArgumentTypeError(f"{item!r} is not a seed or a range, as in 0,1,5-9")
        if len(seeds) + int(ends[-1]) - int(ends[0]) >= MAX_SEEDS:
            raise argparse.ArgumentTypeError(f"{text!r} is over the limit of {MAX_SEEDS:,} seeds")
        seeds += range(int(ends[0]), int(ends[-1]) + 1)
    return seeds


def _games(text: str) -> list[str]:
    from runners.environments.minatar import SUITE
    from runners.statistics.scales import ATARI_5

    control = ("CartPole-v1", "Acrobot-v1", "MountainCar-v0")
    suites = {"minatar": tuple(SUITE), "control": control, "atari5": tuple(ATARI_5)}
    return [game for name in names(text) for game in suites.get(name.lower(), [name])]


def number(fits: Callable[[float], bool], kind: str) -> Callable[[str], float]:
    """A flag type for the numbers that fit."""

    def parse(text: str) -> float:
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not math.isfinite(value) or not fits(value):
            raise argparse.ArgumentTypeError(f"{text!r} is not {kind}")
        return value

    return parse


def add_score_flag(parser: Parser) -> None:
    kinds = "final (the default), auc, or a logged name; with -NAME, less is better"
    parser.flag("--score=NAME", f"what decides: {kinds}", str.strip, default="final")


def add_cell_flags(parser: Parser) -> None:
    add, many = parser.flag, partial(parser.flag, action="extend", default=[])
    share = number(lambda x: x == 0 or 0.001 <= x <= 1, "0 or a share from 0.001 to 1")
    gigabytes = number(lambda x: 0.001 <= x <= 1e6, "a number of gigabytes, such as 2.5")
    games = "Atari games, Gymnasium ids, minatar, control or atari5 (default: each config's)"
    many("--games=Pong,Boxing", games, _games)
    many("--gin_bindings='A.b=1'", "a binding for every cell; repeats", action="append")
    add("--base_dir=DIR", "each cell runs in DIR/<arm>/<game>/seed<N>", path_flag, required=True)
    add("--workers=N", "the most cells at a time (default: as many as fit)", at_least(1))
    add("--ray_address=HOST:PORT", "a Ray cluster that sees DIR, or auto (default: this machine)")
    add("--gpus_per_cell=SHARE", "0 trains on CPUs (default: up to four cells to a GPU)", share)
    add("--gb_per_cell=GB", "the memory that a cell reserves (default: an estimate)", gigabytes)
    add("--trust_code", "run the modules/ of a run folder that came from elsewhere")
    add("--retries=N", "new starts for a cell that is stuck (default: 2)", at_least(0), default=2)
