"""Which agents the compiled loop takes, and what stands in the way of the others."""

from agents.compiled.dqn import DQNPlaying
from agents.compiled.on_policy import OnPolicyPlaying
from agents.compiled.overrides import FAMILIES, overrider
from agents.compiled.playing import Playing
from agents.dqn.base import DQNAgent
from agents.graph.compiled import Compiled
from agents.graph.origins import users_classes
from agents.protocol import Agent
from replay import PrioritizedSampler, UniformSampler

_AT_EACH_STEP = "act observe learn policy active_envs epsilon _actions_for acting_outputs q_values"
_OF_DQN = """
    _train_step run_update run_sync _prepare_transitions _prepare_batch _after_each_update
    _after_episode end_iteration metrics
"""
"""The last two could read the replay, which is not where they would look."""


def obstacle(agent: Agent, is_own: bool) -> str | None:
    """A clause that names the hook, the sampler or the op, if the loop cannot take this agent.

    `is_own` says whether any code of the user's is in the run. XLA has all the ops of Gimlet's.
    """
    if not isinstance(agent, FAMILIES):
        return f"{type(agent).__name__} is not of the DQN family, PPO or PQN"
    hooks = _AT_EACH_STEP.split() + (_OF_DQN.split() if isinstance(agent, DQNAgent) else [])
    if name := overrider(agent, hooks):
        return f"{name} runs in Python"
    if not isinstance(agent, DQNAgent):
        return _op_in([agent._acting.function] if is_own else [])  # type: ignore[attr-defined]
    samplers = agent.replay.samplers
    if len(samplers) > 1 or type(samplers[0]) not in (UniformSampler, PrioritizedSampler):
        return f"the sampler {type(samplers[-1]).__name__} runs in Python"
    if not agent.update_with_xla:
        return f"{type(agent).__name__} sets update_with_xla = False"
    if agent.replay.stored and not agent.steps:
        return "the constructor fills the replay"
    if users_classes(agent.replay):
        return f"the replay {type(agent.replay).__name__} runs in Python"
    others = [agent._run_train_op, agent._run_store_op, *agent._traced_turns.values()]
    return _op_in(
        [agent._run_sync_op, *(each.function for each in others if each)] if is_own else []
    )


def _op_in(functions: list[Compiled]) -> str | None:
    for function in functions:
        function.prepare()
        if function.without_xla:
            return f"in {function.name}, {function.without_xla}"
    return None


def for_training(agent: Agent, most_ticks: int) -> Playing:
    if isinstance(agent, DQNAgent):
        return DQNPlaying(agent, most_ticks)
    return OnPolicyPlaying(agent, most_ticks)  # type: ignore[arg-type]
