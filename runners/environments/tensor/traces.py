"""Traces a user's tensor environment, and refuses one that breaks the contract."""

import re
from typing import Any

import numpy as np
import tensorflow as tf
from gymnasium import spaces

from agents.errors import ConfigError
from agents.graph import xla
from agents.graph.internals import launcher
from runners.environments.tensor.base import TensorEnvironment

_IMPURE_OP = re.compile(r"Random.*|Rng.*|TruncatedNormal|Multinomial|Assign.*VariableOp")


class Traces:
    """Functions of a fixed number of copies, traced with AutoGraph, from arrays to arrays.

    Attributes:
      reset: [random] -> [observations, *state].
      step: [actions, random, *state] -> [rewards, terminated, observations, *state].
      structure: the nest that the state was flattened from.
    """

    def __init__(self, env: TensorEnvironment, copies: int) -> None:
        self._env, self._copies, self._name = env, copies, type(env).__name__
        self._require_spaces()

        def reset(random: tf.Tensor) -> Any:
            with tf.device("CPU"):
                state = env.reset(random)
                return env.observe(state), state

        def step(actions: tf.Tensor, random: tf.Tensor, state: Any) -> Any:
            with tf.device("CPU"):
                result = env.step(state, actions, random)
                if not isinstance(result, tuple) or len(result) != 3:
                    return None
                return result[1], result[2], env.observe(result[0]), result[0]

        random, actions = tf.TensorSpec([copies, env.draws]), tf.TensorSpec([copies], tf.int32)
        first = tf.function(reset).get_concrete_function(random)
        self._require_first(*first.structured_outputs)
        self.structure = tf.nest.map_structure(
            lambda part: tf.TensorSpec(part.shape, part.dtype), first.structured_outputs[1]
        )
        later = tf.function(step).get_concrete_function(actions, random, self.structure)
        self._require_next(later.structured_outputs)
        self._functions, self._graphs = (first, later), (first.graph, later.graph)
        self.reset, self.step = launcher(first), launcher(later)

    def require_pure(self) -> None:
        """A random op would not replay, and a number from NumPy would be drawn only once."""
        impure = [node.op for node in self._nodes() if _IMPURE_OP.fullmatch(node.op)]
        if impure or self._constants() != Traces(self._env, self._copies)._constants():
            cause = f"uses the op {impure[0]}" if impure else "differs from one trace to the next"
            raise ConfigError(
                f"{self._name} {cause}. Take random numbers only from the argument `random`, of"
                " which there are `draws`, and keep what changes in the state."
            )

    def require_xla(self) -> None:
        """Raises `xla.Obstacle`."""
        random = tf.TensorSpec([self._copies, self._env.draws + 1])  # an empty one is a constant
        reset, step = self._functions

        def both(random: tf.Tensor) -> Any:
            random = random[:, 1:]
            return step(tf.zeros([self._copies], tf.int32), random, reset(random)[1])[:3]

        concrete = tf.function(both, autograph=False).get_concrete_function(random)
        xla.launcher(concrete, [random], [np.zeros(random.shape, np.float32)])

    def _nodes(self) -> list[Any]:
        graphs = [graph.as_graph_def() for graph in self._graphs]
        inner = [node for each in graphs for f in each.library.function for node in f.node_def]
        return [*graphs[0].node, *graphs[1].node, *inner]

    def _constants(self) -> list[bytes]:
        return sorted(n.attr["value"].SerializeToString() for n in self._nodes() if n.op == "Const")

    def _require_spaces(self) -> None:
        box, actions = (getattr(self._env, f"{x}_space", None) for x in ("observation", "action"))
        if not (isinstance(box, spaces.Box) and box.shape and box.dtype in (np.float32, np.uint8)):
            raise ConfigError(
                f"{self._name}.observation_space is {box!r:.60}. Make it a Box of float32 or uint8,"
                " with at least one axis."
            )
        if not isinstance(actions, spaces.Discrete) or actions.start:
            raise ConfigError(
                f"{self._name}.action_space is {actions!r:.60}. Make it Discrete, from 0."
            )

    def _require_first(self, observations: Any, state: Any) -> None:
        for part in tf.nest.flatten(state):
            known = isinstance(part, tf.Tensor) and part.shape.is_fully_defined()
            if not known or part.shape[:1] != [self._copies]:
                raise ConfigError(
                    f"For N = {self._copies}, {self._name}.reset gives a state with {_form(part)}."
                    " Make each part a tensor of a fixed shape, [N, ...]. N is random.shape[0]."
                )
        box = self._env.observation_space
        self._require("observe gives", observations, box.dtype, box.shape)

    def _require_next(self, outputs: Any) -> None:
        if outputs is None:
            raise ConfigError(f"{self._name}.step must return (state, rewards, terminated).")
        before, after = (
            tf.nest.map_structure(_form, each) for each in (self.structure, outputs[3])
        )
        if before != after:
            raise ConfigError(
                f"For N = {self._copies}, {self._name}.reset gives the state {before}, and step"
                f" gives {after}. Make the two agree."
            )
        self._require("step gives as rewards", outputs[0], tf.float32)
        self._require("step gives as terminated", outputs[1], tf.bool)

    def _require(self, what: str, value: Any, dtype: Any, shape: tuple[int, ...] = ()) -> None:
        wanted = _form(tf.TensorSpec([self._copies, *shape], dtype))
        if _form(value) != wanted:
            raise ConfigError(
                f"For N = {self._copies}, {self._name}.{what} {_form(value)}. Make it {wanted}."
            )


def _form(value: Any) -> str:
    if isinstance(value, tf.Tensor | tf.TensorSpec) and value.shape.rank is not None:
        return f"{value.dtype.name} {value.shape.as_list()}"
    return f"{value!r:.60}"


def copies_are_independent(env: TensorEnvironment, single: Traces) -> bool:
    """Whether, in a short play, the copies of a batch each do what they do alone."""
    copies, generator = 3, np.random.default_rng(0)
    batch, state = Traces(env, copies), None
    for _ in range(100):
        random = generator.random((copies, env.draws), np.float32)
        actions = generator.integers(env.action_space.n, size=copies, dtype=np.int32)
        method, inputs = (
            ("reset", [random]) if state is None else ("step", [actions, random, *state])
        )
        together = getattr(batch, method)(inputs)
        for i in range(copies):
            alone = getattr(single, method)([each[i : i + 1] for each in inputs])
            for whole, part in zip(together, alone, strict=True):
                if not np.allclose(whole[i : i + 1], part, 1e-4, 1e-5, equal_nan=True):
                    return False
        ended = method == "step" and together[1].any()
        state = None if ended else together[-len(tf.nest.flatten(batch.structure)) :]
    return True
