"""Translates Dopamine's TensorFlow gin files into our names. No other module knows theirs.

docs/from-dopamine.md lists the names, and what a translated run does as Dopamine's would.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import gymnasium

from runners.config import registry
from runners.config.files import Source
from runners.config.syntax import (
    Binding,
    Import,
    Macro,
    Reference,
    file_of,
    leaves,
    map_leaves,
    render,
)
from runners.system.messages import nearest, suggest

_AGENTS = {"dqn": "DQNAgent", "rainbow": "C51Agent", "implicit_quantile": "IQNAgent"}
_READS = {
    "dqn": ("DQNAgent", "WrappedReplayBuffer"),
    "rainbow": ("RainbowAgent", "WrappedPrioritizedReplayBuffer"),
    "implicit_quantile": (
        "ImplicitQuantileAgent", "RainbowAgent", "WrappedPrioritizedReplayBuffer",
    ),
}  # fmt: skip
"""The agent and replay classes whose bindings reach each of their agents."""


def _same(name: str, *parameters: str) -> dict[str, str]:
    return {parameter: f"{name}.{parameter}" for parameter in parameters}


_SCHEDULE = _same(
    "DQNAgent", "gamma", "update_horizon", "min_replay_history", "update_period",
    "target_update_period", "epsilon_fn", "epsilon_train", "epsilon_eval", "epsilon_decay_period",
    "optimizer", "network",
)  # fmt: skip
_ANY_AGENT = _SCHEDULE | _same("DQNAgent", "sync_at_start", "bootstrap_on_time_limit")
_REPLAY = _same("ReplayBuffer", "replay_capacity", "batch_size")
_GAME = _same("create_atari_environment", "game_name", "sticky_actions")
_RUNNER = _same(
    "Runner", "create_environment_fn", "num_iterations", "training_steps", "evaluation_steps",
    "max_steps_per_episode", "clip_rewards",
)  # fmt: skip
_RENAMED: dict[str, dict[str, str]] = {
    "DQNAgent": _ANY_AGENT,
    "RainbowAgent": _ANY_AGENT | _same("C51Agent", "num_atoms", "vmax", "vmin"),
    "ImplicitQuantileAgent": _ANY_AGENT | {"double_dqn": "DQNAgent.double"} | _same(
        "IQNAgent", "kappa", "num_tau_samples", "num_tau_prime_samples", "num_quantile_samples",
        "quantile_embedding_dim",
    ),
    "WrappedReplayBuffer": _REPLAY,
    "WrappedPrioritizedReplayBuffer": _REPLAY,
    "AdamOptimizer": _same("FusedAdam", "learning_rate", "beta1", "beta2", "epsilon"),
    "RMSPropOptimizer": _same(
        "FusedRMSProp", "learning_rate", "decay", "momentum", "epsilon", "centered"
    ),
    "create_atari_environment": _GAME,
    "AtariPreprocessing": _same(
        "create_atari_environment", "terminal_on_life_loss", "frame_skip", "screen_size"
    ),
    "Runner": _RUNNER | _GAME,  # Dopamine 1 bound the game on its Runner
    "TrainRunner": _RUNNER,
    "create_gym_environment": {},
    "create_agent": {},
    "create_runner": {},
}  # fmt: skip
"""By their configurable and parameter, our key."""

_REFERENCES = {
    "AdamOptimizer": "FusedAdam",
    "RMSPropOptimizer": "FusedRMSProp",
    "identity_epsilon": "constant_epsilon",
    "linearly_decaying_epsilon": "linearly_decaying_epsilon",
    "create_atari_environment": "create_atari_environment",
    "create_gym_environment": "create_gym_environment",
}
_ABOUT_OBSERVATIONS = ("observation_shape", "observation_dtype", "stack_size")
_CONSTANT = re.compile(
    r"(?:\w+\.)*(?:CARTPOLE|ACROBOT|LUNAR|MOUNTAINCAR)_(OBSERVATION_SHAPE|OBSERVATION_DTYPE|STACK_SIZE)"
)
_HOUSEKEEPING = (
    "use_staging", "summary_writing_frequency", "max_tf_checkpoints_to_keep", "debug_mode",
    "allow_partial_reload", "log_every_n", "checkpoint_file_prefix", "logging_file_prefix",
    "use_legacy_logger", "fine_grained_print_to_console", "use_legacy_gym", "use_locking",
)  # fmt: skip
"""Parameters of theirs that change no result."""

_CARTPOLE = [(-high, high) for high in (2.4, 5.0, math.pi / 12, 2 * math.pi)]
_ACROBOT = [(-high, high) for high in (1.0, 1.0, 1.0, 1.0, 5.0, 5.0)]
_NETWORKS = {
    "CartpoleDQNNetwork": _CARTPOLE,
    "CartpoleRainbowNetwork": _CARTPOLE,
    "AcrobotDQNNetwork": _ACROBOT,
    "AcrobotRainbowNetwork": _ACROBOT,
    "MountainCarDQNNetwork": [(-1.2, 0.6), (-0.07, 0.07)],
    "LunarLanderDQNNetwork": None,
}
"""Their small networks, with the bounds of each input."""
_ATARI_NETWORKS = ("NatureDQNNetwork", "RainbowNetwork", "ImplicitQuantileNetwork")

_NEAREST_CONFIGS = (
    ("atari100k", "der.gin"), ("drq", "drq.gin"), ("implicit", "iqn.gin"), ("quantile", "qr.gin"),
    ("munchausen", "munchausen.gin"), ("fullrainbow", "rainbow.gin"), ("rainbow", "c51.gin"),
    ("sac|ppo|continuous", "tuned/pendulum.gin"), ("cartpole|acrobot|fourier", "d3qn.gin"),
    ("", "dqn.gin"),
)  # fmt: skip
_THEIR_MODULES = re.compile(
    r"(?:tf\.(?:compat\.v1\.)?)?(?:train\.)?(?:dopamine\.[\w.]+\.|\w+_(?:lib|agent|buffer)\."
    r"|legacy_networks\.|run_experiment\.|preprocessing\.)?(\w+)"
)


def _is_theirs(statement: Import | Binding) -> bool:
    if isinstance(statement, Import):
        return statement.module.partition(".")[0] == "dopamine"
    return statement.parameter == "agent_name" and _short(statement.name) == "create_agent"


def _short(name: str) -> str:
    """A name without Dopamine's modules before it. A user's own name is never theirs."""
    match = _THEIR_MODULES.fullmatch(name)
    return match[1] if match and not registry.is_users_name(name) else ""


def needed_imports(imports: Sequence[Import]) -> list[Import]:
    """The imports that are not Dopamine's own, nor the `gin.tf` that goes with them."""
    return [i for i in imports if not _is_theirs(i) and not f"{i.module}.".startswith("gin.tf.")]


def translate(source: Source) -> tuple[list[Binding], list[str]]:
    """The bindings in our names, and notes for the user. Import the user's modules first."""
    markers = [each for each in (*source.imports, *source.bindings) if _is_theirs(each)]  # type: ignore[arg-type]
    if not markers:
        return [_renamed_only(binding) for binding in source.bindings], []
    translation = _Translation(source.bindings, [marker.where for marker in markers])  # type: ignore[attr-defined]
    return translation.bindings, translation.notes


def _with_our_references(binding: Binding) -> Binding:
    def rename(leaf: Any) -> Any:
        if isinstance(leaf, Reference) and _short(leaf.name) in _REFERENCES:
            return replace(leaf, name=_REFERENCES[_short(leaf.name)])
        return leaf

    return replace(binding, value=map_leaves(binding.value, rename))


def _as(key: str, value: Any, origin: Binding) -> Binding:
    name, _, parameter = key.rpartition(".")
    return _with_our_references(replace(origin, name=name, parameter=parameter, value=value))


def _renamed_only(binding: Binding) -> Binding:
    """In a run of ours, their names are only other spellings."""
    if binding.parameter and re.match(r"(\w+\.)*(Jax|Atari100k)", binding.name):
        _require_known(binding.name, binding)
    key = _RENAMED.get(_short(binding.name), {}).get(binding.parameter)
    return _as(key, binding.value, binding) if key else _with_our_references(binding)


def _unsupported(what: str, binding: Binding, advice: str = "") -> Exception:
    plain = re.sub(r"[\W_]", "", what).lower()
    config = next(file for pattern, file in _NEAREST_CONFIGS if re.search(pattern, plain))
    advice = advice or f" The nearest config is gin_configs/{config}."
    return binding.error(f"Gimlet does not support Dopamine's {what}.{advice}")


def _require_known(name: str, binding: Binding) -> None:
    if registry.is_known(name):
        return
    ours = [registry.short_name(configurable.selector) for configurable in registry.everything()]
    last = name.rpartition(".")[2]
    match = nearest(last, [*_RENAMED, *_REFERENCES, *_NETWORKS, *ours], cutoff=0.9)
    if match and match != last and not last.startswith("Jax"):
        raise binding.error(f"there is no configurable {name}. Did you mean {match}?")
    raise _unsupported(name, binding)


class _Translation:
    """The bindings of a run that has a file of Dopamine's, which is marked at each of `places`."""

    def __init__(self, written: Sequence[Binding], places: Sequence[str]) -> None:
        self.notes: list[str] = []
        self._written = written
        self._macros = {b.key: b.value for b in written if not b.parameter}
        self._their_files = {"", *map(file_of, places)}
        self._marker = Binding("", "", None, places[0])
        self._agent = self._choice("create_agent.agent_name", tuple(_AGENTS))
        schedules = ("continuous_train_and_eval", "continuous_train")
        self._evaluates = self._choice("create_runner.schedule", schedules) == schedules[0]
        self._optimizers: set[str] = {
            _short(leaf.name)
            for binding in written
            if binding.parameter == "optimizer" and not self._inert_because(binding)
            for leaf in leaves(self._value(binding))
            if isinstance(leaf, Reference)
        }
        translated = [ours for binding in written for ours in self._translate(binding)]
        if not any(binding.key == "create_agent.agent" for binding in translated):
            raise self._marker.error(
                "this file of Dopamine's names no agent. Add create_agent.agent_name = 'dqn',"
                " 'rainbow' or 'implicit_quantile'."
            )
        implied = [_as(*item, self._marker) for item in self._implied(translated).items()]
        self.bindings = self._without_idle_macros([*implied, *translated])

    def _value(self, binding: Binding) -> Any:
        value = binding.value
        for _ in self._macros:
            value = self._macros.get(value.name, value) if isinstance(value, Macro) else value
        return value

    def _last(self, key: str) -> Binding | None:
        matches = (b for b in reversed(self._written) if f"{_short(b.name)}.{b.parameter}" == key)
        return next(matches, None)

    def _choice(self, key: str, choices: tuple[str, ...]) -> str:
        """The bound one of `choices`, or the first."""
        binding = self._last(key)
        value = choices[0] if binding is None else self._value(binding)
        if binding is None or value in choices:
            return str(value)
        if match := nearest(str(value), choices, cutoff=0.85):
            advice = "" if str(value).startswith("jax") else f" Did you mean {match!r}?"
        else:
            advice = (
                "" if key.endswith("agent_name") else f" Use {' or '.join(map(repr, choices))}."
            )
        raise _unsupported(f"{binding.parameter} {render(value):.80}", binding, advice)

    def _inert_because(self, binding: Binding) -> str | None:
        """Why Dopamine would ignore this binding, if it would."""
        name, parameter = _short(binding.name), binding.parameter
        reads = _READS[self._agent]
        if name == "DQNAgent":  # the name is ours too, and then it reaches every agent
            theirs = parameter in (*_SCHEDULE, *_ABOUT_OBSERVATIONS, "tf_device")
            if not theirs or file_of(binding.where) not in self._their_files:
                return None
        if name not in reads and any(name in names for names in _READS.values()):
            instead = reads[-1] if "Buffer" in name else reads[-2]
            return f"it does not reach the {self._agent!r} agent, which reads {instead}"
        if (self._agent, name) == ("implicit_quantile", "RainbowAgent"):
            if parameter in ("num_atoms", "vmax", "vmin", "network"):
                return "the implicit quantile agent has its own"
            if parameter == "replay_scheme" and self._value(binding) == "prioritized":
                return "the implicit quantile agent never sets a priority, so it samples uniformly"
        if name == "TrainRunner" and self._evaluates:
            return "only the schedule 'continuous_train' reads it"
        if name.endswith("Runner") and parameter == "evaluation_steps" and not self._evaluates:
            return "the schedule 'continuous_train' skips evaluation"
        if name.endswith("Optimizer") and name in _RENAMED and name not in self._optimizers:
            return f"the agent's optimizer is not bound to @tf.train.{name}()"
        for_gym = name == "create_gym_environment" and parameter in ("environment_name", "version")
        if ("atari" in name.lower() and self._plays_gym) or (for_gym and not self._plays_gym):
            return "Runner.create_environment_fn makes another kind of environment"
        return None

    @property
    def _plays_gym(self) -> bool:
        binding = self._last("Runner.create_environment_fn")
        if not self._evaluates:
            binding = self._last("TrainRunner.create_environment_fn") or binding
        function = binding and self._value(binding)
        return isinstance(function, Reference) and _short(function.name) == "create_gym_environment"

    def _translate(self, binding: Binding) -> list[Binding]:
        name, parameter = _short(binding.name), binding.parameter
        if not parameter:
            return [_with_our_references(binding)]
        if name not in _RENAMED:
            _require_known(binding.name, binding)
            return [self._checked(binding)]
        if reason := self._inert_because(binding):
            return self._drop(binding, f"Dopamine ignores it too: {reason}")
        if parameter in _HOUSEKEEPING:
            return self._drop(binding, "it changes no result")
        special = self._agent_binding if name.endswith("Agent") else self._other_binding
        if (ours := special(binding)) is not None:
            return ours
        if key := _RENAMED[name].get(parameter):
            return [self._checked(_as(key, binding.value, binding))]
        if registry.is_known(name):  # one of our parameters, or a slip that `resolve` explains
            return [self._checked(replace(binding, name=name))]
        advice = suggest(parameter, _RENAMED[name], f"It supports {', '.join(_RENAMED[name])}.")
        raise _unsupported(binding.key, binding, advice)

    def _checked(self, binding: Binding) -> Binding:
        binding = _with_our_references(binding)
        for leaf in leaves(binding.value):
            if isinstance(leaf, Reference):
                _require_known(leaf.name, binding)
        return binding

    def _drop(self, binding: Binding, reason: str) -> list[Binding]:
        self.notes.append(f"Dropped {binding.key} ({binding.where}), because {reason}.")
        return []

    def _agent_binding(self, binding: Binding) -> list[Binding] | None:
        """Translates the parameters of their agents that are more than another spelling."""
        parameter, value = binding.parameter, self._value(binding)
        if parameter == "tf_device":
            return self._drop(
                binding, "Gimlet uses a GPU when it sees one, and otherwise falls back to the CPU"
            )
        if parameter in _ABOUT_OBSERVATIONS:
            return self._observations(binding, value)
        if parameter == "replay_scheme" and _short(binding.name) != "DQNAgent":
            if value not in ("uniform", "prioritized"):
                raise binding.error(f"{binding.key} must be 'uniform' or 'prioritized'.")
            return []  # `_implied` binds the sampler
        if parameter == "network" and isinstance(value, Reference):
            network = _short(value.name)
            if network in (*_NETWORKS, *_ATARI_NETWORKS):
                return [_as("DQNAgent.network", Reference("q_network"), binding)]
        return None

    def _observations(self, binding: Binding, value: Any) -> list[Binding]:
        if isinstance(value, Macro):
            match = _CONSTANT.fullmatch(value.name)
            if match is None or match[1].lower() != binding.parameter:
                advice = " Remove this line: the environment gives its own observations."
                raise _unsupported(f"%{value.name} as {binding.parameter}", binding, advice)
            return []
        if binding.parameter != "stack_size":
            return self._drop(binding, "the environment gives its own observations")
        if not self._plays_gym:
            return [_as("create_atari_environment.stack_size", value, binding)]
        if value != 1:
            advice = " Wrap the environment in gymnasium.wrappers.FrameStackObservation instead."
            raise _unsupported("stack_size outside Atari", binding, advice)
        return []

    def _other_binding(self, binding: Binding) -> list[Binding] | None:
        key = f"{_short(binding.name)}.{binding.parameter}"
        if key == "create_agent.agent_name":
            return [_as("create_agent.agent", Reference(_AGENTS[self._agent]), binding)]
        if key == "create_runner.schedule":
            return [] if self._evaluates else [_as("Runner.evaluation_steps", 0, binding)]
        if key == "create_gym_environment.version":
            return []
        if key == "create_gym_environment.environment_name":
            return [_as("create_gym_environment.game_name", self._game(binding), binding)]
        return None

    def _game(self, binding: Binding) -> str:
        version = self._last("create_gym_environment.version")
        name = self._value(binding)
        game = f"{name}-{self._value(version) if version else 'v0'}"
        versions = [s.version or 0 for s in gymnasium.registry.values() if s.name == name]
        asked = re.fullmatch(r".*-v(\d{1,9})", game)
        if game in gymnasium.registry or not asked or int(asked[1]) >= max(versions, default=0):
            return game
        successor = f"{name}-v{min(number for number in versions if number > int(asked[1]))}"
        self.notes.append(f"Gymnasium has retired {game}, so its successor {successor} runs.")
        return successor

    def _implied(self, translated: Sequence[Binding]) -> dict[str, Any]:
        """What Dopamine does without being told, where that differs from our defaults."""
        bound = {binding.key: binding.value for binding in translated}
        implied: dict[str, Any] = {
            "Runner.clip_rewards": True,
            "DQNAgent.bootstrap_on_time_limit": False,
            "DQNAgent.sync_at_start": False,
        }
        if self._plays_gym:
            implied["create_gym_environment.time_limit"] = False
        if "RMSPropOptimizer" in self._optimizers:  # TensorFlow 1's defaults
            for name, value in (("decay", 0.9), ("epsilon", 1e-10), ("centered", False)):
                implied[f"FusedRMSProp.{name}"] = value
        if self._agent != "dqn" and "DQNAgent.optimizer" not in bound:
            implied["DQNAgent.optimizer"] = Reference("FusedAdam", called=True)
            implied |= {"FusedAdam.learning_rate": 2.5e-4, "FusedAdam.epsilon": 3.125e-4}
        if self._agent == "implicit_quantile":
            implied |= {"IQNAgent.num_tau_samples": 32, "IQNAgent.num_tau_prime_samples": 32}
        scheme = self._last("RainbowAgent.replay_scheme")
        if self._agent == "rainbow" and (scheme is None or self._value(scheme) == "prioritized"):
            # A priority of sqrt(loss), and weights of 1 / sqrt(P) over their maximum.
            implied["ReplayBuffer.sampler"] = Reference("PrioritizedSampler")
            for name, value in (("exponent", 0.5), ("beta", 0.5), ("offset", 1e-10)):
                implied[f"PrioritizedSampler.{name}"] = value
        implied |= self._network()
        return {key: value for key, value in implied.items() if key not in bound}

    def _network(self) -> dict[str, Any]:
        bound = [
            b for b in self._written if b.parameter == "network" and not self._inert_because(b)
        ]
        value = self._value(bound[-1]) if bound else Reference("NatureDQNNetwork")
        network = _short(value.name) if isinstance(value, Reference) else ""
        if network in _NETWORKS:
            return {
                "q_network.torso": Reference("mlp_torso"),
                "mlp_torso.hidden": [512, 512],
                "mlp_torso.bounds": _NETWORKS[network],
            }
        if network not in _ATARI_NETWORKS or self._agent == "dqn":
            return {}
        initializer = "keras.initializers.VarianceScaling"
        parts = ["nature_torso", "linear_head"]
        settings: dict[str, Any] = {
            f"{initializer}.scale": 1 / math.sqrt(3),
            f"{initializer}.mode": "fan_in",
            f"{initializer}.distribution": "uniform",
        }
        if self._agent == "implicit_quantile":
            parts.append("cosine_embedding")
            settings |= {"nature_torso.hidden": [], "linear_head.hidden": [512]}
        return settings | {
            f"{part}.initializer": Reference(initializer, "", True) for part in parts
        }

    def _without_idle_macros(self, bindings: list[Binding]) -> list[Binding]:
        """Drops the macros that only a translated or dropped binding used."""

        def used(some: Sequence[Binding]) -> set[str]:
            return {leaf.name for b in some for leaf in leaves(b.value) if isinstance(leaf, Macro)}

        while idle := (used(self._written) - used(bindings)) & {b.key for b in bindings}:
            bindings = [binding for binding in bindings if binding.key not in idle]
        return bindings
