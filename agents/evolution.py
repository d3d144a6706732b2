"""Evolution strategies (Salimans et al., 2017). An iteration is one generation."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any

import gin
import keras
import numpy as np
import tensorflow as tf
from annotated_types import Interval
from gymnasium import spaces

from agents.building import ops_behind
from agents.errors import ConfigError
from agents.graph.acting import pad_batch
from agents.optimizers import FusedAdam, OptimizerSetting, create_optimizer
from agents.protocol import Agent
from agents.settings import MAX_ENVS, Positive
from agents.task import Observations, Policy, Task, Transitions
from networks import evolution_policy
from networks.layers import standardizers


def fitness(returns: np.ndarray, rank_shaping: bool = False) -> np.ndarray:
    """Returns as z-scores, or as ranks from -0.5 to 0.5. Equal returns score equally."""
    if np.all(returns == returns[0]):
        return np.zeros(len(returns))
    if rank_shaping:
        ordered = np.sort(returns)
        ranks = (ordered.searchsorted(returns) + ordered.searchsorted(returns, "right") - 1) / 2
        return ranks / (len(returns) - 1) - 0.5
    return (returns - returns.mean()) / returns.std()


def ascent_direction(scores: tf.Tensor, noise: tf.Tensor, sigma: float) -> tf.Tensor:
    """sum(score * noise) / (N * sigma) for unit noise. [N], [N, ...] -> [...]."""
    return tf.tensordot(scores, noise, axes=1) / (noise.shape[0] * sigma)


@gin.configurable(denylist=["task"])
class EvolutionAgent(Agent):
    """Member i of the population plays one episode in environment i, all in one batch.

    Args:
      network: observations, size, bounds -> logits or an action, on Keras tensors.
      optimizer: takes the direction of ascent.
      population_size: perturbations in a generation.
      sigma: their deviation.
      mirrored: whether they come in opposite pairs.
      rank_shaping: whether members score by their rank, not by their z-score.
    """

    overruled_settings = ("num_envs", "training_steps")
    fixed_settings = ("population_size",)

    def __init__(
        self,
        task: Task,
        network: Callable[..., Any] = evolution_policy,
        optimizer: OptimizerSetting = FusedAdam,
        population_size: Annotated[int, Interval(ge=2, le=MAX_ENVS)] = 100,
        sigma: Positive = 0.05,
        mirrored: bool = False,
        rank_shaping: bool = False,
    ) -> None:
        super().__init__(task)
        if mirrored and population_size % 2:
            raise ConfigError(
                f"EvolutionAgent.mirrored needs an even EvolutionAgent.population_size, not"
                f" {population_size}. Use {population_size + 1}."
            )
        self.num_envs = population_size
        self.sigma = sigma
        self.mirrored = mirrored
        self.rank_shaping = rank_shaping
        if isinstance(task.action_space, spaces.Discrete):
            size, self._bounds = int(task.action_space.n), None
        else:
            size, self._bounds = task.action_space.shape[0], task.action_bounds("EvolutionAgent")
        observations = self._observation_input()
        self.network = keras.Model(observations, network(observations, size, self._bounds))
        if standardizers(self.network):
            raise ConfigError(
                "Evolution has no warm-up to standardise observations by. Use @mlp_torso with"
                " mlp_torso.standardize = False, or @nature_torso."
            )
        self._refuse_unused_parts()
        weights = self.network.trainable_variables
        self.optimizer = create_optimizer(optimizer)
        self.optimizer.build(weights)
        self.members = [
            keras.Variable(tf.zeros([population_size, *w.shape]), trainable=False) for w in weights
        ]
        self.returns = np.zeros(population_size)
        self.playing = np.zeros(population_size, bool)
        self._in_generation = False

    def active_envs(self, steps_left: int) -> Sequence[int]:
        if not self._in_generation:
            self.build()
            self._run_perturb()
            self.returns[:] = 0
            self.playing[:] = self._in_generation = True
        return np.flatnonzero(self.playing).tolist()

    def act(self, observations: Observations) -> np.ndarray:
        space = self.task.observation_space
        everyone = np.zeros((self.num_envs, *space.shape), space.dtype)
        everyone[observations.env_ids] = observations.values
        outputs = self._run_population(everyone)[0][observations.env_ids]
        return self._actions(outputs, self._exploration_rng)

    def observe(self, transitions: Transitions) -> None:
        self.returns[transitions.env_ids] += transitions.rewards
        self.playing[transitions.env_ids] = ~transitions.episode_over
        self.steps += len(transitions.env_ids)

    def learn(self) -> None:
        if self.playing.any():
            return
        scores = fitness(self.returns, self.rank_shaping)
        if scores.any():  # Adam's momentum would otherwise take a step on no evidence
            self._run_ascend(scores.astype(np.float32))
        self.log("Train/BestReturn", self.returns.max())
        self.log("Train/WorstReturn", self.returns.min())
        for i, weight in enumerate(self.network.trainable_variables):
            self._metrics.add_histogram(f"Weights/{i}_{weight.name}", weight.numpy())

    def end_iteration(self) -> None:
        self._in_generation = False

    def abandon_episode(self, env_id: int) -> None:
        if self.playing[env_id]:
            self.returns[env_id] = 0

    def policy(self, rng: np.random.Generator) -> Policy:
        self.build()
        return lambda x: self._actions(self._run_network(pad_batch(x))[0][: len(x)], rng)

    @property
    def policy_network(self) -> keras.Model:
        return self.network

    def _deterministic_step(self, observations: tf.Tensor, state: Any, legal: Any) -> Any:
        outputs = self.network(observations)
        return tf.argmax(outputs, axis=1) if self._bounds is None else outputs, state

    def _refuse_unused_parts(self) -> None:
        """Evolution only plays its network, and learns from nothing but the returns."""
        network, spec = self.network, self._observation_spec(2)
        call = tf.function(lambda x: (network(x, training=True), network.losses), autograph=False)
        if call.get_concrete_function(spec).structured_outputs[1]:
            self.refuse(
                "The network adds losses, and evolution has no gradient to minimise them with."
                " Remove its regularizers and add_loss."
            )
        if ops_behind(network, spec, training=True) != ops_behind(network, spec, training=False):
            self.refuse(
                "Evolution never calls its network in training mode, so dropout would be off and"
                " batch normalisation would keep its first statistics. Use layer normalisation."
            )

    def _actions(self, outputs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if self._bounds is None:  # the Gumbel trick samples from the softmax
            return (outputs + rng.gumbel(size=outputs.shape)).argmax(axis=1)
        return np.clip(outputs, *self._bounds)

    def _perturb(self) -> None:
        count = self.num_envs // 2 if self.mirrored else self.num_envs
        for weight, members in zip(self.network.trainable_variables, self.members, strict=True):
            noise = tf.random.normal([count, *weight.shape])
            noise = tf.concat([noise, -noise], axis=0) if self.mirrored else noise
            members.assign(weight + self.sigma * noise)

    def _population(self, observations: tf.Tensor) -> tf.Tensor:
        fixed = [variable.value for variable in self.network.non_trainable_variables]

        def member(inputs: tuple[list[tf.Tensor], tf.Tensor]) -> tf.Tensor:
            weights, observation = inputs
            return self.network.stateless_call(weights, fixed, observation[None])[0][0]

        return tf.vectorized_map(member, ([tf.identity(m) for m in self.members], observations))

    def _ascend(self, scores: tf.Tensor) -> None:
        weights = self.network.trainable_variables
        gradients = [
            -ascent_direction(scores, (members - weight) / self.sigma, self.sigma)
            for weight, members in zip(weights, self.members, strict=True)
        ]
        self.optimizer.apply(gradients, weights)

    def _build(self) -> None:
        population = self._observation_spec(self.num_envs)
        self._run_perturb = self.compile(self._perturb)
        self._run_population = self.compile(self._population, population, xla=True)
        self._run_network = self.compile(
            lambda x: self.network(x), self._observation_spec(), xla=True
        )
        self._run_ascend = self.compile(self._ascend, tf.TensorSpec([self.num_envs]))
