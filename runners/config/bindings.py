"""The bindings of one run: which of them win, and how they reach gin."""

import copy
import hashlib
import inspect
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import gin

from agents.errors import ConfigError, FrozenError
from runners.config import dopamine, files, registry, user_modules
from runners.config.changes import without_trackers
from runners.config.resolve import resolve, resolve_one, short_key, shorten
from runners.config.syntax import Binding, Import, Reference, Statement, file_of, references, render
from runners.environments import games, minatar
from runners.system.messages import nearest

_ATARI = "runners.environments.atari.create_atari_environment"
_GYM = "runners.environments.gym.create_gym_environment"
_GAME = "game_name"
_SAME_EXPERIMENT = ("seed", "num_iterations", "threads", "workers", "checkpoint_seconds", "device")


class Config:
    """Gin files and command-line bindings, read and checked, but not yet given to gin.

    Attributes:
      history: every binding in order, with full names, including the overridden ones.
      imports: the modules that the bindings need.
      notes: what the user should know about how their bindings were read.
      code: the user's modules that those are, and those that they import.
      fingerprint: a hash of what the user bound, but for the seed, the game, the number of
        iterations, and the use of the machine.
    """

    def __init__(
        self,
        gin_files: Sequence[str],
        gin_bindings: Sequence[str | Statement] = (),
        game: str | None = None,
        seed: int | None = None,
        module_folders: Sequence[Path] | None = None,
        code: user_modules.Code | None = None,
    ) -> None:
        source = files.read(gin_files, gin_bindings)
        self.code = code or user_modules.Code()
        self._shipped_includes = source.shipped_includes
        self.imports = dopamine.needed_imports(source.imports)
        registry.load()
        self.code.import_all(
            self.imports, module_folders or user_modules.search_folders(source.files)
        )
        bindings, self.notes = dopamine.translate(source)
        self.history = resolve(bindings)
        self._settle_evaluation()
        self.fingerprint = self._fingerprint()
        if seed is not None:
            self.bind("Runner.seed", seed, "--seed")
        self._settle_game(game)

    def bind(self, key: str, value: Any, where: str) -> None:
        """Adds a binding that beats all so far."""
        name, _, parameter = key.rpartition(".")
        self.history.append(resolve_one(Binding(name, parameter, value, where)))

    def assume(self, values: dict[str, Any]) -> None:
        """Makes these the defaults. They hold where the user has bound nothing else."""
        for key, value in values.items():
            name, _, parameter = key.rpartition(".")
            selector = registry.shipped(name).selector
            bound = [b for b in self.history if (b.name, b.parameter) == (selector, parameter)]
            if not bound or bound[-1].value == value:
                self.history = [
                    b for b in self.history if (b.name, b.parameter) != (selector, parameter)
                ]
                self.history.append(Binding(selector, parameter, value, ""))

    def with_bindings(self, values: dict[str, Any], where: str) -> "Config":
        """A copy, in which these values beat all others."""
        other = copy.copy(self)
        other.history = list(self.history)
        for key, value in values.items():
            other.bind(key, value, where)
        return other

    def shipped_over(self, later: Binding, earlier: Binding) -> bool:
        """Whether `later` is in a shipped file that builds on the file of `earlier`."""
        return (file_of(later.where), file_of(earlier.where)) in self._shipped_includes

    def binding(self, key: str) -> Binding | None:
        """The last binding of an unscoped parameter, such as 'Runner.seed'."""
        name, _, parameter = key.rpartition(".")
        full = f"{registry.find(name, key).selector}.{parameter}"
        return next((binding for binding in reversed(self.history) if binding.key == full), None)

    def value(self, key: str) -> Any:
        """The bound value of an unscoped parameter, or its default."""
        if binding := self.binding(key):
            return binding.value
        name, _, parameter = key.rpartition(".")
        return registry.defaults(registry.find(name, key)).get(parameter)

    @property
    def game(self) -> str:
        """The game's one spelling. A user's own function that takes no name stands for its game."""
        function = self._environment_function()
        if _GAME not in registry.parameters(function)[0]:
            return str(function.name)
        return str(self.value(f"{function.selector}.{_GAME}"))

    def winners(self) -> dict[str, Binding]:
        """What gin is given, by key, each with the place of the binding that decided it."""
        classes = self.agent_classes()
        last = {binding.key: binding for binding in self.history}
        standing = (binding for binding in self.history if last[binding.key] is binding)
        return {t.key: t for binding in standing for t in _targets(binding, classes)}

    def apply(self) -> None:
        """Replaces gin's global bindings with these."""
        # Binding the defaults that are references lets gin record when they were used.
        implied = [
            Binding(configurable.selector, name, value, "")
            for configurable in registry.everything()
            for name, value in registry.defaults(configurable).items()
            if references(value)
        ]
        bindings = [*implied, *self.winners().values()]
        gin.clear_config()
        gin.parse_config([f"{binding.key} = {render(binding.value)}" for binding in bindings])

    def locate(self, error: ConfigError) -> ConfigError:
        """Adds the file and line of the latest binding that a message is about."""
        message = str(error).partition("\n  In call to configurable")[0]
        named = [b for b in self.history if short_key(b) in message]
        if not named and ("game" in message or self.game in message):
            named = [b for b in self.history if b.parameter == _GAME]
        # Not its own type, which may be a proxy of gin's.
        kind = FrozenError if isinstance(error, FrozenError) else ConfigError
        return kind(f"{named[-1].where}: {message}" if named else message)

    def agent_classes(self) -> list[type]:
        """The agent, its variants, and all that they descend from."""
        chosen = references([self.value("create_agent.agent"), self.value("create_agent.variants")])
        return list({cls: None for r in chosen for cls in registry.get(r.name).wrapped.__mro__})

    def _environment_function(self) -> registry.Configurable:
        return registry.get(self.value("Runner.create_environment_fn").name)

    def _settle_evaluation(self) -> None:
        """Of `evaluation_steps` and `evaluation_episodes`, the one that is bound later counts."""
        both = [self.binding(f"Runner.evaluation_{unit}") for unit in ("steps", "episodes")]
        bound = [b for b in self.history if any(b is c for c in both) and b.value is not None]
        if bound:
            other = "episodes" if bound[-1].parameter == "evaluation_steps" else "steps"
            self.bind(f"Runner.evaluation_{other}", None, bound[-1].where)

    def _settle_game(self, game: str | None) -> None:
        if game is not None and self._environment_function().selector in (_ATARI, _GYM):
            fitting = _ATARI if games.find_rom(game.strip()) else _GYM
            if fitting != self._environment_function().selector:
                self.bind("Runner.create_environment_fn", Reference(fitting), "--game")
                if fitting == _ATARI:
                    self._move_options_to_atari()
        function = self._environment_function()
        key = f"{function.selector}.{_GAME}"
        if game is not None:
            if _GAME not in registry.parameters(function)[0]:
                raise ConfigError(
                    f"--game: {function.name} takes no {_GAME}. Give it that parameter, or leave"
                    " --game out."
                )
            self.bind(key, game.strip(), "--game")
        if (binding := self.binding(key)) is None or not isinstance(binding.value, str):
            return
        if binding.value.startswith(minatar.PREFIX):  # Seaquest's boards are 10 x 10 x 10
            self.assume({"Images.channels": "last"})
        if function.selector == _ATARI:
            try:
                self.bind(key, games.atari_title(binding.value), binding.where)
            except ConfigError as error:
                raise binding.error(str(error)) from None
        elif function.selector == _GYM and ":" in binding.value:
            module = binding.value.partition(":")[0]
            if binding.value.count(":") > 1 or not all(map(str.isidentifier, module.split("."))):
                raise binding.error(str(games.unknown_game(binding.value)))
            self.imports.append(Import(module, binding.where))
            self.code.import_all(self.imports[-1:])

    def _move_options_to_atari(self) -> None:
        """ALE's own options take effect, unless their settings are bound too."""
        options = self.binding("create_gym_environment.options")
        if options is None or not isinstance(options.value, dict):
            return
        for name, value in options.value.items():
            if name not in ("mode", "difficulty", "full_action_space"):
                known = registry.parameters(registry.get(_ATARI))[0]
                twin = (
                    "sticky_actions" if "repeat_action" in str(name) else nearest(str(name), known)
                )
                raise options.error(
                    f"--game chose an Atari game, which does not take the option {name!r}. Remove"
                    f" it{f', and bind create_atari_environment.{twin}' if twin else ''}."
                )
            if self.binding(f"{_ATARI}.{name}") is None:
                self.bind(f"{_ATARI}.{name}", value, options.where)
        self.history = [binding for binding in self.history if binding.key != options.key]

    def _fingerprint(self) -> str:
        bound = {short_key(b): render(shorten(b.value)) for b in self.winners().values()}
        lines = [
            f"{k} = {text}" for k, text in without_trackers(bound).items() if not varies_freely(k)
        ]
        return hashlib.sha256("\n".join(sorted(lines)).encode(errors="replace")).hexdigest()


def varies_freely(key: str) -> bool:
    """Whether runs that differ only in this setting are the same experiment."""
    name, _, parameter = key.rpartition(".")
    return parameter == _GAME or (name == "Runner" and parameter in _SAME_EXPERIMENT)


def _targets(binding: Binding, classes: Sequence[type]) -> list[Binding]:
    """Sends an agent's binding to each class of the run's agent that declares the parameter.

    So `Sub.gamma` and `Base.gamma` are one setting, of which the later binding wins, and a
    subclass that declares `gamma` again does not defeat the base's binding.
    """
    cls = registry.get(binding.name).wrapped
    if not inspect.isclass(cls) or cls not in classes:
        return [binding]
    registered = [c for c in map(registry.of, classes) if c is not None]
    declaring = [c for c in registered if binding.parameter in registry.own_parameters(c)]
    above = [c.wrapped for c in declaring if issubclass(cls, c.wrapped)]
    if not above:
        return [binding]
    root = max(above, key=cls.__mro__.index)
    return [replace(binding, name=c.selector) for c in declaring if issubclass(c.wrapped, root)]
