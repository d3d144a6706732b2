"""Which agents the compiled loop takes, and what stands in the way of the others."""

from agents.compiled.dqn import DQNPlaying
from agents.compiled.on_policy import OnPolicyPlaying
from agents.compiled.playing import Playing
from agents.dqn.base import DQNAgent
from agents.graph.compiled import Compiled
from agents.graph.origins import is_users, users_classes
from agents.on_policy.ppo import PPOAgent
from agents.on_policy.pqn import PQNAgent
from agents.protocol import Agent
from replay import PrioritizedSampler, UniformSampler

_AT_EACH_STEP = "act observe learn policy active_envs epsilon _actions_for acting_outputs q_values"
_OF_DQN = """
    _train_step run_update run_sync _prepare_transitions _prepare_batch _after_each_update
    end_iteration metrics
"""
"""The last two could read the replay, which is not where they would look."""


def obstacle(agent: Agent, is_own: bool) -> str | None:
    """A clause that names the hook, the sampler or the op, if the loop cannot take this agent.

    `is_own` says whether any code of the user's is in the run. XLA has all the ops of Gimlet's.
    """
    family = next((f for f in (DQNAgent, PPOAgent, PQNAgent) if isinstance(agent, f)), None)
    if family is None:
        return f"{type(agent).__name__} is not of the DQN family, PPO or PQN"
    hooks = _AT_EACH_STEP.split() + (_OF_DQN.split() if family is DQNAgent else [])
    for cls in type(agent).__mro__:
        for hook in hooks:
            if hook in vars(cls) and (cls not in family.__mro__ or is_users(getattr(cls, hook))):
                return f"{cls.__name__}.{hook} runs in Python"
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
