"""What the translations of all Dopamine's agents share: runners, environments and networks."""

import abc
import functools
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import gymnasium

from runners.config import registry
from runners.config.dopamine import names
from runners.config.dopamine.names import READS, RENAMED, bound, short, unsupported
from runners.config.syntax import Binding, Macro, Reference, file_of, leaves, render
from runners.system.messages import suggest

_ABOUT_OBSERVATIONS = ("observation_shape", "observation_dtype", "stack_size")
_CONSTANT = re.compile(
    r"(?:\w+\.)*(?:(?:CARTPOLE|ACROBOT|LUNAR|MOUNTAINCAR)_(OBSERVATION_SHAPE|OBSERVATION_DTYPE"
    r"|STACK_SIZE)|STATE_DTYPE)"
)
_NETWORK = re.compile(
    f"(?:({'|'.join(names.BOUNDS)}|classiccontrol|jax)(fourier)?(?:dqn|rainbow)"
    "|naturedqn|impaladqn|(?:full)?rainbow|(?:implicit)?quantile|actorcritic|sac)network"
)
_DEEPEST_MACRO = 17
_READERS = {name for readers in READS.values() for name in readers}


class Translation(abc.ABC):
    """The bindings of a run that has a file of Dopamine's, which is marked at each of `places`."""

    def __init__(self, written: Sequence[Binding], agent: str, places: Sequence[str]) -> None:
        self.notes: list[str] = []
        self._written = written
        self._agent = agent
        self._macros = {b.key: b.value for b in written if not b.parameter}
        self._last = {f"{short(b.name)}.{b.parameter}": b for b in written}
        self._their_files = {"", *map(file_of, places)}
        self._marker = Binding("", "", None, places[0])
        schedules = ("continuous_train_and_eval", "continuous_train")
        self._evaluates = self._choice("create_runner.schedule", schedules) == schedules[0]

    def bindings(self) -> list[Binding]:
        translated = [ours for binding in self._written for ours in self._translate(binding)]
        implied: dict[str, Any] = {
            "Runner.clip_rewards": True,
            "create_agent.agent": Reference(self._agent_class()),
        }
        if self._plays_gym:
            implied["create_gym_environment.time_limit"] = False
        keys = {binding.key for binding in translated}
        first = [
            bound(key, value, self._marker)
            for key, value in (implied | self._implied(keys)).items()
            if key not in keys
        ]
        return self._without_idle_macros([*first, *translated])

    @abc.abstractmethod
    def _agent_class(self) -> str:
        """Ours for theirs."""

    @abc.abstractmethod
    def _implied(self, keys: set[str]) -> dict[str, Any]:
        """What Dopamine does without being told, where that differs from our defaults."""

    def _value(self, binding: Binding) -> Any:
        value = binding.value
        for _ in range(_DEEPEST_MACRO):
            value = self._macros.get(value.name, value) if isinstance(value, Macro) else value
        return value

    def _setting(self, key: str, default: Any) -> Any:
        return self._value(self._last[key]) if key in self._last else default

    def _choice(self, key: str, choices: tuple[Any, ...]) -> Any:
        """The bound one of `choices`, or the first."""
        if (value := self._setting(key, choices[0])) in choices:
            return value
        what = f"{key.partition('.')[2]} {render(value):.80}"
        raise unsupported(what, self._last[key], f" Use {' or '.join(map(repr, choices))}.")

    def _is_ours(self, binding: Binding) -> bool:
        """Of a class whose name is ours too, whether a binding means ours."""
        theirs = (*names.SCHEDULE, *_ABOUT_OBSERVATIONS, "tf_device")
        return short(binding.name) == "DQNAgent" and (
            binding.parameter not in theirs or file_of(binding.where) not in self._their_files
        )

    def _inert_because(self, binding: Binding) -> str | None:
        """Why Dopamine would ignore this binding, if it would."""
        name, parameter, reads = short(binding.name), binding.parameter, READS[self._agent]
        if name in _READERS and name not in reads and not self._is_ours(binding):
            instead = reads[-1] if "Buffer" in name else reads[-2]
            return f"it does not reach the {self._agent!r} agent, which reads {instead}"
        if name == "TrainRunner" and self._evaluates:
            return "only the schedule 'continuous_train' reads it"
        if name.endswith("Runner") and parameter == "evaluation_steps" and not self._evaluates:
            return "the schedule 'continuous_train' skips evaluation"
        for_gym = name == "create_gym_environment" and parameter in ("environment_name", "version")
        for_atari = name in ("create_atari_environment", "AtariPreprocessing")
        if for_atari if self._plays_gym else for_gym:
            return "Runner.create_environment_fn makes another kind of environment"
        return None

    @functools.cached_property
    def _plays_gym(self) -> bool:
        usual = Reference("create_gym_environment") if self._agent == "sac" else None
        function = self._setting("Runner.create_environment_fn", usual)
        if not self._evaluates:
            function = self._setting("TrainRunner.create_environment_fn", function)
        return isinstance(function, Reference) and short(function.name) == "create_gym_environment"

    def _translate(self, binding: Binding) -> list[Binding]:
        name, parameter = short(binding.name), binding.parameter
        if not parameter:
            return [names.with_our_references(binding)]
        if name not in RENAMED:
            names.require_known(binding.name, binding)
            return [self._checked(binding)]
        if reason := self._inert_because(binding):
            return self._drop(binding, f"Dopamine ignores it too: {reason}")
        if parameter in names.HOUSEKEEPING:
            return self._drop(binding, "it changes no result")
        if (ours := self._special(name, binding)) is not None:
            return ours
        if key := RENAMED[name].get(parameter):
            return [self._checked(bound(key, binding.value, binding))]
        if registry.is_known(name):  # one of our parameters, or a slip that `resolve` explains
            return [self._checked(replace(binding, name=name))]
        supported = f"It supports {', '.join(RENAMED[name])}." * bool(RENAMED[name])
        raise unsupported(binding.key, binding, suggest(parameter, RENAMED[name], supported))

    def _checked(self, binding: Binding) -> Binding:
        binding = names.with_our_references(binding)
        for leaf in leaves(binding.value):
            if isinstance(leaf, Reference):
                names.require_known(leaf.name, binding)
        return binding

    def _drop(self, binding: Binding, reason: str) -> list[Binding]:
        self.notes.append(f"Dropped {binding.key} ({binding.where}), because {reason}.")
        return []

    def _special(self, name: str, binding: Binding) -> list[Binding] | None:
        """Translates the parameters that are more than another spelling."""
        parameter, value = binding.parameter, self._value(binding)
        key = f"{name}.{parameter}"
        if key == "create_agent.agent_name":
            return [bound("create_agent.agent", Reference(self._agent_class()), binding)]
        if key == "create_runner.schedule":
            return [] if self._evaluates else [bound("Runner.evaluation_steps", 0, binding)]
        if key == "create_gym_environment.version":
            return []
        if key == "create_gym_environment.environment_name":
            return [bound("create_gym_environment.game_name", self._game(value), binding)]
        if not name.endswith("Agent"):
            return None
        if parameter == "tf_device":
            device = names.device(binding, value)
            return [device] if device else self._drop(binding, names.FIRST_GPU)
        if parameter in _ABOUT_OBSERVATIONS:
            return self._observations(binding, value)
        if parameter == "replay_scheme" and name != "DQNAgent":
            if value not in ("uniform", "prioritized"):
                raise binding.error(f"{binding.key} must be 'uniform' or 'prioritized'.")
            return []  # `_implied` binds the sampler
        if parameter == "network" and self._match_network(value):
            ours = bound("DQNAgent.network", Reference("q_network"), binding)
            return [ours] * (self._agent != "sac")
        return None

    def _observations(self, binding: Binding, value: Any) -> list[Binding]:
        if isinstance(value, Macro):
            match = _CONSTANT.fullmatch(value.name)
            if match is None or (match[1] or "observation_dtype").lower() != binding.parameter:
                advice = " Remove this line: the environment gives its own observations."
                raise unsupported(f"%{value.name} as {binding.parameter}", binding, advice)
            return []
        if binding.parameter != "stack_size":
            return self._drop(binding, "the environment gives its own observations")
        if not self._plays_gym:
            return [bound("create_atari_environment.stack_size", value, binding)]
        if value != 1:
            advice = " Wrap the environment in gymnasium.wrappers.FrameStackObservation instead."
            raise unsupported("stack_size outside Atari", binding, advice)
        return []

    def _game(self, name: Any) -> str:
        game = f"{name}-{self._setting('create_gym_environment.version', 'v0')}"
        # A version that has left Gymnasium can still be registered, with a function that says so.
        specs = (spec for spec in gymnasium.registry.values() if spec.name == name)
        versions = [s.version or 0 for s in specs if "_raise" not in str(s.entry_point)]
        asked = re.fullmatch(r".*-v(\d{1,9})", game)
        if not asked or int(asked[1]) in versions or int(asked[1]) >= max(versions, default=0):
            return game
        successor = f"{name}-v{min(number for number in versions if number > int(asked[1]))}"
        self.notes.append(f"Gymnasium has retired {game}, so its successor {successor} runs.")
        return successor

    @staticmethod
    def _match_network(value: Any) -> re.Match[str] | None:
        """Their classes, and the functions of 2019, such as `cartpole_dqn_network`."""
        name = short(value.name) if isinstance(value, Reference) else ""
        return _NETWORK.fullmatch(name.replace("_", "").lower())

    @staticmethod
    def _prioritized(beta: float = 0.5, exponent: float = 0.5) -> dict[str, Any]:
        """A priority of sqrt(loss), and weights of 1 / sqrt(P) over their maximum."""
        settings = {"exponent": exponent, "beta": beta, "offset": 1e-10}
        sampler = {"ReplayBuffer.sampler": Reference("PrioritizedSampler")}
        return sampler | {f"PrioritizedSampler.{name}": value for name, value in settings.items()}

    def _network(self, usual: str) -> dict[str, Any]:
        """The settings of `q_network` that make their network. `usual` is their agent's default."""
        given = (b for b in reversed(self._written) if b.parameter == "network")
        binding = next((b for b in given if not self._inert_because(b)), None)
        match = self._match_network(self._value(binding) if binding else Reference(usual))
        if match is None or match[0] == "naturedqnnetwork":
            return {}
        if match[0] == "impaladqnnetwork":
            return {"q_network.torso": Reference("impala_torso"), "impala_torso.hidden": [512]}
        if match[1]:
            return self._small_network(match[1], fourier=bool(match[2]))
        if match[0] == "fullrainbownetwork":
            return self._full_rainbow_network()
        initializer = "keras.initializers.VarianceScaling"
        parts = ["nature_torso", "linear_head"]
        settings: dict[str, Any] = {
            f"{initializer}.scale": 1 / math.sqrt(3),
            f"{initializer}.mode": "fan_in",
            f"{initializer}.distribution": "uniform",
        }
        if match[0] == "implicitquantilenetwork":
            parts.append("cosine_embedding")
            settings |= {"nature_torso.hidden": [], "linear_head.hidden": [512]}
        return settings | {
            f"{part}.initializer": Reference(initializer, "", True) for part in parts
        }

    def _small_network(self, task: str, fourier: bool) -> dict[str, Any]:
        torso = "fourier_torso" if fourier else "mlp_torso"
        settings = {"linear_head.bias": False} if fourier else {"mlp_torso.hidden": [512, 512]}
        bounds = {f"{torso}.bounds": names.BOUNDS.get(task)}
        return {"q_network.torso": Reference(torso), **settings, **bounds}

    def _full_rainbow_network(self) -> dict[str, Any]:
        return {}

    def _without_idle_macros(self, bindings: list[Binding]) -> list[Binding]:
        """Drops the macros that only a translated or dropped binding used."""

        def used(some: Sequence[Binding]) -> set[str]:
            return {leaf.name for b in some for leaf in leaves(b.value) if isinstance(leaf, Macro)}

        written = used(self._written)
        for _ in range(_DEEPEST_MACRO):
            if not (idle := (written - used(bindings)) & {b.key for b in bindings}):
                break
            bindings = [binding for binding in bindings if binding.key not in idle]
        return bindings
