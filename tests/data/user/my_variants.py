"""A user's own variants."""

import collections
import dataclasses
import os
import random
import resource
import signal

import gin
import numpy as np
import tensorflow as tf

from agents import Agent, DQNAgent, PPOAgent


@dataclasses.dataclass
class Memo:
    step: int
    value: np.ndarray


@gin.configurable
class Stateful(DQNAgent):
    """Keeps every kind of state, and lets each of them change what is learned."""

    def __init__(self, scale=0.01, **kwargs):
        super().__init__(**kwargs)
        self.scale = scale
        self.count = 0
        self.average = tf.Variable(0.0)
        self.recent = collections.deque(maxlen=5)
        self.visits = collections.defaultdict(int)
        self.last = None
        self.generator = np.random.default_rng(7)

    def _prepare_batch(self, batch):
        self.count += 1
        self.recent.append(self.generator.random() + np.random.random() + random.random())
        self.visits[int(batch.actions[0]), self.count % 3] += 1
        before = 0 if self.last is None else self.last.value.sum() + self.last.step % 2
        self.last = Memo(self.steps, batch.rewards[:2] * self.rng.random())
        bonus = sum(self.recent) + max(self.visits.values()) / self.count + before
        return super()._prepare_batch(batch._replace(rewards=batch.rewards + self.scale * bonus))

    def _target(self, batch):
        target = super()._target(batch)
        self.average.assign(0.9 * self.average + 0.1 * tf.reduce_mean(target))
        if self.average > 0:
            self.log("Mine/Average", self.average)
        return target + self.scale * (self.average + tf.random.normal(tf.shape(target)))


@gin.configurable
class Opinionated(DQNAgent):
    """Declares a parameter of its base again."""

    def __init__(self, gamma=0.5, **kwargs):
        super().__init__(gamma=gamma, **kwargs)


@gin.configurable
class NoConstructor(DQNAgent):
    def _train_step(self):
        self.log("Mine/Steps", self.steps)
        super()._train_step()


@gin.configurable
class Unsaveable(DQNAgent):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.lines = (line for line in "ab")


@gin.configurable
class Diverging(DQNAgent):
    def _prepare_batch(self, batch):
        return batch._replace(rewards=batch.rewards * (np.inf if self.steps >= 260 else 1))


@gin.configurable
def late_bonus(size=0.0):
    return size


@gin.configurable
class CallsLate(DQNAgent):
    def _prepare_batch(self, batch):
        return batch._replace(rewards=batch.rewards + late_bonus())


def _watch(log):
    """With STOP=SIGTERM:300, any agent signals its own process group at that step."""

    def watching(self, *args):
        what, _, step = os.environ.get("STOP", ":inf").partition(":")
        if self.steps >= float(step):
            del os.environ["STOP"]
            if what == "full_disk":
                signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
                resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))
            else:
                os.killpg(0, getattr(signal, what))
        return log(self, *args)

    return watching


if "STOP" in os.environ:
    Agent.active_envs = _watch(Agent.active_envs)
    from agents import EvolutionAgent

    EvolutionAgent.active_envs = _watch(EvolutionAgent.active_envs)


@gin.configurable
class Ensemble(DQNAgent):
    """Sound, but each update trains only one of six members."""

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.members = [tf.Variable(1.0) for _ in range(6)]

    @property
    def trainable_variables(self):
        return [*super().trainable_variables, *self.members]

    def _auxiliary_loss(self, batch, prediction):
        chosen = tf.one_hot(tf.random.uniform([], 0, 6, tf.int32), 6)
        return tf.reduce_sum(chosen * tf.square(self.members))


@gin.configurable
class CountingPPO(PPOAgent):
    counted = 0

    def _after_each_update(self):
        self.counted += 1
