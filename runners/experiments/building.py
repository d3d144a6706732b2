"""Builds a config on each game and with each choice, and finds the choices that it uses."""

import functools
import hashlib
import itertools
from collections.abc import Sequence
from dataclasses import replace

from agents.errors import ConfigError
from runners.config import files
from runners.config.bindings import Config
from runners.config.syntax import Binding
from runners.config.user_modules import Code
from runners.experiments import rehearsal
from runners.experiments.cells import Recipe
from runners.experiments.request import Choice, Request, axes, gin_files
from runners.run import loops, memory
from runners.run.experiment import Experiment
from runners.run.identity import identify
from runners.run.provenance import gimlet_source

_ONE_THREAD = "Runner.threads=1"


class _Unused(Exception):
    """The config has no use for a choice, or for one of `--gin_bindings`."""

    def __init__(self, choice: Choice | str, reason: str) -> None:
        self.choice = choice
        self.reason = reason


def recipes_of(request: Request, config: str) -> tuple[list[Recipe], dict[str, str]]:
    """The recipes of one config, and why it has no use for some of the varied keys."""
    reasons: dict[str, str] = {}

    @functools.cache
    def settle(game: str | None, choices: tuple[Choice, ...], bindings: tuple[str, ...]) -> Recipe:
        try:
            return _build(replace(request, gin_bindings=bindings), config, game, choices)
        except _Unused as error:
            unused, reason = error.choice, f"In {config}, {error.reason}"
        if isinstance(unused, Choice):
            reasons.setdefault(unused.key, reason)
            return settle(game, tuple(each for each in choices if each != unused), bindings)
        recipe = settle(game, choices, tuple(each for each in bindings if each != unused))
        return replace(recipe, missed=recipe.missed | {unused: reason})

    games: Sequence[str | None] = request.games or [None]
    combinations = itertools.product(*axes(request.vary))
    bindings = tuple(request.gin_bindings)
    recipes = (settle(game, choices, bindings) for choices in combinations for game in games)
    return list({(recipe.game, recipe.choices): recipe for recipe in recipes}.values()), reasons


def _build(request: Request, name: str, game: str | None, choices: tuple[Choice, ...]) -> Recipe:
    # A trial's values go where `train` would put best.gin: after the files, before the bindings.
    paths = gin_files(name)
    bindings = [*request.searched, *request.gin_bindings, *map(str, choices)]
    try:
        config = Config(paths, bindings, game, code=Code(request.trust_code))
        _refuse_beaten(request.searched, config)
        if config.value("Runner.threads") is None:
            config.bind("Runner.threads", 1, "Runner.threads")
            bindings.append(_ONE_THREAD)
        experiment = Experiment(config)
        loops.choose(experiment)
    except ConfigError as error:
        raise _explain(str(error), request, name, game, choices) from None
    places = {b.where for b in experiment.audit.in_effect.values()}
    for choice in choices:
        binding = _binding(str(choice))
        if binding.parameter and binding.where not in places:
            raise _Unused(choice, "a later binding or the game leaves it without effect.")
    values = {binding.where: binding.value for binding in config.history}
    searched = tuple(values[_binding(text).where] for text in request.searched)
    recipe = replace(_recipe(experiment, request, name, game, choices, bindings), searched=searched)
    if not request.rehearse:
        return recipe
    try:
        rehearsal.update_once(experiment)
        return replace(recipe, random_play=rehearsal.random_play(experiment))
    except ConfigError as error:
        raise _explain(str(error), request, name, game, choices) from None


def _binding(text: str) -> Binding:
    return files.read([], [text]).bindings[0]


def _refuse_beaten(searched: Sequence[str], config: Config) -> None:
    standing = {binding.where for binding in config.winners().values()}
    for binding in map(_binding, searched):
        if binding.where not in standing:
            raise binding.error(
                f"{binding.key} is also set by --gin_bindings or by another --search, which would"
                " beat this one. Remove one of the two."
            )


def _explain(
    message: str, request: Request, name: str, game: str | None, choices: Sequence[Choice]
) -> Exception:
    """Tells a choice that does not apply from a mistake, and words that in the command's flags."""
    for text in request.searched:
        message = message.replace(_binding(text).where, f"--search: {text}")
    singles = (text for text in request.gin_bindings if len(files.read([], [text]).bindings) == 1)
    optional: list[Choice | str] = [*choices, *(singles if request.bindings_may_miss else ())]
    for choice in optional:
        binding = _binding(str(choice))
        problem = message.removeprefix(f"{binding.where}: ")
        if problem == message:
            continue
        unknown = f"there is no configurable {binding.name}."  # another config may import it
        if problem.startswith(("nothing in this run uses", "this defines a macro", unknown)):
            return _Unused(choice, problem)
        if isinstance(choice, Choice):
            message = f"--vary {choice}: {problem}"
    message = message.partition("\n  In call to configurable")[0]
    unused = message.startswith("--gin_bindings") and "nothing in this run uses" in message
    if unused and not (request.searched or request.rehearse):  # in a sweep
        message += " A --vary with one value applies only to the configs that use it."
    if message.startswith("--game: "):
        message = message.replace("--game", "--games")
    return ConfigError(f"{name}{f' on {game}' if game else ''}: {message}")


def _recipe(
    experiment: Experiment,
    request: Request,
    name: str,
    game: str | None,
    choices: tuple[Choice, ...],
    bindings: Sequence[str],
) -> Recipe:
    import tensorflow as tf

    paths, runner = gin_files(name), experiment.runner
    sources = {path: path.read_bytes() for path in files.read(paths, bindings).files}
    for module, path in experiment.config.code.paths.items():
        sources[path.absolute()] = experiment.modules[module]
    transitions, least, most = memory.estimate(experiment)
    return Recipe(
        config=name,
        game=experiment.config.game,
        choices=choices,
        arguments=[
            *(f"--gin_files={path}" for path in paths),
            *(f"--gin_bindings={binding}" for binding in bindings),
            *([f"--game={game}"] if game else []),
            *(["--trust_code"] if request.trust_code else []),
        ],
        seed=runner.seed,
        # The node that runs it may have another device than this machine took.
        config_text=f"{experiment.config_text}Runner.device = {runner.device!r}\n",
        identity=identify(experiment),
        gimlet_source=gimlet_source(),
        modules=experiment.modules,
        originals={str(path): hashlib.sha256(text).hexdigest() for path, text in sources.items()},
        iterations=runner.num_iterations,
        steps=experiment.planned_steps,
        threads=experiment.threads,
        workers=min(runner.workers or experiment.threads, experiment.agent.num_envs),
        overlap=runner.overlap,
        replay_bytes=(transitions * least, transitions * most),
        local_gpus=len(tf.config.get_visible_devices("GPU")),
        notes=list(experiment.notes),
        warnings=[*experiment.warnings, *experiment.agent.notes],
        any_loop=runner.loop == "auto",
    )
