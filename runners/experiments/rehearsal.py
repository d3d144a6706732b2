"""A moment of a real run, to see that a config updates, and to score random play on its game."""

import contextlib

import numpy as np

from agents import masks
from agents.errors import ConfigError, NonFiniteError
from agents.off_policy import OffPolicyAgent
from agents.on_policy.base import OnPolicyAgent
from agents.task import Stream
from runners.environments.player import NonFiniteValue, Player
from runners.run.experiment import Experiment
from runners.run.offline import BRIEF_DATASET, Dataset
from runners.run.stepping import train_step

_WARM_UP = 64
_BEFORE_AN_UPDATE = ("history", ".update_period", ".rollout_steps")
_RANDOM_EPISODES = 100
_RANDOM_STEPS = 10_000
"""No episode starts after this many."""


def update_once(experiment: Experiment) -> None:
    """Spoils the experiment's agent. An error in a user's hook passes through."""
    agent, planned = experiment.agent, experiment.planned_steps
    if not isinstance(agent, OffPolicyAgent | OnPolicyAgent):
        return  # its first update may take a whole iteration
    for key, step in agent._first_steps().items():
        if planned is not None and step > planned and key.endswith(_BEFORE_AN_UPDATE):
            raise ConfigError(
                f"it would never update, since {key} first acts at step {step:,}, and the run ends"
                f" at step {planned:,}. Lower it, or lengthen the run."
            )
    # The schedule starts just short of the end of its warm-up.
    warm_up = getattr(agent, "min_replay_history", 0)
    agent.steps = max(warm_up - _WARM_UP, 0)
    latest = 2 * max(agent._first_steps().values(), default=0) + 100_000
    if agent.task.offline:
        Dataset(experiment).fill(BRIEF_DATASET)
    pool = experiment.make_pool(agent.num_envs, Stream.ENVIRONMENTS)
    with contextlib.closing(pool), contextlib.suppress(NonFiniteError, NonFiniteValue):
        pool.reset()
        while not agent.updates:
            if agent.steps > min(planned or np.inf, latest):
                raise ConfigError(
                    f"it has made no update by step {agent.steps:,}. If you override _train_step,"
                    " call super()._train_step() in it."
                )
            train_step(agent, pool, range(agent.num_envs), experiment.runner.clip_rewards)


def random_play(experiment: Experiment) -> tuple[float, float]:
    """The mean and the deviation of the returns of uniformly random legal actions."""
    limit = experiment.runner.max_steps_per_episode
    player = Player(experiment.make_environment, (0, Stream.PLAYBACK), 0, limit, frozen=True)
    experiment.task.action_space.seed(0)
    returns: list[float] = []
    steps = 0
    with contextlib.closing(player.env):
        player.reset()
        while len(returns) < _RANDOM_EPISODES and steps < _RANDOM_STEPS:
            if episode := player.step(masks.random_action(experiment.task, player.info))[-1]:
                returns.append(episode.total_reward)
                steps += episode.length
    return float(np.mean(returns)), float(np.std(returns))
