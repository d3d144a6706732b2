"""Small pieces that many tests share."""

import contextlib
import os
import time
from pathlib import Path

import gin
import keras
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from agents import Task, Transitions
from replay import Batch
from runners.config.bindings import Config
from runners.run import loops
from runners.run.experiment import Experiment
from runners.run.stepping import train_step
from runners.storage.folder import RunFolder
from tests.processes import Command, train_flags

DATA = Path(__file__).parent / "data"
USER = DATA / "user"
"""The working folder of a user who has environments and variants of their own."""

TINY_DQN = (
    "Runner.num_iterations = 2",
    "Runner.training_steps = 200",
    "Runner.evaluation_episodes = 2",
    "Runner.log_steps = 50",
    "DQNAgent.min_replay_history = 50",
    "DQNAgent.target_update_period = 40",
    "Runner.loop = 'python'",  # which is over before XLA would have compiled
)


def build(files, *bindings, game=None):
    """An experiment in this process."""
    files = [files] if isinstance(files, str | Path) else files
    folders = [USER, *(Path(file).parent for file in files if os.path.isabs(file))]
    return Experiment(Config(files, ["Runner.threads = 1", *bindings], game, None, folders))


def start(files, folder, *bindings, flags=(), env=None, cwd=USER):
    """`runners.train` in a process of its own."""
    files = [files] if isinstance(files, str | Path) else files
    argv = [*train_flags(files, folder, "Runner.threads = 1", *bindings), *flags]
    return Command("train", argv, cwd, env)


def train(*args, **kwargs):
    return start(*args, **kwargs).wait(300)


def train_well(*args, **kwargs):
    result = train(*args, **kwargs)
    assert result.status == 0, result.stderr
    return result


def assert_refused(result, *phrases, status=2):
    assert result.status == status, result.stderr
    assert "Traceback" not in result.stderr
    assert result.stderr.count("error:") == 1
    for phrase in phrases:
        assert phrase in result.stderr


def wait_until(condition, command):
    deadline = time.monotonic() + 200
    while not condition():
        assert command.process.is_alive(), command.output("stderr")
        assert time.monotonic() < deadline
        time.sleep(0.01)


def events(folder):
    guidance = {"scalars": 0, "histograms": 0, "tensors": 0}
    return EventAccumulator(str(folder), guidance, purge_orphaned_data=False).Reload()


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def vector_task(size=2, actions=2, **kwargs):
    action_space = spaces.Discrete(actions) if isinstance(actions, int) else actions
    return Task(spaces.Box(-np.inf, np.inf, (size,), np.float32), action_space, **kwargs)


def linear_network(num_actions, observation_shape):
    return keras.Sequential([keras.Input(observation_shape), keras.layers.Dense(num_actions)])


def linear_agent(cls, online, target, batch_size=1, **settings):
    """An agent whose Q-values at the zero observation are `online` and `target`."""
    gin.bind_parameter("ReplayBuffer.batch_size", batch_size)
    settings.setdefault("task", vector_task(actions=len(online)))
    agent = cls(network=linear_network, sync_at_start=False, **settings)
    for network, values in ((agent.target_network, target), (agent.online_network, online)):
        network.set_weights([np.zeros((2, len(values))), np.array(values)])
    agent.build()
    return agent


def batch(actions, rewards, discounts, weights=None, **extras):
    """Tensors, with zero observations."""
    zeros = tf.zeros([len(actions), 2])
    numbers = [
        tf.constant(x, tf.float32) for x in (rewards, discounts, weights or [1] * len(actions))
    ]
    extras = {name: tf.constant(value) for name, value in extras.items()}
    return Batch(zeros, tf.constant(actions), *numbers[:2], zeros, numbers[2], extras=extras)


def transitions(observation, action, reward, count=1, truncated=False):
    """The same step, from and to `observation`, in each of `count` environments."""
    observations = np.tile(np.float32(observation), (count, 1))
    ends = np.full(count, truncated)
    return Transitions(
        np.arange(count), observations, np.array([action] * count), np.full(count, float(reward)),
        observations, np.zeros(count, bool), ends, ends,
    )  # fmt: skip


def run_steps(experiment, steps):
    """Trains an experiment's agent in this process, with no run folder. Returns its pool."""
    agent = experiment.agent
    pool = experiment.make_pool(agent.num_envs, 0)
    pool.reset()
    for _ in range(steps // agent.num_envs):
        train_step(agent, pool, range(agent.num_envs))
    return pool


def train_here(folder, *args, **kwargs):
    """Starts or resumes a run in this process, which is quicker. Returns its experiment."""
    experiment = build(*args, **kwargs)
    if experiment.runner.loop == "compiled":
        loops.choose(experiment)
    run = RunFolder(folder)
    folder.mkdir(exist_ok=True)
    run.write_record({"id": "test"})
    run.write_config(experiment.config_text)
    run.write_modules(experiment.modules)
    loop = loops.make(experiment, run)
    with contextlib.closing(loop):
        if run.checkpoints.numbered():
            loop.resume(run.checkpoints.read(None, print))
        else:
            loop.start()
        loop.run()
    return experiment


def slow_but_for(cases, *quick):
    """Parameters, of which only those whose text ends with one of `quick` run in `make test`."""
    marks = {True: (), False: pytest.mark.slow}
    return [pytest.param(case, marks=marks[str(case).endswith(quick)]) for case in cases]
