"""Trains an agent on the tiny tasks, and judges what it has learned."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import Any

import gin
import keras
import numpy as np
from gymnasium import spaces

from agents import (
    CQLAgent,
    DQNAgent,
    PeriodicResetAgent,
    PPOAgent,
    PQNAgent,
    ReDoAgent,
    SoftTargetAgent,
    Task,
    create_agent,
)
from agents.task import Stream
from runners.checking import rooms
from runners.checking.outcome import Outcome, failed_if, skipped
from runners.checking.rooms import GAMMA, HALL, HOUSE, LEFT, LOOP, POOR, RICH, RIGHT, Room, Rooms
from runners.checking.trial import Trial
from runners.config.bindings import Config
from runners.config.syntax import Reference
from runners.environments.pool import EnvironmentPool

CHECKS = CONSTANT, OBSERVATION, ACTION, DISCOUNT, TIME_LIMIT = (
    "learns a constant reward",
    "learns a reward that depends on the observation",
    "learns the best action",
    "learns the discount",
    "does not treat a time limit as the end",
)
CONSTANT_STEPS = (600, 200)
HOUSE_STEPS = 2400
_TOLERANCE = 0.15
_ENVS = 2
_WITH_TORSOS = ("networks.q_network.q_network", "networks.control.actor_critic_network")
SCHEDULE = {
    "DQNAgent.gamma": GAMMA,
    "DQNAgent.update_horizon": 1,
    "DQNAgent.min_replay_history": 100,
    "DQNAgent.update_period": 2,
    "DQNAgent.target_update_period": 40,
    "DQNAgent.sync_at_start": True,
    "DQNAgent.epsilon_fn": Reference("constant_epsilon"),
    "DQNAgent.epsilon_train": 1.0,
    "DQNAgent.epsilon_eval": 0.0,
    "DQNAgent.precision": "float32",
    "DQNAgent.optimizer": Reference("FusedAdam", called=True),
    "FusedAdam.learning_rate": Reference("cosine_decay"),
    "FusedAdam.epsilon": 1e-5,
    "cosine_decay.initial": 3e-3,
    "cosine_decay.decay_updates": HOUSE_STEPS // 2,
    "cosine_decay.final_fraction": 0.05,
    "ReplayBuffer.replay_capacity": 1000,
    "ReplayBuffer.batch_size": 32,
}
ON_POLICY_SCHEDULE = {
    "OnPolicyAgent.gamma": GAMMA,
    "OnPolicyAgent.trace_decay": 0.0,
    "OnPolicyAgent.rollout_steps": 16,
    "OnPolicyAgent.epochs": 16,
    "OnPolicyAgent.minibatches": 1,
    "OnPolicyAgent.optimizer": Reference("FusedAdam", called=True),
    "FusedAdam.rectified": False,
} | {key: value for key, value in SCHEDULE.items() if key.startswith(("FusedAdam", "cosine"))}
_ON_POLICY_CAUSES = {
    ACTION: "the loss has the wrong sign, or does not train the action that was taken",
    DISCOUNT: "_returns does not multiply the next value by self.gamma, exactly once",
    TIME_LIMIT: "_returns counts rollout.truncated as a termination",
}
_ON_POLICY_CAUSE = (
    "the loss does not pull each value towards batch.returns, or _returns bootstraps past"
    " rollout.terminated"
)
SOFT_SCHEDULE = {"SoftTargetAgent.tau": 0.5}
OF_VARIANTS: dict[type, dict[str, Any]] = {
    SoftTargetAgent: SOFT_SCHEDULE,
    PeriodicResetAgent: {"PeriodicResetAgent.period": 10**6, "PeriodicResetAgent.recovery": 50},
    ReDoAgent: {"ReDoAgent.period": 300},
    CQLAgent: {"CQLAgent.alpha": 0.05},
    PPOAgent: {"PPOAgent.normalize_rewards": False, "PPOAgent.value_clip": None},
    PQNAgent: {"PQNAgent.epsilon_train": 1.0, "PQNAgent.epsilon_eval": 0.0},
}
"""The settings of shipped variants that these short runs need."""


def _small_torso(observations: Any, pixels: bool) -> Any:
    x, shape = observations, observations.shape[1:]
    if len(shape) > 1:  # the rooms' images are the same all over
        row, column = shape[0] // 2, shape[1] // 2
        x = keras.layers.Flatten()(x[:, row : row + 1, column : column + 1])
    x = keras.ops.cast(x, "float32")
    x = (x - 125) / 75 if pixels else x
    for _ in range(2):
        x = keras.layers.Dense(32, activation="silu")(x)
    return x


def has_torso(config: Config) -> bool:
    family = next(c for c in (DQNAgent, PPOAgent, PQNAgent) if c in config.agent_classes())
    return config.value(f"{family.__name__}.network").name in _WITH_TORSOS


def make_trial(config: Config, real: Task, house: Sequence[Room]) -> Trial:
    """The config's agent on a tiny task, whose observations have the real task's shape."""
    space = real.observation_space
    config.apply()
    torso = partial(_small_torso, pixels=space.dtype == np.uint8)
    for network in _WITH_TORSOS:
        gin.bind_parameter(f"{network}.torso", torso)
    make = partial(Rooms, space, house)
    actions = spaces.Discrete(rooms.ACTIONS)
    task = dataclasses.replace(
        real, action_space=actions, stack_size=1, num_envs=_ENVS, action_mask=None, offline=False,
        planned_steps=HOUSE_STEPS, strict=False,
        observation_parts=None if has_torso(config) else real.observation_parts,
    )  # fmt: skip
    pool = EnvironmentPool(make, _ENVS, (task.seed, Stream.ENVIRONMENTS), max_steps=10)
    return Trial(create_agent(task), pool)


def _observations(agent: Any, room: int) -> np.ndarray:
    return np.stack([rooms.observation(agent.task.observation_space, room)] * 2)


def _value(agent: Any, room: int) -> float:
    """The best action's. Variants may push the others down, as advantage learning does."""
    rng, observations = np.random.default_rng(0), _observations(agent, room)
    if not isinstance(agent, DQNAgent):
        return float(agent.expected_returns(observations, rng)[0])
    draws = [agent.q_values(observations, rng) for _ in range(32)]  # a network may be noisy
    return float(np.mean(draws, axis=(0, 1)).max())


def _near(value: float, wanted: float) -> bool:
    return abs(value - wanted) <= _TOLERANCE


def judge_constant(agent: Any) -> Outcome:
    value = _value(agent, 0)
    if _near(value, 1.0):
        return failed_if(None)
    cause = (
        "the loss does not pull the value towards the reward. Check its sign, and that _target"
        " starts from batch.rewards"
    )
    if not agent.updates:
        cause = "no update ran. _train_step must call super()._train_step()"
    elif 1.5 < value < 2.5:
        cause = (
            "the target bootstraps past the end of an episode. Multiply the next value by"
            " batch.discounts, which is 0 there, and not by self.gamma"
        )
    problem = f"A last reward of 1 is valued at {value:.2f}. Likely cause: {cause}."
    return _outcome(agent, CONSTANT, problem)


def _outcome(agent: Any, check: str, problem: str | None) -> Outcome:
    """The causes below are in terms of DQN's hooks, and the on-policy agents have their own."""
    if problem and not isinstance(agent, DQNAgent):
        cause = _ON_POLICY_CAUSES.get(check, _ON_POLICY_CAUSE)
        problem = f"{problem.partition(' Likely cause')[0]} Likely cause: {cause}."
    return failed_if(problem)


def judge_house(agent: Any) -> dict[str, Outcome]:
    """Stops at the first failure, since each answer builds on those before."""
    outcomes = {}
    for name, problem in zip(CHECKS[1:], (_observation, _action, _discount, _limit), strict=True):
        if name == TIME_LIMIT and not agent.bootstrap_on_time_limit:
            outcomes[name] = skipped("bootstrap_on_time_limit = False asks for that.")
            continue
        outcomes[name] = _outcome(agent, name, problem(agent))
        if outcomes[name].status != "ok":
            break
    return outcomes


def _observation(agent: Any) -> str | None:
    poor, rich = _value(agent, POOR), _value(agent, RICH)
    if _near(poor, HOUSE[POOR].value) and _near(rich, HOUSE[RICH].value):
        return None
    cause = "a hook changes the rewards"
    if _near(poor, rich):
        cause = (
            "rewards are mixed across the batch, as when a hook reorders one field, averages over"
            " the batch, or broadcasts [B] against [B, 1]"
        )
    return f"Rewards of 0.2 and 0.8 are valued at {poor:.2f} and {rich:.2f}. Likely cause: {cause}."


def _action(agent: Any) -> str | None:
    policy, right = agent.policy(np.random.default_rng(0)), []
    for room, best in ((LEFT, 0), (RIGHT, 1)):
        observations = _observations(agent, room)
        right.append(np.mean([policy(observations) == best for _ in range(128)]))
    values = [_value(agent, room) for room in (LEFT, RIGHT)]
    if not all(_near(value, 1.0) for value in values):
        return (
            f"The best action pays 1, but is valued at {min(values):.2f}. Likely cause: _loss does"
            " not train the value of the action in batch.actions."
        )
    if min(right) < 0.6:
        return (
            f"The values are right, but the policy takes the best action {min(right):.0%} of the"
            " time. Likely cause: `policy` does not prefer the highest value."
        )
    return None


def _discount(agent: Any) -> str | None:
    value, gamma = _value(agent, HALL), float(agent.gamma)  # which a hook may have set
    if _near(value, gamma):
        return None
    cause = "_target does not multiply the next value by batch.discounts, exactly once"
    if gamma != GAMMA:
        cause = "a hook has set self.gamma, and the values have not followed it"
    elif value < GAMMA * GAMMA - 0.1:
        cause = (
            "value does not flow back. _next_action may pick a poor action, _target may read the"
            " wrong observations, or _sync_op may not move the target network"
        )
    return (
        f"A reward of 1 that is a step away is valued at {value:.2f}, with a discount of"
        f" {gamma:g}. Likely cause: {cause}."
    )


def _limit(agent: Any) -> str | None:
    value = _value(agent, LOOP)
    # A hook's own discount may put the right value out of a short run's reach.
    if _near(value, HOUSE[LOOP].value) or (
        agent.gamma != GAMMA and value > HOUSE[LOOP].rewards[0] + min(_TOLERANCE, agent.gamma / 4)
    ):
        return None
    cause = "values drift when they bootstrap from themselves. Check _target and _sync_op"
    if _near(value, HOUSE[LOOP].rewards[0]):
        cause = "`observe` counts transitions.truncated or episode_over as a termination"
    return (
        f"An endless reward of 0.5 is worth 1, but behind a time limit it is valued at {value:.2f}."
        f" Likely cause: {cause}."
    )
