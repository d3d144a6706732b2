"""The statistics of a run's wrappers, which a graph must either hold or not need."""

import contextlib
import copy
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.wrappers import NormalizeObservation, NormalizeReward, TransformObservation

from agents import masks
from agents.errors import ConfigError
from agents.task import Stream
from runners.environments import interface, wrappers
from runners.environments.player import Player
from runners.run.experiment import Experiment
from runners.run.loading import Run
from runners.system import global_generators

_STEPS = 200
_INSTEAD = "Act through runners.load(DIR).policy and .environment(), which have them."


class Scaling(NamedTuple):
    """What `NormalizeObservation` does to the observations of `space`."""

    space: gymnasium.Space
    mean: np.ndarray
    deviation: np.ndarray


def scaling_of(run: Run) -> Scaling | None:
    """Refuses a run whose observations depend on any statistics but those."""
    experiment = run.experiment
    with contextlib.closing(run.environment()) as env:
        chain = list(wrappers.chain(env))
    for depth, wrapper in enumerate(chain):
        if type(wrapper) not in (NormalizeObservation, NormalizeReward):
            _refuse_statistics_of(wrapper, depth, experiment)
    found: list[Any] = [wrapper for wrapper in chain if type(wrapper) is NormalizeObservation]
    if not found:
        return None
    if not experiment.learned:
        raise ConfigError(
            f"{run.path} has no statistics of NormalizeObservation, which its policy needs. Train"
            " it for another iteration first."
        )
    normalizer = found[-1]
    for outer in chain[: chain.index(normalizer)]:
        name = type(outer).__name__
        harmless = (*wrappers.OF_REWARDS, gymnasium.ActionWrapper)
        if name not in interface.BYSTANDERS and not isinstance(outer, harmless):
            raise ConfigError(
                f"A graph cannot hold the statistics of NormalizeObservation, since {name} comes"
                f" after it. {_INSTEAD}"
            )
    deviation = np.sqrt(normalizer.obs_rms.var + normalizer.epsilon)
    mean = np.asarray(normalizer.obs_rms.mean, np.float32)
    return Scaling(normalizer.env.observation_space, mean, np.asarray(deviation, np.float32))


def _refuse_statistics_of(wrapper: gymnasium.Wrapper, depth: int, experiment: Experiment) -> None:
    """Plays with and without what the wrapper has learned, and compares what the policy sees."""
    learned, name = experiment.learned, type(wrapper).__name__
    without = {path: value for path, value in learned.items() if path.split(".")[1] != name}
    if len(without) == len(learned):
        return
    (taken, given), (taken_without, given_without) = (
        _random_play(experiment, state, depth) for state in (learned, without)
    )
    # A curriculum changes the game itself, and so what goes into the wrapper too.
    its_doing = interface.faces_policy(wrapper) or data_equivalence(taken, taken_without, True)
    if its_doing and not np.array_equal(given, given_without):
        raise ConfigError(
            f"The policy depends on the statistics of the wrapper {name}, which a graph cannot"
            f" hold. {_INSTEAD}"
        )


def _random_play(experiment: Experiment, learned: wrappers.State, depth: int) -> tuple[Any, Any]:
    """The observations that go into the wrapper at `depth`, and those that reach the policy."""
    limit, task, taken = experiment.runner.max_steps_per_episode, experiment.task, []

    def noted(observation: Any) -> Any:
        taken.append(copy.deepcopy(observation))
        return observation

    global_generators.seed(0)
    task.action_space.seed(0)
    player = Player(experiment.make_environment, (0, Stream.PLAYBACK), 0, limit, learned, True)
    wrapper = list(wrappers.chain(player.env))[depth]
    wrapper.env = TransformObservation(wrapper.env, noted, None)
    with contextlib.closing(player.env):
        given = [player.reset()]
        for _ in range(_STEPS):
            given.append(player.step(masks.random_action(task, player.info))[0])
    return taken, given
