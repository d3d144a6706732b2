"""Builds the agent that a config names, with its variants stacked on it."""

import collections
import inspect
import itertools
import sys
from collections.abc import Sequence
from typing import Any

import gin
from gymnasium import spaces

from agents.dqn.base import DQNAgent
from agents.errors import ConfigError
from agents.off_policy import OffPolicyAgent
from agents.on_policy.base import OnPolicyAgent
from agents.on_policy.ppo import PPOAgent
from agents.protocol import Agent
from agents.task import Task
from networks import HeadError, LayoutError, ObservationError
from networks.images import ImageError, coming_from
from replay import ReplayError

_PAIRS = (("_actions_for", "_act_op"), ("_prepare_transitions", "_store_op"))
_TWINS = {hook: pair for pair in _PAIRS for hook in pair}
"""A hook in Python, and the traced one that does the same."""


def _family(cls: type[Agent]) -> type[Agent]:
    """The first complete agent that `cls` descends from."""
    agents = (base for base in reversed(cls.__mro__) if issubclass(base, Agent))
    return next((base for base in agents if not inspect.isabstract(base)), cls)


def _owner(cls: type, hook: str) -> type:
    return next(base for base in cls.__mro__ if hook in vars(base))


def _refuse_clash(a: type[Agent], b: type[Agent]) -> None:
    problem = f"create_agent.variants cannot stack {b.__name__} on {a.__name__}: both"
    for hook in a.replacing_hooks:
        if not issubclass(a, _owner(b, hook)) and not issubclass(b, _owner(a, hook)):
            raise ConfigError(
                f"{problem} replace {hook}. Remove one, or write a subclass whose {hook} combines"
                " them."
            )
    for x, y in ((a, b), (b, a)):
        exclusive = [each for hook in x.exclusive_hooks for each in _TWINS.get(hook, [hook])]
        if hooks := [h for h in exclusive if hasattr(y, h) and not issubclass(x, _owner(y, h))]:
            raise ConfigError(
                f"create_agent.variants cannot stack {b.__name__} on {a.__name__}: {y.__name__}"
                f" overrides {hooks[0]}, and {x.__name__} would lose its changes. Remove one."
            )


def stack(agent: type[Agent], variants: Sequence[type[Agent]] = ()) -> type[Agent]:
    """One class that is all of them. The hooks of a later variant run first."""
    given = list(dict.fromkeys([agent, *variants]))
    for variant in given:
        if _family(variant) is not _family(agent):
            raise ConfigError(
                f"create_agent.variants has {variant.__name__}, a {_family(variant).__name__},"
                f" which cannot go on top of {agent.__name__}. Remove it, or use another agent."
            )
    classes = [a for a in given if not any(b is not a and issubclass(b, a) for b in given)]
    for a, b in itertools.combinations(classes, 2):
        _refuse_clash(a, b)
    if len(classes) == 1:
        return classes[0]
    name = "+".join(cls.__name__ for cls in classes)
    return type(name, tuple(reversed(classes)), {"__module__": __name__})


def _construct(cls: Any, task: Task) -> Agent:
    """Refuses stacked variants whose constructors set the same attribute."""
    if cls.__module__ != __name__:
        return cls(task=task)
    setters = collections.defaultdict(set)

    def noting(self: Agent, name: str, value: Any) -> None:
        setters[name].add(sys._getframe(1).f_code)
        super(cls, self).__setattr__(name, value)

    cls.__setattr__ = noting
    instance = cls(task=task)
    del cls.__setattr__
    for a, b in itertools.combinations(reversed(cls.__bases__), 2):
        of_a, of_b = _constructors(a), _constructors(b)
        for name, codes in setters.items():
            if codes & (of_a - of_b) and codes & (of_b - of_a) and not codes & of_a & of_b:
                raise ConfigError(
                    f"create_agent.variants cannot stack {b.__name__} on {a.__name__}: both set"
                    f" self.{name}, so one would get the other's value. Rename that attribute in"
                    " your class. Its gin parameter can keep its name."
                )
    return instance


def _constructors(cls: type) -> set[Any]:
    found = (inspect.unwrap(vars(base).get("__init__")) for base in cls.__mro__)  # type: ignore[arg-type]
    return {each.__code__ for each in found if inspect.isfunction(each)}


def _refuse_foreign_settings(task: Task, agent: type[Agent]) -> None:
    if task.offline and not issubclass(agent, OffPolicyAgent):
        raise ConfigError(
            f"Runner.dataset needs an agent that learns from replay, and {agent.__name__} does"
            " not. Remove that binding, or use gin_configs/cql.gin."
        )
    takes_turns = issubclass(agent, DQNAgent | OnPolicyAgent)
    if not takes_turns and (task.action_mask or task.observation_parts):
        setting = "action_mask" if task.action_mask else "flatten_observations"
        raise ConfigError(
            f"Runner.{setting} is for the DQN family, PPO and PQN, and {agent.__name__} is not of"
            " them. Remove that binding."
        )
    if task.action_mask and not isinstance(task.action_space, spaces.Discrete):
        raise ConfigError("Runner.action_mask needs Discrete actions. Remove that binding.")
    if isinstance(task.action_space, spaces.MultiDiscrete) and not issubclass(agent, PPOAgent):
        raise ConfigError(
            f"The actions of {task.name} are MultiDiscrete, which only PPO takes. Use"
            " gin_configs/ppo.gin, or wrap the game so that they are Discrete."
        )


@gin.configurable(denylist=["task"])
def create_agent(
    task: Task, agent: type[Agent] = DQNAgent, variants: Sequence[type[Agent]] = ()
) -> Agent:
    """Constructs an agent and traces its hooks.

    Args:
      agent: the agent's class.
      variants: more subclasses of the same family, stacked on it.
    """
    _refuse_foreign_settings(task, agent)
    refusals: list[str] = []
    try:
        with coming_from(task.observation_space, refusals.append):
            instance = _construct(stack(agent, variants), task)
    except ObservationError as error:
        raise task.mismatch(str(error).splitlines()[0]) from None
    except (HeadError, ImageError, LayoutError, ReplayError) as error:
        raise ConfigError(str(error)) from None
    for message in refusals:
        instance.refuse(message)
    try:
        instance.build()
    except ReplayError as error:
        raise ConfigError(str(error)) from None
    return instance
