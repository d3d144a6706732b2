"""Traces a user's tensor environment, and refuses one that breaks the contract."""

import re
from typing import Any

import numpy as np
import tensorflow as tf
from gymnasium import spaces

from agents.errors import ConfigError
from runners.environments.tensor.base import TensorEnvironment

_IMPURE_OP = re.compile(r"Random.*|Rng.*|TruncatedNormal|Multinomial|Assign.*VariableOp")


class Traces:
    """Functions of a fixed number of copies, traced with AutoGraph.

    Attributes:
      reset: random -> state, observations.
      step: state, actions, random -> state, observations, rewards, terminated.
    """

    def __init__(self, env: TensorEnvironment, copies: int) -> None:
        self._env, self._copies, self._name = env, copies, type(env).__name__
        self._require_spaces()

        def reset(random: tf.Tensor) -> Any:
            state = env.reset(random)
            return state, env.observe(state)

        def step(state: Any, actions: tf.Tensor, random: tf.Tensor) -> Any:
            result = env.step(state, actions, random)
            if not isinstance(result, tuple) or len(result) != 3:
                return None
            return result[0], env.observe(result[0]), result[1], result[2]

        random, actions = tf.TensorSpec([copies, env.draws]), tf.TensorSpec([copies], tf.int32)
        with tf.device("CPU"):
            self.reset = tf.function(reset).get_concrete_function(random)
            state, observations = self.reset.structured_outputs
            self._require_first(state, observations)
            specs = tf.nest.map_structure(lambda x: tf.TensorSpec(x.shape, x.dtype), state)
            self.step = tf.function(step).get_concrete_function(specs, actions, random)
        self._require_next(state, self.step.structured_outputs)

    def require_pure(self) -> None:
        """A random op would not replay, and a number from NumPy would be drawn only once."""
        impure = [node.op for node in self._nodes() if _IMPURE_OP.fullmatch(node.op)]
        if impure or self._constants() != Traces(self._env, self._copies)._constants():
            cause = f"uses the op {impure[0]}" if impure else "differs from one trace to the next"
            raise ConfigError(
                f"{self._name} {cause}. Take random numbers only from the argument `random`, of"
                " which there are `draws`, and keep what changes in the state."
            )

    def _nodes(self) -> list[Any]:
        graphs = [function.graph.as_graph_def() for function in (self.reset, self.step)]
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

    def _require_first(self, state: Any, observations: Any) -> None:
        for part in tf.nest.flatten(state):
            known = isinstance(part, tf.Tensor) and part.shape.is_fully_defined()
            if not known or part.shape[:1] != [self._copies]:
                raise ConfigError(
                    f"For N = {self._copies}, {self._name}.reset gives a state with {_form(part)}."
                    " Make each part a tensor of a fixed shape, [N, ...]. N is random.shape[0]."
                )
        box = self._env.observation_space
        self._require("observe gives", observations, box.dtype, box.shape)

    def _require_next(self, state: Any, outputs: Any) -> None:
        if outputs is None:
            raise ConfigError(f"{self._name}.step must return (state, rewards, terminated).")
        before, after = (tf.nest.map_structure(_form, each) for each in (state, outputs[0]))
        if before != after:
            raise ConfigError(
                f"For N = {self._copies}, {self._name}.reset gives the state {before}, and step"
                f" gives {after}. Make the two agree."
            )
        self._require("step gives as rewards", outputs[2], tf.float32)
        self._require("step gives as terminated", outputs[3], tf.bool)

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
    batch = Traces(env, copies)

    def agree(name: str, *inputs: Any) -> tuple[bool, Any]:
        together = getattr(batch, name)(*inputs)
        alone = [
            getattr(single, name)(*tf.nest.map_structure(lambda x, i=i: x[i : i + 1], inputs))
            for i in range(copies)
        ]
        parts = zip(*map(tf.nest.flatten, (together, *alone)), strict=True)
        same = (np.allclose(a, np.concatenate(b), 1e-4, 1e-5, equal_nan=True) for a, *b in parts)
        return all(same), together

    state = None
    for _ in range(30):
        random = tf.constant(generator.random((copies, env.draws), np.float32))
        actions = tf.constant(generator.integers(env.action_space.n, size=copies, dtype=np.int32))
        same, outputs = (
            agree("reset", random) if state is None else agree("step", state, actions, random)
        )
        if not same:
            return False
        ended = state is not None and np.any(outputs[3])
        state = None if ended else outputs[0]
    return True
