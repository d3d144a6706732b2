"""How to act and learn.

The names below load on first use, so that commands which need no TensorFlow do not import it.
"""

import importlib
import os
from typing import TYPE_CHECKING, Any

# TensorFlow reads this on import, and leaves oneDNN off on some processors where it is faster.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")

if TYPE_CHECKING:
    from agents.actor_critic import ActorCriticAgent as ActorCriticAgent
    from agents.dc import DCAgent as DCAgent
    from agents.dqn import DQNAgent as DQNAgent
    from agents.dqn import Prediction as Prediction
    from agents.errors import ConfigError as ConfigError
    from agents.evolution import EvolutionAgent as EvolutionAgent
    from agents.ez_greedy import EZGreedyAgent as EZGreedyAgent
    from agents.factory import create_agent as create_agent
    from agents.fb import FBAgent as FBAgent
    from agents.miim import MIIMAgent as MIIMAgent
    from agents.protocol import Agent as Agent
    from agents.sac import SACAgent as SACAgent
    from agents.task import Observations as Observations
    from agents.task import Task as Task
    from agents.task import Transitions as Transitions

_MODULES = {
    "ActorCriticAgent": "actor_critic",
    "Agent": "protocol",
    "ConfigError": "errors",
    "DCAgent": "dc",
    "DQNAgent": "dqn",
    "EZGreedyAgent": "ez_greedy",
    "EvolutionAgent": "evolution",
    "FBAgent": "fb",
    "MIIMAgent": "miim",
    "Observations": "task",
    "Prediction": "dqn",
    "SACAgent": "sac",
    "Task": "task",
    "Transitions": "task",
    "create_agent": "factory",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'agents' has no attribute {name!r}")
    return getattr(importlib.import_module(f"agents.{_MODULES[name]}"), name)
