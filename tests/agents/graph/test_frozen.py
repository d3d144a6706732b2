"""What a traced hook has read either takes effect when it changes, or refuses to change."""

import dataclasses
import random
import sys
import types

import keras
import numpy as np
import pytest
import tensorflow as tf

from agents import DQNAgent
from agents.errors import FrozenError
from agents.optimizers import FusedAdam
from runners.storage.tracker import Tracker
from tests.support import linear_agent, transitions

BONUS = 0.0
SHARED = types.SimpleNamespace(bonus=0.0)


@dataclasses.dataclass
class Knob:
    bonus: float = 0.0
    turns: int = 0

    def turn(self):
        self.bonus += 1


class Reader(DQNAgent):
    on_the_class = 0.0

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.bonus, self.unread, self.knob, self.shared = 0.0, 0, Knob(), SHARED
        self.space, self.array = types.SimpleNamespace(bonus=0.0), np.zeros(2, np.float32)
        self.table = {"rows": [0.0, Knob()], "variable": tf.Variable(0.0)}

    def _target(self, batch):
        rows = self.table["rows"]
        own = self.bonus + self.knob.bonus + self.space.bonus + self.array[0] + rows[0]
        outside = BONUS + self.on_the_class + self.shared.bonus
        return super()._target(batch) + own + outside + rows[1].bonus + self.table["variable"]


def learning(cls=Reader, **settings):
    agent = linear_agent(cls, [0], [0], **{"optimizer": FusedAdam} | settings)
    agent.observe(transitions([0, 0], 0, 1))
    return agent


@pytest.fixture(scope="module")
def agent():
    return learning()


@pytest.mark.parametrize(
    ("line", "path"),
    [
        ("self.bonus += 1", "self.bonus"),
        ("self.double = True", "self.double"),
        ("self.on_the_class = 1.0", "self.on_the_class"),
        ("self.knob.bonus = 1.0", "self.knob.bonus"),
        ("self.space.bonus -= 1", "self.space"),
        ("self.array[0] = 1", "self.array"),
        ("self.array *= 2", "self.array"),
        ("self.table['rows'][0] = 1.0", "self.table"),
        ("self.table['rows'].append(1)", "self.table"),
        ("self.table['rows'][1].bonus = 1.0", "self.table['rows'][1].bonus"),
        ("self.optimizer.beta1 = 0.5", "self.optimizer.beta1"),
        ("self.replay.batch_size = 2", "self.replay.batch_size"),
        ("self.online_network = self.new_network()", "self.online_network"),
        ("self.online_network.layers[0].trainable = False", "trainable"),
        ("self.online_network.layers[0].activation = keras.ops.tanh", "activation"),
    ],
)
def test_a_change_is_refused_at_its_line(agent, line, path):
    with pytest.raises(FrozenError) as refusal:
        exec(compile(f"\n{line}", "mine.py", "exec"), {"self": agent, "keras": keras})
    assert str(refusal.value).startswith("mine.py:2:") and f"{path}, but" in str(refusal.value)
    agent.run_update()  # nothing has changed


def test_an_object_cannot_change_itself_either(agent):
    with pytest.raises(FrozenError, match=r"turn changes self\.knob\.bonus"):
        agent.knob.turn()


def test_what_no_hook_read_is_free_and_so_is_the_same_value(agent):
    agent.unread, agent.epsilon_train, agent.knob.turns, agent.bonus = 1, 0.5, 1, 0
    doubled = agent.array * 2
    doubled[0] = 1
    agent.run_update()
    assert type(agent) is Reader and agent.knob == Knob(0.0, 1) and type(doubled) is np.ndarray


@pytest.mark.parametrize(
    ("holder", "name", "path"),
    [
        (sys.modules[__name__], "BONUS", "BONUS"),
        (Reader, "on_the_class", "self.on_the_class"),
        (SHARED, "bonus", "self.shared"),
    ],
)
def test_a_change_outside_the_agent_is_refused_before_the_next_call(
    agent, monkeypatch, holder, name, path
):
    monkeypatch.setattr(holder, name, 1.0)
    with pytest.raises(FrozenError, match=f"changed {path}, but _train_op is traced"):
        agent.run_update()


def test_a_resume_fills_the_variables_and_leaves_the_rest_frozen(agent):
    tracker = Tracker(agent, "agent")
    saved = tracker.capture()
    agent.table["variable"].assign(5.0)
    tracker.restore(saved, settings_changed=False)
    agent.run_update()
    assert agent.table["variable"] == 0
    for frozen in (agent.array, agent.table["rows"]):
        with pytest.raises(FrozenError):
            frozen[0] = 1


@pytest.mark.parametrize(
    ("change", "name"),
    [
        (lambda self: setattr(self, "weight", 0.9 * self.weight), "self.weight"),
        (lambda self: self.rng.random(), "self.rng"),
        (lambda self: np.random.random(), "The generator of np.random"),
        (lambda self: random.random(), "The generator of random"),
    ],
)
def test_a_change_that_would_be_made_only_once_is_refused(change, name):
    class Once(DQNAgent):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            self.weight = 1.0

        def _sync_op(self):
            change(self)

    with pytest.raises(FrozenError, match=f"^{name} changes while _sync_op is traced"):
        learning(Once)


@pytest.mark.parametrize("optimizer", [lambda: FusedAdam(0.5), lambda: keras.optimizers.Adam(0.5)])
def test_a_new_learning_rate_takes_effect(optimizer):
    # With a constant gradient, each step of Adam is its rate.
    agent, biases = learning(DQNAgent, optimizer=optimizer, gamma=0.0), []
    agent.observe(transitions([0, 0], 0, 99))
    for share in (1, 0.5, 0):
        agent.optimizer.learning_rate = share * agent.optimizer.learning_rate
        agent.replay.sampler.sample = lambda *_: (np.array([1]), np.ones(1, np.float32))
        agent.run_update()
        biases.append(agent.online_network.get_weights()[1][0])
    assert biases == pytest.approx([0.5, 0.75, 0.75], abs=1e-4)
