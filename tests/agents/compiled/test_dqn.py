"""The DQN family in the compiled loop, against the recording from Dopamine and by hand."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from agents import DQNAgent, Observations, Task
from agents.compiled.choice import for_training, obstacle
from agents.graph.lowering import as_matrix_products
from runners.environments.tensor import TensorEnvironment
from runners.run.program import Program
from tests.agents.dqn.test_traces import RECORDING, recorded_agent
from tests.support import linear_agent, slow_but_for, transitions, vector_task


class Still(TensorEnvironment):
    """Always the same observation and reward."""

    def __init__(self, observation, reward):
        self.observation, self.reward = np.float32(observation), reward
        self.observation_space = spaces.Box(-9, 9, self.observation.shape)

    def reset(self, random):
        return tf.zeros(random.shape[0])

    def step(self, state, actions, random):
        return state, state + self.reward, state > 0

    def observe(self, state):
        return tf.stack([self.observation] * state.shape[0])


def program_of(agent, env, ticks, max_steps=10**6):
    program = Program(env, for_training(agent, ticks), max_steps, clip_rewards=False)
    program.seed(0)
    program.reset()
    return program


class FirstAction(DQNAgent):
    def _act_op(self, turn):
        return tf.zeros_like(turn.env_ids)


@pytest.mark.parametrize("name", slow_but_for(RECORDING["traces"], "fb"))
def test_it_reproduces_the_traces(name):
    agent, settings = recorded_agent(name, [FirstAction]), RECORDING["settings"]
    program = program_of(agent, Still(settings["observation"], settings["reward"]), ticks=9)
    for ticks in (1, 9, 5, 9, 2, 9, 9, 7, 8):
        program.advance(ticks)
        for role in ("online", "target"):
            q = getattr(agent, f"{role}_network")(np.float32([settings["observation"]]))[0]
            expected = RECORDING["traces"][name][f"{role}_q"][agent.steps]
            np.testing.assert_allclose(q, expected, rtol=0, atol=1e-4)


def test_a_convolutional_network_learns_what_it_does_in_the_python_loop():
    def network(num_actions, observation_shape):
        layers = keras.layers.Conv2D(2, 2), keras.layers.MaxPooling2D(2), keras.layers.Flatten()
        return keras.Sequential([keras.Input(observation_shape), *layers, keras.layers.Dense(1)])

    board = np.random.default_rng(0).random((3, 3, 1), np.float32)
    task = Task(spaces.Box(-9, 9, board.shape), spaces.Discrete(1))
    settings = {"network": network, "task": task, "min_replay_history": 2, "update_period": 1}
    python, compiled = DQNAgent(**settings), DQNAgent(**settings)
    start = python.online_network.get_weights()
    for agent in (python, compiled):
        agent.online_network.set_weights(start)
        agent.target_network.set_weights(start)
        agent.build()
    step = transitions([0], 0, 1)._replace(observations=board[None], next_observations=board[None])
    for _ in range(8):
        python.act(Observations(np.arange(1), board[None]))
        python.observe(step)
        python.learn()
    program_of(compiled, Still(board, 1.0), ticks=8).advance(8)
    weights = (agent.online_network.get_weights() for agent in (python, compiled))
    for first, expected, found in zip(start, *weights, strict=True):
        assert abs(expected - first).max() > 1e-4
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-6)


class Noting(DQNAgent):
    """Folds the counts of each call of each hook into one number."""

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.folded = tf.Variable(0, dtype=tf.int64)

    def _note(self, kind):
        seen = kind + 10 * (self.steps + 1000 * (self.updates + 1000 * self.syncs))
        self.folded.assign((31 * self.folded + seen) % 1_000_000_007)

    def _act_op(self, turn):
        if turn.training:
            self._note(1)
        return super()._act_op(turn)

    def _store_op(self, transitions):
        self._note(2)
        return transitions

    def _before_train_op(self):
        self._note(3)
        self.every(5, lambda: self._note(4), of="steps")
        self.log("Mine/Steps", self.steps)

    def _sync_op(self):
        self._note(5)


def test_every_hook_runs_in_the_order_and_with_the_counts_of_the_python_loop():
    settings = {"min_replay_history": 7, "update_period": 2, "target_update_period": 5}
    settings |= {"gradient_steps": 2, "task": vector_task(actions=1, num_envs=3)}
    python, compiled = (linear_agent(Noting, [0], [0], **settings) for _ in range(2))
    for _ in range(11):
        python.act(Observations(np.arange(3), np.zeros((3, 2), np.float32)))
        python.observe(transitions([0, 0], 0, 1, count=3))
        python.learn()
    program = program_of(compiled, Still([0, 0], 1.0), ticks=6, max_steps=4)
    ended = [*program.advance(6)[1], *program.advance(5)[1]]
    assert (compiled.steps, compiled.updates, compiled.syncs) == (33, 2 * 13, 5)
    assert int(compiled.folded) == int(python.folded)
    assert compiled.metrics() == pytest.approx(python.metrics(), rel=1e-5)
    steps = [10, 11, 12, 4, 5, 6]  # each counted from the start of its chunk
    assert ended == [(step, (i % 3, 4.0, 4, {})) for i, step in enumerate(steps)]


def test_what_stands_in_the_way_is_named():
    class InPython(DQNAgent):
        def _after_each_update(self):
            pass

    class Printing(DQNAgent):
        def _sync_op(self):
            tf.print("synced")

    assert [
        obstacle(linear_agent(cls, [0], [0]), True) for cls in (InPython, Printing, DQNAgent)
    ] == [
        "InPython._after_each_update runs in Python",
        "in _sync_op, XLA cannot compile its PrintV2 op",
        None,
    ]


@pytest.mark.parametrize("padding", ["same", "valid"])
def test_a_convolution_as_a_product_has_the_same_values_and_gradients(padding):
    layers = [keras.layers.Conv2D(3, (2, 3), padding=padding), keras.layers.MaxPooling2D((5, 6))]
    model = keras.Sequential([keras.Input((5, 6, 2)), *layers[: 1 + (padding == "same")]])
    images = np.random.default_rng(0).normal(size=(2, 5, 6, 2)).astype(np.float32)

    def results():
        with tf.GradientTape() as tape:
            values = model(images) ** 2
        return [values, *tape.gradient(values, model.weights)]

    expected = results()
    with as_matrix_products():
        graph = tf.function(results).get_concrete_function()
    assert not {"Conv2D", "MaxPool"} & {op.type for op in graph.graph.get_operations()}
    for a, b in zip(graph(), expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-4)
