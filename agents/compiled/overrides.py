"""Finds the hooks in which a variant departs from its family."""

from collections.abc import Sequence

from agents.dqn.base import DQNAgent
from agents.graph.origins import is_users
from agents.on_policy.ppo import PPOAgent
from agents.on_policy.pqn import PQNAgent
from agents.protocol import Agent

FAMILIES = (DQNAgent, PPOAgent, PQNAgent)


def overrider(agent: Agent, hooks: Sequence[str]) -> str | None:
    """The first of `hooks` that is not the family's own, as in "ReDoAgent._after_each_update"."""
    family = next(each for each in FAMILIES if isinstance(agent, each))
    for cls in type(agent).__mro__:
        for hook in hooks:
            if hook in vars(cls) and (cls not in family.__mro__ or is_users(getattr(cls, hook))):
                return f"{cls.__name__}.{hook}"
    return None
