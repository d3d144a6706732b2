"""Variants with one mistake each, for `runners.check` to find."""

import gin
import keras
import numpy as np
import tensorflow as tf

from agents import DQNAgent


@gin.configurable
class Misspelt(DQNAgent):
    def _targets(self, batch):
        return 0.9 * super()._targets(batch)


@gin.configurable
class PastTheEnd(DQNAgent):
    def _target(self, batch):
        next_values = tf.reduce_max(self.target_network(batch.next_observations), axis=1)
        return batch.rewards + self.gamma * next_values


@gin.configurable
class Shuffled(DQNAgent):
    def _prepare_batch(self, batch):
        return super()._prepare_batch(batch)._replace(rewards=batch.rewards[::-1])


@gin.configurable
class AnyAction(DQNAgent):
    def _loss(self, batch, prediction, targets):
        return tf.reduce_mean(tf.square(targets[:, None] - prediction.q_values), axis=1)


@gin.configurable
class Undiscounted(DQNAgent):
    def _target(self, batch):
        return super()._target(batch._replace(discounts=tf.sign(batch.discounts)))


@gin.configurable
class EndsAtTheLimit(DQNAgent):
    def observe(self, transitions):
        super().observe(transitions._replace(terminated=transitions.episode_over))


@gin.configurable
class ForgottenLayer(DQNAgent):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.extra = keras.layers.Dense(1)
        self.extra.build((None, self.num_actions))

    def _auxiliary_loss(self, batch, prediction):
        error = self.extra(tf.stop_gradient(prediction.q_values))[:, 0] - batch.rewards
        return super()._auxiliary_loss(batch, prediction) + tf.reduce_mean(tf.square(error))


@gin.configurable
class Retracing(DQNAgent):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.bonus = tf.function(lambda step: tf.constant(1.0) / (step + 1), autograph=False)

    def _train_step(self):
        if self.steps % 4 == 0:
            self.log("Train/Bonus", self.bonus(self.steps))
        super()._train_step()


@gin.configurable
class Counting(DQNAgent):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.losses_seen = 0

    def _loss(self, batch, prediction, targets):
        self.losses_seen += 1
        return super()._loss(batch, prediction, targets)


@gin.configurable
class Annealing(DQNAgent):
    weight = 1.0

    def _after_each_update(self):
        self.weight *= 0.99

    def _loss(self, batch, prediction, targets):
        return self.weight * super()._loss(batch, prediction, targets)


@gin.configurable
class Unstored(DQNAgent):
    transient = ("favourite",)
    favourite = 0

    def _after_each_update(self):
        self.favourite = 1

    def _actions_for(self, turn):
        actions = super()._actions_for(turn)
        return actions if turn.training or not self.favourite or self.steps > 500 else 1 - actions


@gin.configurable
class HiddenState(DQNAgent):
    transient = ("noise",)

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.noise = np.random.default_rng(0)

    def _prepare_batch(self, batch):
        return batch._replace(rewards=batch.rewards + self.noise.normal(0, 0.01, len(batch.rewards)))


@gin.configurable
class Unseeded(HiddenState):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.noise = np.random.default_rng()
