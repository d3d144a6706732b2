"""Dopamine's TensorFlow agents: DQN, Rainbow and implicit quantiles."""

import functools
from typing import Any

from runners.config.dopamine.names import RENAMED, short
from runners.config.dopamine.translation import Translation
from runners.config.syntax import Binding, Reference, references

_AGENTS = {
    "dqn": ("DQNAgent", "NatureDQNNetwork"),
    "rainbow": ("C51Agent", "RainbowNetwork"),
    "implicit_quantile": ("IQNAgent", "ImplicitQuantileNetwork"),
}


class TensorFlowTranslation(Translation):
    agents = tuple(_AGENTS)

    def _agent_class(self) -> str:
        return _AGENTS[self._agent][0]

    @functools.cached_property
    def _optimizers(self) -> set[str]:
        chosen = (b for b in self._written if b.parameter == "optimizer")
        values = [self._value(b) for b in chosen if not Translation._inert_because(self, b)]
        return {short(reference.name) for reference in references(values)}

    def _inert_because(self, binding: Binding) -> str | None:
        name, parameter = short(binding.name), binding.parameter
        if (self._agent, name) == ("implicit_quantile", "RainbowAgent"):
            if parameter in ("num_atoms", "vmax", "vmin", "network"):
                return "the implicit quantile agent has its own"
            if parameter == "replay_scheme" and self._value(binding) == "prioritized":
                return "the implicit quantile agent never sets a priority, so it samples uniformly"
        if name.endswith("Optimizer") and name in RENAMED and name not in self._optimizers:
            return f"the agent's optimizer is not bound to @tf.train.{name}()"
        if name == "create_optimizer":
            return "only its JAX agents read it"
        return super()._inert_because(binding)

    def _implied(self, keys: set[str]) -> dict[str, Any]:
        implied: dict[str, Any] = {
            "DQNAgent.bootstrap_on_time_limit": False,
            "DQNAgent.sync_at_start": False,
        }
        if "RMSPropOptimizer" in self._optimizers:  # TensorFlow 1's defaults
            for name, value in (("decay", 0.9), ("epsilon", 1e-10), ("centered", False)):
                implied[f"FusedRMSProp.{name}"] = value
        if self._agent != "dqn" and "DQNAgent.optimizer" not in keys:
            implied["DQNAgent.optimizer"] = Reference("FusedAdam", called=True)
            implied |= {"FusedAdam.learning_rate": 2.5e-4, "FusedAdam.epsilon": 3.125e-4}
        if self._agent == "implicit_quantile":
            implied |= {"IQNAgent.num_tau_samples": 32, "IQNAgent.num_tau_prime_samples": 32}
        scheme = self._setting("RainbowAgent.replay_scheme", "prioritized")
        if (self._agent, scheme) == ("rainbow", "prioritized"):
            implied |= self._prioritized()
        return implied | self._network(_AGENTS[self._agent][1])
