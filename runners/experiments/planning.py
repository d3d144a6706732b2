"""Checks a request, and has its configs built into recipes, before anything is written."""

import contextlib
import importlib.util
import math
import os
from collections.abc import Callable, Sequence
from typing import Any

from agents.errors import ConfigError
from runners.config import files
from runners.environments.worker import Worker
from runners.experiments import cluster, layout
from runners.experiments.cells import Recipe
from runners.experiments.request import Request, axes, gin_files
from runners.system import runtime
from runners.system.messages import note, warn

MAX_CELLS = 100_000


def require(library: str, extra: str) -> None:
    if importlib.util.find_spec(library.lower()) is None:
        raise ConfigError(
            f"This command needs {library}, which is not installed. In Gimlet's folder, run:"
            f" pip install '.[{extra}]'"
        )


def check_quickly(request: Request, flag: str = "--configs") -> None:
    """The mistakes that show without TensorFlow."""
    sizes = [len(axis) for axis in (request.configs, request.games, request.seeds) if axis]
    size = math.prod([*sizes, *map(len, axes(request.vary))])
    if size > MAX_CELLS:
        raise ConfigError(
            f"This grid has {size:,} cells, over the limit of {MAX_CELLS:,}. Try fewer values."
        )
    for config in request.configs:
        try:
            files.read(gin_files(config), request.gin_bindings)
        except ConfigError as error:
            raise ConfigError(str(error).replace("--gin_files:", f"{flag}:", 1)) from None
    path = request.base_dir.absolute()
    existing = next(folder for folder in (path, *path.parents) if os.path.lexists(folder))
    if not os.path.isdir(existing):
        raise ConfigError(f"--base_dir: {existing} is not a folder. Choose another.")
    if os.path.exists(path / "run.json"):
        raise ConfigError(f"--base_dir: {request.base_dir} holds a single run. Choose another.")
    if request.ray_address is not None and not request.dry_run:
        require("Ray", "ray")
        cluster.check_address(request.ray_address)


class Fork(Worker):
    """Calls a function in a forked process, so that what it imports goes away with that."""

    FAILED = "A config could not be built:\n{}"
    ENDED = (
        "Building a config ended its process, with status {}. Try it alone, with gimlet train"
        " --dry_run."
    )

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(lambda: function)

    def __call__(self, *arguments: Any) -> Any:
        self.send("__call__", *arguments)
        return self.receive()


def in_fork(function: Callable[..., Any], *arguments: Any) -> Any:
    with contextlib.closing(Fork(function)) as fork:
        return fork(*arguments)


def build(request: Request) -> list[Recipe]:
    """Call it in a fork, so that the command does not hold TensorFlow for days."""
    runtime.import_tensorflow()
    from runners.config import registry
    from runners.experiments.building import recipes_of

    registry.load()
    recipes: list[Recipe] = []
    reasons: dict[str, str] = {}
    for config in dict.fromkeys(request.configs):
        found, unused = in_fork(recipes_of, request, config)  # with only its own modules
        recipes += found
        reasons = unused | reasons
    used = {choice.key for recipe in recipes for choice in recipe.choices}
    for key, reason in reasons.items():
        if key not in used:
            raise ConfigError(f"--vary: none of the configs uses {key}. {reason}")
    return layout.in_one_loop(recipes, request.base_dir)


def pass_on_messages(recipes: Sequence[Recipe]) -> None:
    for message in dict.fromkeys(f"{r.config}: {text}" for r in recipes for text in r.notes):
        note(message)
    for message in dict.fromkeys(f"{r.config}: {text}" for r in recipes for text in r.warnings):
        warn(message)
