"""Dopamine's JAX agents: DQN, Rainbow, quantiles, IQN, full Rainbow, Atari 100k and SAC."""

import re
from typing import Any

from runners.config.dopamine.names import BOUNDS, READS, bound, short, unsupported
from runners.config.dopamine.translation import Translation
from runners.config.syntax import Binding, Macro, Reference, file_of

_AGENTS = {
    "jax_dqn": ("DQNAgent", "NatureDQNNetwork"),
    "jax_rainbow": ("C51Agent", "RainbowNetwork"),
    "jax_quantile": ("QRAgent", "QuantileNetwork"),
    "jax_implicit_quantile": ("IQNAgent", "ImplicitQuantileNetwork"),
    "full_rainbow": ("C51Agent", "FullRainbowNetwork"),
    "atari_100k": ("C51Agent", "FullRainbowNetwork"),
    "sac": ("SACAgent", ""),
}
_FULL = "JaxFullRainbowAgent"
_SMALL = "num_layers hidden_units min_vals max_vals"
_READ_LATER = {
    "JaxDQNAgent": "optimizer loss_type",
    "JaxRainbowAgent": "optimizer",
    "JaxQuantileAgent": "optimizer",
    "JaxImplicitQuantileAgent": "optimizer",
    _FULL: "noisy dueling distributional mse_loss",
    "Atari100kRainbowAgent": "data_augmentation mse_loss",
    "SACAgent": "optimizer num_layers hidden_units target_update_type target_update_period",
    "create_optimizer": "learning_rate beta1 beta2 eps centered anneal_learning_rate anneal_steps",
    "ClassicControlDQNNetwork": _SMALL,
    "ClassicControlRainbowNetwork": _SMALL,
    "JaxFourierDQNNetwork": "min_vals max_vals fourier_basis_order",
    "PrioritizedSamplingDistribution": "max_capacity priority_exponent",
}
"""The parameters that `_implied` turns into ours."""


class JaxTranslation(Translation):
    @property
    def _is_full_rainbow(self) -> bool:
        return _FULL in READS[self._agent]

    def _switch(self, key: str, usual: bool = True) -> bool:
        """One of full Rainbow's parts."""
        return self._is_full_rainbow and self._choice(key, (usual, not usual))

    def _agent_class(self) -> str:
        plain = self._is_full_rainbow and not self._switch(f"{_FULL}.distributional")
        return "DQNAgent" if plain else _AGENTS[self._agent][0]

    def _is_ours(self, binding: Binding) -> bool:
        # No JAX file binds DQNAgent, so on top of one that name is always ours.
        return short(binding.name) == "DQNAgent" and (
            not file_of(binding.where) or super()._is_ours(binding)
        )

    def _inert_because(self, binding: Binding) -> str | None:
        name, parameter, reads = short(binding.name), binding.parameter, READS[self._agent]
        if name.startswith("OutOfGraph") and "ReplayBuffer.max_capacity" in self._last:
            return "ReplayBuffer has taken its place"
        if name.endswith("Optimizer") and name != "create_optimizer":
            return "its JAX agents read create_optimizer"
        if (
            name in ("MaxEpisodeEvalRunner", "DataEfficientAtariRunner")
            and "100k" not in self._agent
        ):
            return "only its Atari 100k script reads it"
        passed = ("network", "seed", "mse_loss", "loss_type", *["epsilon_fn"] * (name != _FULL))
        if name in reads[1:-1] and parameter in passed:
            return f"{reads[reads.index(name) - 1]} has its own"
        if name == _FULL and parameter == "epsilon_fn" and self._switch(f"{_FULL}.noisy"):
            return "noisy layers take the place of epsilon"
        if name == _FULL and parameter in ("num_atoms", "vmax", "vmin"):
            return "the agent is not distributional" if self._agent_class() == "DQNAgent" else None
        if (name, parameter) == ("JaxImplicitQuantileAgent", "replay_scheme"):
            return "the implicit quantile agent always samples uniformly"
        return super()._inert_because(binding)

    def _special(self, name: str, binding: Binding) -> list[Binding] | None:
        parameter, value = binding.parameter, self._value(binding)
        if parameter in _READ_LATER.get(name, "").split():
            return []
        if parameter == "seed" and name.endswith("Agent"):
            return [] if value is None else [bound("Runner.seed", value, binding)]
        if (name, parameter) == ("JaxDQNAgent", "epsilon_train") and self._switch(f"{_FULL}.noisy"):
            return self._drop(binding, "Dopamine ignores it too: noisy layers take its place")
        if parameter == "vmin" and name.startswith("Jax") and value == 0:
            return self._drop(binding, "Dopamine ignores it too: it takes a vmin of 0 for none")
        return super()._special(name, binding)

    def _implied(self, keys: set[str]) -> dict[str, Any]:
        if self._agent == "sac":
            return self._sac()
        own = READS[self._agent][-2]
        implied = self._optimizer(own, "DQNAgent.optimizer") | self._network(
            _AGENTS[self._agent][1]
        )
        if self._agent == "jax_dqn" and self._choice(f"{own}.loss_type", ("mse", "huber")) == "mse":
            implied["DQNAgent.loss"] = Reference("squared_error")
        if self._agent == "jax_quantile":
            implied |= _of(
                "DQNAgent", min_replay_history=50_000, target_update_period=10_000,
                epsilon_train=0.1, epsilon_eval=0.05, epsilon_decay_period=1_000_000,
            )  # fmt: skip
        if self._agent == "jax_implicit_quantile":
            implied |= _of("IQNAgent", num_tau_samples=32, num_tau_prime_samples=32)
        scheme = f"{_FULL if self._is_full_rainbow else own}.replay_scheme"
        if "Prioritized" in READS[self._agent][-1] and self._setting(scheme, "") != "uniform":
            # The quantile agent works its weights out after its update, so they have no effect.
            power = self._number("PrioritizedSamplingDistribution.priority_exponent", 1.0)
            root = 1.0 if self._agent_class() == "DQNAgent" else 0.5  # of a TD error, or of a loss
            implied |= self._prioritized(0.5 * (self._agent != "jax_quantile"), root * power)
        return implied | (self._full_rainbow() if self._is_full_rainbow else {})

    def _number(self, key: str, default: float) -> Any:
        if type(value := self._setting(key, default)) not in (int, float) or value < 0:
            raise self._last[key].error(f"{key} must be a number, at least 0.")
        return value

    def _optimizer(self, agent: str, *keys: str) -> dict[str, Any]:
        """optax's, as `create_optimizer` sets them up."""
        name = self._choice(f"{agent}.optimizer", ("adam", "rmsprop", "sgd"))
        rate, beta1, beta2, epsilon, steps = (
            self._number(f"create_optimizer.{parameter}", default)
            for parameter, default in (
                ("learning_rate", 6.25e-5), ("beta1", 0.9), ("beta2", 0.999), ("eps", 1.5e-4),
                ("anneal_steps", 1_000_000),
            )
        )  # fmt: skip
        settings: dict[str, Any] = {}
        if self._choice("create_optimizer.anneal_learning_rate", (False, True)):
            line = "keras.optimizers.schedules.PolynomialDecay"
            settings = _of(
                line, initial_learning_rate=rate, decay_steps=steps, end_learning_rate=0.0
            )
            rate = Reference(line, called=True)
        centered = self._choice("create_optimizer.centered", (False, True))
        ours, own = {
            "adam": ("FusedAdam", dict(beta1=beta1, beta2=beta2, epsilon_after_correction=True)),
            "rmsprop": (
                "FusedRMSProp",
                dict(decay=beta2, centered=centered, initial_mean_square=0),
            ),
            "sgd": ("keras.optimizers.SGD", {}),
        }[name]
        settings |= _of(ours, learning_rate=rate, **own, **({"epsilon": epsilon} if own else {}))
        return dict.fromkeys(keys, Reference(ours, called=True)) | settings

    def _layers(self, name: str, usual_units: int) -> list[Any]:
        layers = min(int(self._number(f"{name}.num_layers", 2)), 1000)
        return [self._number(f"{name}.hidden_units", usual_units)] * layers

    def _small_network(self, task: str, fourier: bool) -> dict[str, Any]:
        settings = super()._small_network(task, fourier)
        if task in BOUNDS:
            return settings
        name = (
            "ClassicControlDQNNetwork"
            if self._agent == "jax_dqn"
            else "ClassicControlRainbowNetwork"
        )
        name, torso = ("JaxFourierDQNNetwork", "fourier_torso") if fourier else (name, "mlp_torso")
        lows, highs = (self._limits(f"{name}.{end}_vals") for end in ("min", "max"))
        if lows is not None and highs is not None:
            settings[f"{torso}.bounds"] = list(zip(lows, highs, strict=False))
        if fourier:
            return settings | {f"{torso}.order": self._number(f"{name}.fourier_basis_order", 3)}
        return settings | {f"{torso}.hidden": self._layers(name, 512)}

    def _limits(self, key: str) -> Any:
        value = self._setting(key, None)
        name = value.name if isinstance(value, Macro) else ""
        match = re.fullmatch(r"(?:\w+\.)*(CARTPOLE|ACROBOT|MOUNTAINCAR)_(MIN|MAX)_VALS", name)
        if match:
            return [pair[match[2] == "MAX"] for pair in BOUNDS[match[1].lower()] or ()]
        if value is not None and not isinstance(value, list | tuple):
            raise self._last[key].error(f"{key} must be a list of numbers.")
        return value

    def _full_rainbow_network(self) -> dict[str, Any]:
        """One layer of 512 before the streams. It is the head's, so that it can be noisy."""
        dueling, noisy = (self._switch(f"{_FULL}.{part}") for part in ("dueling", "noisy"))
        head, layers = ("dueling_head", "shared") if dueling else ("linear_head", "hidden")
        return {
            "nature_torso.hidden": [],
            "q_network.head": Reference(head),
            **_of(head, noisy=noisy, initial_noise=0.1, **{layers: [512]}),
        }

    def _full_rainbow(self) -> dict[str, Any]:
        implied: dict[str, Any] = {"DQNAgent.double": True}
        if self._switch(f"{_FULL}.noisy"):
            constant = Reference("constant_epsilon")
            implied |= _of(
                "DQNAgent", epsilon_fn=constant, epsilon_train=0, noise_in_evaluation=False
            )
        squared = self._switch(f"{READS[self._agent][0]}.mse_loss", False)
        if squared and self._agent_class() == "DQNAgent":
            implied["DQNAgent.loss"] = Reference("squared_error")
        if self._agent == "atari_100k":
            implied |= {"Runner.evaluation_episodes": 100, "create_atari_environment.max_noops": 30}
            if self._switch("Atari100kRainbowAgent.data_augmentation", False):
                implied["create_agent.variants"] = [Reference("DrQAgent")]
        return implied

    def _sac(self) -> dict[str, Any]:
        kind = self._last.get("SACAgent.target_update_type")
        if kind and self._value(kind) != "soft":
            raise unsupported("SAC with a hard target", kind, " Use 'soft'.")
        optimizers = ("ContinuousAgent.actor", "ContinuousAgent.critic", "SACAgent.temperature")
        return {
            **self._optimizer("SACAgent", *(f"{name}_optimizer" for name in optimizers)),
            **_of("ContinuousAgent", min_replay_history=20_000, standardize_observations=False),
            **_of("Runner", clip_rewards=False, max_steps_per_episode=1000),
            "Runner.create_environment_fn": Reference("create_gym_environment"),
            "SACAgent.entropy_per_dimension": -0.5,
            "mlp_torso.hidden": self._layers("SACAgent", 256),
        }


def _of(name: str, **values: Any) -> dict[str, Any]:
    return {f"{name}.{parameter}": value for parameter, value in values.items()}
