import keras
import numpy as np
import pytest
import tensorflow as tf

from agents import DQNAgent, Observations
from agents.schedules import constant_epsilon
from tests.support import build, linear_agent, slow_but_for, transitions

ZERO = np.zeros((1, 2), np.float32)


@pytest.mark.parametrize("variant", slow_but_for(["DQNAgent", "FBAgent", "MIIMAgent"], "FBAgent"))
def test_the_numpy_copy_of_a_small_network_never_lags(variant):
    bindings = [f"create_agent.agent = @{variant}", "DQNAgent.min_replay_history = 0"]
    bindings += ["DQNAgent.target_update_period = 5", "DQNAgent.update_period = 3"]
    agent = build("d3qn.gin", *bindings, "FusedAdam.learning_rate = 0.05").agent
    assert agent._action_values._copy is not None
    x = np.random.default_rng(0).normal(size=(3, 4)).astype(np.float32)
    for _ in range(20):
        agent.observe(transitions(x[0], 1, 1))
        agent.learn()
        quick = agent._action_values.in_training(x, None)
        np.testing.assert_allclose(quick, agent.online_network(x), atol=1e-5)
    assert not agent._action_values._shared  # or it would be read again at every step


def test_acting_sees_weights_that_a_python_hook_moved():
    class Flipping(DQNAgent):
        def _train_step(self):
            self.online_network.weights[1].assign([self.steps % 2, 0.5])

    agent = linear_agent(Flipping, [0, 0], [0, 0], epsilon_fn=constant_epsilon, epsilon_train=0.0)
    actions = []
    for _ in range(4):
        agent.observe(transitions([0, 0], 0, 0))
        agent.learn()
        actions += agent.act(Observations(np.arange(1), ZERO)).tolist()
    assert actions == [0, 1, 0, 1]


def setter(kind, network):
    bias = network.weights[1]
    spec = tf.TensorSpec([2])
    return {
        "set_weights": lambda: lambda x: network.set_weights([np.zeros((2, 2)), x.numpy()]),
        "keras": lambda: bias.assign,
        "tensorflow": lambda: lambda x: bias.value.assign_add(x - bias.value),
        "slice": lambda: bias.value[:].assign,
        "optimizer": lambda: lambda x: keras.optimizers.SGD(1.0).apply([bias - x], [bias]),
        "graph": lambda: tf.function(lambda x: bias.assign(x)).get_concrete_function(spec),
    }[kind]()


@pytest.mark.parametrize(
    "kind", ["set_weights", "keras", "tensorflow", "slice", "optimizer", "graph"]
)
def test_acting_sees_weights_that_were_set_from_outside(kind):
    agent = linear_agent(DQNAgent, [0, 0], [0, 0], epsilon_fn=constant_epsilon, epsilon_train=0.0)
    set_bias = setter(kind, agent.online_network)
    for best in (1, 0, 1):
        set_bias(tf.one_hot(best, 2))
        assert agent.act(Observations(np.arange(1), ZERO)).tolist() == [best]


def test_acting_on_unchanged_weights_makes_no_call_into_tensorflow():
    agent = linear_agent(DQNAgent, [0, 1], [0, 0], epsilon_fn=constant_epsilon, epsilon_train=0.0)
    agent.act(Observations(np.arange(1), ZERO))
    agent._action_values._read_weights = pytest.fail
    assert agent.act(Observations(np.arange(1), ZERO)).tolist() == [1]
