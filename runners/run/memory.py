"""Whether a run's replay, batches and environments will fit in this machine's memory."""

from typing import NamedTuple

import numpy as np

from agents.errors import ConfigError
from agents.task import Stream
from runners.environments.player import Player
from runners.run.experiment import Experiment
from runners.run.offline import Dataset
from runners.system import machine

_SAMPLE_STEPS = 300
_SAMPLE_ENVS = 16
# Margins for how a trained agent's frames may compress, against those of random play.
_BEST_CASE, _WORST_CASE = 0.7, 4.0


class Estimate(NamedTuple):
    """The transitions that a replay will hold, and the least and most bytes for each."""

    transitions: int
    least: float
    most: float


def _random_play(experiment: Experiment) -> list[np.ndarray]:
    from agents import masks  # which imports TensorFlow, and so must wait until its logs are quiet

    runner = experiment.runner
    seed_path = (runner.seed, Stream.PLAYBACK)
    player = Player(experiment.make_environment, seed_path, 0, runner.max_steps_per_episode)
    player.reset()
    experiment.task.action_space.seed(0)
    actions = (masks.random_action(experiment.task, player.info) for _ in range(_SAMPLE_STEPS))
    observations = [player.step(action)[0] for action in actions]
    player.env.close()
    return observations


def estimate(experiment: Experiment, sample: bool = True) -> Estimate:
    """With `sample`, plays a few hundred steps to see how well the frames compress."""
    replay = experiment.agent.replay
    if replay is None:
        return Estimate(0, 0, 0)
    data = Dataset(experiment) if experiment.task.offline else None
    planned = data.steps if data else experiment.planned_steps
    transitions = replay.capacity if planned is None else min(replay.capacity, planned)
    typical = raw = replay.bytes_per_transition()
    if sample:
        steps = data and [seen.values[0] for seen, _ in data.transitions(_SAMPLE_STEPS)]
        typical = replay.bytes_per_transition(steps or _random_play(experiment))
    if typical > 0.85 * raw:  # these frames do not compress
        return Estimate(transitions, min(typical, raw), max(typical, raw))
    return Estimate(transitions, typical * _BEST_CASE, min(raw, typical * _WORST_CASE))


def _refuse_large_batches(experiment: Experiment) -> None:
    agent, room = experiment.agent, machine.memory_limit()
    observation = experiment.task.observation_space.low.size * 4  # as the network's floats
    needs = agent._large_arrays()
    if agent.num_envs > 16 * _SAMPLE_ENVS:
        before = machine.memory_in_use()
        envs = [experiment.make_environment() for _ in range(_SAMPLE_ENVS)]
        each = (machine.memory_in_use() - before) / len(envs) + observation
        for env in envs:
            env.close()
        own = "num_envs" in agent.overruled_settings
        needs["EvolutionAgent.population_size" if own else "Runner.num_envs"] = (
            agent.num_envs * each
        )
    for key, size in needs.items():
        if size > room:
            problem = f"{key} needs about {size / 1e9:,.0f} GB of memory"
            raise experiment.config.locate(
                ConfigError(f"{problem}, and this machine has {room / 1e9:.0f} GB. Lower it.")
            )


def check(experiment: Experiment, resuming: bool = False) -> list[str]:
    """Refuses a run that cannot fit. Returns a warning for a replay that might not."""
    _refuse_large_batches(experiment)
    if resuming and experiment.task.offline:  # the checkpoint holds the dataset, which may be gone
        return []
    free = machine.memory_free()
    uncompressed = estimate(experiment, sample=False)
    if uncompressed.transitions * uncompressed.most <= free:
        return []
    transitions, least, most = estimate(experiment)
    room = machine.memory_limit() - machine.memory_in_use()
    fitting = int(float(f"{max(0.9 * min(room, free) / most, 1):.2g}"))
    advice = f"ReplayBuffer.replay_capacity = {fitting:_} would fit."
    size = f"A replay of {transitions:,} transitions"
    if experiment.task.offline:
        size = f"Runner.dataset, {experiment.runner.dataset}, with {transitions:,} steps,"
        advice = f"One of {fitting:,} steps would fit."
    if transitions * least > room:
        raise experiment.config.locate(
            ConfigError(
                f"{size} needs at least {transitions * least / 1e9:.1f} GB of memory, and this"
                f" machine has {room / 1e9:.1f} GB for it. {advice}"
            )
        )
    if transitions * most > free:
        return [
            f"{size} may need up to {transitions * most / 1e9:.1f} GB of memory, and"
            f" {free / 1e9:.1f} GB are free now. {advice}"
        ]
    return []
