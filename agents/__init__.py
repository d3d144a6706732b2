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
    from agents.c51 import C51Agent as C51Agent
    from agents.dc import DCAgent as DCAgent
    from agents.dqn import DQNAgent as DQNAgent
    from agents.dqn import Prediction as Prediction
    from agents.drq import DrQAgent as DrQAgent
    from agents.errors import ConfigError as ConfigError
    from agents.evolution import EvolutionAgent as EvolutionAgent
    from agents.ez_greedy import EZGreedyAgent as EZGreedyAgent
    from agents.factory import create_agent as create_agent
    from agents.fb import FBAgent as FBAgent
    from agents.iqn import IQNAgent as IQNAgent
    from agents.miim import MIIMAgent as MIIMAgent
    from agents.munchausen import MunchausenAgent as MunchausenAgent
    from agents.protocol import Agent as Agent
    from agents.qr import QRAgent as QRAgent
    from agents.sac import SACAgent as SACAgent
    from agents.soft_target import SoftTargetAgent as SoftTargetAgent
    from agents.task import Observations as Observations
    from agents.task import Task as Task
    from agents.task import Transitions as Transitions

_MODULES = {
    "ActorCriticAgent": "actor_critic",
    "Agent": "protocol",
    "C51Agent": "c51",
    "ConfigError": "errors",
    "DCAgent": "dc",
    "DQNAgent": "dqn",
    "DrQAgent": "drq",
    "EZGreedyAgent": "ez_greedy",
    "EvolutionAgent": "evolution",
    "FBAgent": "fb",
    "IQNAgent": "iqn",
    "MIIMAgent": "miim",
    "MunchausenAgent": "munchausen",
    "Observations": "task",
    "Prediction": "dqn",
    "QRAgent": "qr",
    "SACAgent": "sac",
    "SoftTargetAgent": "soft_target",
    "Task": "task",
    "Transitions": "task",
    "create_agent": "factory",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'agents' has no attribute {name!r}")
    return getattr(importlib.import_module(f"agents.{_MODULES[name]}"), name)
