"""An agent's policy with no epsilon, noise or sampling: what `export` and `record` take away."""

import numpy as np
import tensorflow as tf
from gymnasium import spaces

from agents import masks
from agents.errors import ConfigError
from agents.graph.compiled import Compiled
from agents.protocol import Agent
from agents.task import Actor, Observations, Stream
from agents.turns import Memory
from networks.layers import without_noise


class Deterministic(Actor):
    """Plays an agent's `_deterministic_step`.

    Attributes:
      initial: one environment's state as an episode begins.
      specs: of a batch of observations, of each part of the state, and of any mask.
    """

    def __init__(self, agent: Agent) -> None:
        self._agent, task = agent, agent.task
        self.initial = agent._initial_state()
        self.remembers = bool(self.initial)
        self._memory = Memory(self.initial)
        self.specs = [agent._observation_spec()]
        self.specs += [tf.TensorSpec((None, *v.shape), v.dtype) for v in self.initial.values()]
        self.specs += [tf.TensorSpec((None, task.num_outputs), tf.bool)] * bool(task.action_mask)
        self._run = Compiled(self.step, self.specs, task.rng(Stream.PLAYBACK))
        self._run.trace()
        if self._run.is_random:
            raise ConfigError(
                f"{type(agent).__name__} draws random numbers to choose its greedy action."
                " Override _deterministic_values or _deterministic_step, with their mean."
            )

    def step(self, observations: tf.Tensor, *rest: tf.Tensor) -> list[tf.Tensor]:
        """Traced: takes `specs`, and gives the actions and each part of the next state."""
        agent, before = self._agent, dict(zip(self.initial, rest, strict=False))
        legal = rest[-1] if agent.task.action_mask else None
        with without_noise():
            actions, after = agent._deterministic_step(observations, dict(before), legal)
        kept = [name for name in before if after[name] is before[name]]
        if kept:
            raise ConfigError(
                f"{type(agent).__name__} keeps the state {kept[0]!r} in Python, out of a graph's"
                " reach. Override _deterministic_values, and return that state's next value."
            )
        space = agent.task.action_space
        if isinstance(space, spaces.Box):
            actions = tf.minimum(tf.maximum(tf.cast(actions, tf.float32), space.low), space.high)
        return [actions, *(after[name] for name in before)]

    def act(self, observations: Observations) -> np.ndarray:
        task, env_ids, values = self._agent.task, observations.env_ids, observations.values
        first = np.ones(len(env_ids), bool) if observations.first is None else observations.first
        legal = [masks.of_observations(task, observations.infos)] if task.action_mask else []
        actions, *after = self._run(values, *self._memory.read(env_ids, first).values(), *legal)
        self._memory.write(env_ids, dict(zip(self.initial, after, strict=True)))
        return actions
