"""Builds every config of a grid before any cell starts, and finds which use each `--vary`."""

import functools
import hashlib
import itertools
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from agents.errors import ConfigError
from runners.config import files, registry
from runners.config.audit import Audit
from runners.config.bindings import Config
from runners.config.syntax import Binding
from runners.experiments import rehearsal
from runners.experiments.forking import in_fork
from runners.experiments.recipe import Recipe
from runners.experiments.request import Choice, Request, axes, gin_files
from runners.run import memory
from runners.run.experiment import Experiment

_ONE_THREAD = "Runner.threads=1"


class _Unused(Exception):
    """The config has no use for a choice."""

    def __init__(self, choice: Choice, reason: str) -> None:
        self.choice = choice
        self.reason = reason


def check(request: Request) -> list[Recipe]:
    """Imports TensorFlow once. Each config is built in a fork, with only its own modules."""
    registry.load()
    recipes: list[Recipe] = []
    reasons: dict[str, str] = {}
    for config in dict.fromkeys(request.configs):
        found, unused = in_fork(functools.partial(_check_config, request, config))
        recipes += found
        reasons = unused | reasons
    used = {choice.key for recipe in recipes for choice in recipe.choices}
    for key, reason in reasons.items():
        if key not in used:
            raise ConfigError(f"--vary: none of the configs uses {key}. {reason}")
    return recipes


def _check_config(request: Request, config: str) -> tuple[list[Recipe], dict[str, str]]:
    """The recipes of one config, and why it has no use for some of the varied keys."""
    reasons: dict[str, str] = {}

    @functools.cache
    def settle(game: str | None, choices: tuple[Choice, ...]) -> Recipe:
        try:
            return _build(request, config, game, choices)
        except _Unused as unused:
            reasons.setdefault(unused.choice.key, f"In {config}, {unused.reason}")
            rest = tuple(choice for choice in choices if choice != unused.choice)
        return settle(game, rest)

    games: Sequence[str | None] = request.games or [None]
    combinations = itertools.product(*axes(request.vary))
    recipes = (settle(game, choices) for choices in combinations for game in games)
    return list({(recipe.game, recipe.choices): recipe for recipe in recipes}.values()), reasons


def _build(request: Request, name: str, game: str | None, choices: tuple[Choice, ...]) -> Recipe:
    paths, bindings = gin_files(name), [*request.gin_bindings, *map(str, choices)]
    varied = {choice: files.read([], [str(choice)]).bindings[0] for choice in choices}
    try:
        config = Config(paths, bindings, game)
        if config.value("Runner.threads") is None:
            config.bind("Runner.threads", 1, "Runner.threads")
            bindings.append(_ONE_THREAD)
        experiment = Experiment(config)
    except ConfigError as error:
        raise _explain(str(error), name, game, varied) from None
    places = {b.where for b in Audit(config, type(experiment.agent)).in_effect.values()}
    for choice, binding in varied.items():
        if binding.parameter and binding.where not in places:
            raise _Unused(choice, "a later binding or the game leaves it without effect.")
    recipe = _recipe(experiment, name, game, choices, bindings)
    if not request.rehearse:
        return recipe
    try:
        rehearsal.update_once(experiment)
        return replace(recipe, random_play=rehearsal.random_play(experiment))
    except ConfigError as error:
        raise _explain(str(error), name, game, varied) from None


def _explain(message: str, name: str, game: str | None, varied: dict[Choice, Binding]) -> Exception:
    """Tells a choice that does not apply from a mistake, and words that in the sweep's flags."""
    for choice, binding in varied.items():
        problem = message.removeprefix(f"{binding.where}: ")
        if problem == message:
            continue
        unknown = f"there is no configurable {binding.name}."  # another config may import it
        if problem.startswith(("nothing in this run uses", "this defines a macro", unknown)):
            return _Unused(choice, problem)
        message = f"--vary {choice}: {problem}"
    message = message.partition("\n  In call to configurable")[0]
    if message.startswith("--gin_bindings") and "nothing in this run uses" in message:
        message += " A --vary with one value applies only to the configs that use it."
    if message.startswith("--game: "):
        message = message.replace("--game", "--games")
    return ConfigError(f"{name}{f' on {game}' if game else ''}: {message}")


def _recipe(
    experiment: Experiment,
    name: str,
    game: str | None,
    choices: tuple[Choice, ...],
    bindings: Sequence[str],
) -> Recipe:
    import tensorflow as tf

    paths, runner = gin_files(name), experiment.runner
    modules = (
        path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        for path in experiment.modules
    )
    sources = [
        *files.read(paths, bindings).files,
        *(Path(str(sys.modules[module].__file__)).absolute() for module in modules),
    ]
    transitions, least, most = memory.estimate(experiment)
    return Recipe(
        config=name,
        game=experiment.config.game,
        choices=choices,
        arguments=[
            *(f"--gin_files={path}" for path in paths),
            *(f"--gin_bindings={binding}" for binding in bindings),
            *([f"--game={game}"] if game else []),
        ],
        seed=runner.seed,
        # The node that runs it may have another device than this machine took.
        config_text=f"{experiment.config_text}Runner.device = {runner.device!r}\n",
        settings=experiment.settings,
        defaults=experiment.defaults,
        modules=experiment.modules,
        originals={str(path): hashlib.sha256(path.read_bytes()).hexdigest() for path in sources},
        iterations=runner.num_iterations,
        steps=experiment.planned_steps,
        threads=experiment.threads,
        workers=min(runner.workers or experiment.threads, experiment.agent.num_envs),
        overlap=runner.overlap,
        replay_bytes=(transitions * least, transitions * most),
        local_gpus=len(tf.config.get_visible_devices("GPU")),
        notes=list(experiment.notes),
        warnings=list(experiment.agent.notes),
    )
