"""Dopamine's names, and ours for the same things."""

import math
import re
from dataclasses import replace
from typing import Any

from agents.errors import ConfigError
from runners.config import registry
from runners.config.files import Source
from runners.config.syntax import Binding, Macro, Reference, map_leaves, render
from runners.system.messages import nearest

READS = {
    "dqn": ("DQNAgent", "WrappedReplayBuffer"),
    "rainbow": ("RainbowAgent", "WrappedPrioritizedReplayBuffer"),
    "implicit_quantile": (
        "ImplicitQuantileAgent", "RainbowAgent", "WrappedPrioritizedReplayBuffer",
    ),
    "jax_dqn": ("JaxDQNAgent", "OutOfGraphReplayBuffer"),
    "jax_rainbow": ("JaxRainbowAgent", "OutOfGraphPrioritizedReplayBuffer"),
    "jax_quantile": ("JaxQuantileAgent", "OutOfGraphPrioritizedReplayBuffer"),
    "jax_implicit_quantile": ("JaxImplicitQuantileAgent", "OutOfGraphReplayBuffer"),
    "full_rainbow": ("JaxFullRainbowAgent", "JaxDQNAgent", "OutOfGraphPrioritizedReplayBuffer"),
    "atari_100k": (
        "Atari100kRainbowAgent", "JaxFullRainbowAgent", "JaxDQNAgent",
        "OutOfGraphPrioritizedReplayBuffer",
    ),
    "sac": ("SACAgent", "OutOfGraphReplayBuffer"),
}  # fmt: skip
"""The agent and replay classes whose bindings reach each of their agents."""


def _same(name: str, parameters: str) -> dict[str, str]:
    return {parameter: f"{name}.{parameter}" for parameter in parameters.split()}


_STEPS = "gamma update_horizon min_replay_history update_period"
SCHEDULE = _same(
    "DQNAgent",
    f"{_STEPS} target_update_period epsilon_fn epsilon_train epsilon_eval epsilon_decay_period"
    " optimizer network",
)
_ANY_AGENT = SCHEDULE | _same("DQNAgent", "sync_at_start bootstrap_on_time_limit")
_C51 = _ANY_AGENT | _same("C51Agent", "num_atoms vmax vmin")
_DOUBLE = {"double_dqn": "DQNAgent.double"}
_IQN = _ANY_AGENT | _DOUBLE | _same(
    "IQNAgent",
    "kappa num_tau_samples num_tau_prime_samples num_quantile_samples quantile_embedding_dim",
)  # fmt: skip
_REPLAY = _same("ReplayBuffer", "replay_capacity batch_size")
_GAME = _same("create_atari_environment", "game_name sticky_actions")
_RUNNER = _same(
    "Runner",
    "create_environment_fn num_iterations training_steps evaluation_steps max_steps_per_episode"
    " clip_rewards",
)
_100K_RUNNER = _GAME | {
    "num_eval_episodes": "Runner.evaluation_episodes",
    "max_noops": "create_atari_environment.max_noops",
}
RENAMED: dict[str, dict[str, str]] = {
    "DQNAgent": _ANY_AGENT,
    "RainbowAgent": _C51,
    "ImplicitQuantileAgent": _IQN,
    "JaxDQNAgent": _ANY_AGENT,
    "JaxRainbowAgent": _C51,
    "JaxQuantileAgent": _ANY_AGENT | {
        "num_atoms": "QRAgent.num_quantiles", "kappa": "QRAgent.kappa",
    },
    "JaxImplicitQuantileAgent": _IQN,
    "JaxFullRainbowAgent": _C51 | _DOUBLE | {
        "num_updates_per_train_step": "DQNAgent.gradient_steps",
    },
    "Atari100kRainbowAgent": {},
    "SACAgent": _same("ContinuousAgent", _STEPS) | {
        "reward_scale_factor": "SACAgent.reward_scale",
        "target_smoothing_coefficient": "SACAgent.tau",
    },
    "WrappedReplayBuffer": _REPLAY,
    "WrappedPrioritizedReplayBuffer": _REPLAY,
    "OutOfGraphReplayBuffer": _REPLAY,
    "OutOfGraphPrioritizedReplayBuffer": _REPLAY,
    "ReplayBuffer": {"max_capacity": "ReplayBuffer.replay_capacity"},
    "PrioritizedSamplingDistribution": {},
    "AdamOptimizer": _same("FusedAdam", "learning_rate beta1 beta2 epsilon"),
    "RMSPropOptimizer": _same("FusedRMSProp", "learning_rate decay momentum epsilon centered"),
    "create_optimizer": {},
    "ClassicControlDQNNetwork": {},
    "ClassicControlRainbowNetwork": {},
    "JaxFourierDQNNetwork": {},
    "create_atari_environment": _GAME,
    "AtariPreprocessing": _same(
        "create_atari_environment", "terminal_on_life_loss frame_skip screen_size"
    ),
    "Runner": _RUNNER | _GAME,  # Dopamine 1 bound the game on its Runner
    "TrainRunner": _RUNNER,
    "MaxEpisodeEvalRunner": _100K_RUNNER,
    "DataEfficientAtariRunner": _100K_RUNNER | {"num_train_envs": "Runner.num_envs"},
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
HOUSEKEEPING = (
    "use_staging", "summary_writing_frequency", "max_tf_checkpoints_to_keep", "debug_mode",
    "allow_partial_reload", "log_every_n", "checkpoint_file_prefix", "logging_file_prefix",
    "use_legacy_logger", "fine_grained_print_to_console", "use_legacy_gym", "use_locking",
    "collector_allowlist", "checkpoint_duration", "keep_every", "parallel_eval", "num_eval_envs",
    "eval_one_to_one", "log_normalized_scores", "use_new_replay_buffer",
)  # fmt: skip
"""Parameters of theirs that change no result."""

BOUNDS = {
    "cartpole": [(-high, high) for high in (2.4, 5.0, math.pi / 12, 2 * math.pi)],
    "acrobot": [(-high, high) for high in (1.0, 1.0, 1.0, 1.0, 5.0, 5.0)],
    "mountaincar": [(-1.2, 0.6), (-0.07, 0.07)],
    "lunarlander": None,
}
"""Of each input to their small networks."""

_MISSING = (
    ("cale", "continuous actions on Atari (CALE)", "tuned/pendulum.gin"),
    ("ppo", "PPO", "ppo.gin"),
    ("spr", "SPR", "variants/spr.gin"),
    ("moes?", "mixtures of experts", "dqn.gin"),
    ("redo|recycled", "ReDo", "variants/redo.gin"),
    ("offline", "offline learning", "cql.gin"),
    ("tandem", "tandem learning", "dqn.gin"),
    ("minatar", "MinAtar's games and networks", "minatar.gin"),
    ("brax", "Brax's environments", "tuned/pendulum.gin"),
    ("pixels|deepmind", "SAC from pixels", "tuned/pendulum.gin"),
)
"""A word in their names, what is not translated, and our nearest config."""
_NEAREST_CONFIGS = (
    ("atari100k", "der.gin"), ("drq", "drq.gin"), ("implicit", "iqn.gin"), ("quantile", "qr.gin"),
    ("munchausen", "munchausen.gin"), ("fullrainbow", "rainbow.gin"), ("rainbow", "c51.gin"),
    ("sac|continuous", "tuned/pendulum.gin"), ("cartpole|acrobot|fourier", "d3qn.gin"),
    ("", "dqn.gin"),
)  # fmt: skip
_THEIR_MODULES = re.compile(
    r"(?:tf\.(?:compat\.v1\.)?)?(?:train\.)?(?:(?:dopamine|jax)\.[\w.]+\.|\w+_(?:lib|agent|buffer)\."
    r"|(?:\w+_)?networks\.|run_experiment\.|preprocessing\.)?(\w+)"
)
_DEVICE = re.compile(r"/?(?:device:)?(cpu|gpu)(?::[0*])?")
FIRST_GPU = "Gimlet takes the first GPU that it sees, which CUDA_VISIBLE_DEVICES chooses"
_CONTINUOUS = re.compile(r"^Continuous(?=\w*Runner$)|(?<=^create_)continuous_")


def short(name: str) -> str:
    """A name without Dopamine's modules before it. A user's own name is never theirs."""
    match = _THEIR_MODULES.fullmatch(name)
    return _CONTINUOUS.sub("", match[1]) if match and not registry.is_users_name(name) else ""


def with_our_references(binding: Binding) -> Binding:
    def rename(leaf: Any) -> Any:
        if isinstance(leaf, Reference) and short(leaf.name) in _REFERENCES:
            return replace(leaf, name=_REFERENCES[short(leaf.name)])
        return leaf

    return replace(binding, value=map_leaves(binding.value, rename))


def bound(key: str, value: Any, origin: Binding) -> Binding:
    """One of our settings, in the place of `origin`."""
    name, _, parameter = key.rpartition(".")
    return with_our_references(replace(origin, name=name, parameter=parameter, value=value))


def device(binding: Binding, value: Any) -> Binding | None:
    """`Runner.device` for a `tf_device`, if that is the CPU or the first GPU."""
    match = _DEVICE.fullmatch(str(value).lower())
    if match is None:
        return None
    # Their sessions fall back to the CPU where there is no GPU.
    return bound("Runner.device", "cpu" if match[1] == "cpu" else "auto", binding)


def renamed_only(binding: Binding) -> Binding:
    """In a run of ours, their names are only other spellings."""
    name = short(binding.name)
    if binding.parameter == "tf_device" and name.endswith("Agent"):
        if ours := device(binding, binding.value):
            return ours
        raise binding.error(f"{binding.key} must be '/cpu:*' or '/gpu:0'. {FIRST_GPU}.")
    key = RENAMED.get(name, {}).get(binding.parameter)
    if key == f"ContinuousAgent.{binding.parameter}":  # ours has it under that name too
        return binding
    return bound(key, binding.value, binding) if key else with_our_references(binding)


def _lacking(name: str, where: str) -> ConfigError | None:
    words = {word.lower() for word in re.findall(r"MoE|MinAtar|[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)}
    for pattern, algorithm, config in _MISSING:
        if any(re.fullmatch(pattern, word) for word in words):
            return ConfigError(
                f"{where}: Dopamine's {name} needs {algorithm}, whose files Gimlet cannot"
                f" translate. The nearest config is gin_configs/{config}."
            )
    return None


def unsupported(what: str, binding: Binding, advice: str = "") -> ConfigError:
    plain = re.sub(r"[\W_]", "", what).lower()
    config = next(file for pattern, file in _NEAREST_CONFIGS if re.search(pattern, plain))
    advice = advice or f" The nearest config is gin_configs/{config}."
    refusal = binding.error(f"Gimlet does not support Dopamine's {what}.{advice}")
    return _lacking(what, binding.where) or refusal


def require_known(name: str, binding: Binding) -> None:
    if registry.is_known(name):
        return
    ours = [registry.short_name(configurable.selector) for configurable in registry.everything()]
    last = name.rpartition(".")[2]
    match = nearest(last, [*RENAMED, *_REFERENCES, *ours], cutoff=0.9)
    if match and match != last:
        raise binding.error(f"there is no configurable {name}. Did you mean {match}?")
    raise unsupported(name, binding)


def chosen_agent(source: Source, where: str) -> str:
    """The key in `READS` of the agent that their run would have."""
    modules = [each for each in source.imports if each.module.startswith("dopamine.")]
    for each in modules:
        if ".labs." in each.module and (error := _lacking(each.module, each.where)):
            raise error
    macros = {b.key: b.value for b in source.bindings if not b.parameter}
    for binding in reversed(source.bindings):
        if binding.parameter == "agent_name" and short(binding.name) == "create_agent":
            name = binding.value
            name = macros.get(name.name, name) if isinstance(name, Macro) else name
            if isinstance(name, str) and name in READS:
                return name
            match = nearest(str(name), READS, cutoff=0.85)
            advice = f" Did you mean {match!r}?" if match else ""
            raise unsupported(f"agent_name {render(name):.80}", binding, advice)
    if any(".atari_100k" in each.module for each in modules):  # its own script picks the agent
        return "atari_100k"
    if any(each.module.startswith("dopamine.atari.") for each in modules):  # a flag did, in 2018
        classes = {short(binding.name) for binding in source.bindings}
        return next((a for a in ("implicit_quantile", "rainbow") if READS[a][0] in classes), "dqn")
    if any(binding.key == "create_agent.agent" for binding in source.bindings):
        return "dqn"
    raise ConfigError(
        f"{where}: this file of Dopamine's names no agent. Add create_agent.agent_name = 'dqn',"
        " 'jax_dqn' or another of its names."
    )
