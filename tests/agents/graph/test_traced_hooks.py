"""Counts, periods, acting and storing inside the graph."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from agents import ConfigError, DQNAgent, Observations
from agents.deterministic import Deterministic
from agents.schedules import constant_epsilon
from tests.support import batch, linear_agent, transitions

ZERO = np.zeros((1, 2), np.float32)
GREEDY = {"epsilon_fn": constant_epsilon, "epsilon_train": 0.0, "epsilon_eval": 0.0}


def test_a_hook_reads_the_counts_and_does_something_every_k_of_them():
    class Counting(DQNAgent):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            self.digits = [keras.Variable(0, dtype="int64", trainable=False) for _ in range(2)]

        def _before_train_op(self):
            by_update, by_step = self.digits
            self.every(3, lambda: by_update.assign(100 * by_update + self.updates + 1))
            self.every(10, lambda: by_step.assign(100 * by_step + self.steps), of="steps")

    agent = linear_agent(Counting, [0], [0], min_replay_history=0, update_period=4)
    agent.observe(transitions([0, 0], 0, 1, count=32))
    agent.learn()
    # Updates 0 to 7 come at steps 4 to 32. The first after steps 10, 20 and 30 are at 12, 20, 32.
    assert [int(each) for each in agent.digits] == [1_04_07, 12_20_32]


def test_a_hook_with_a_branch_is_traced_once_and_an_error_is_raised_once():
    calls = []

    class Branching(DQNAgent):
        def _sync_op(self):
            calls.append("branch")
            if self.syncs > 0:
                super()._sync_op()

    class Failing(DQNAgent):
        def _sync_op(self):
            calls.append("fail")
            raise KeyError("mine")

    agent, targets = linear_agent(Branching, [1], [0]), []
    for _ in range(2):
        agent.run_sync()
        targets.append(agent.target_network.get_weights()[1][0])
    with pytest.raises(KeyError, match="mine"):
        linear_agent(Failing, [1], [0])
    assert (calls, targets) == (["branch", "fail"], [0, 1])


class Restless(DQNAgent):
    """Never takes the same action twice in a row, and stores what it took before."""

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.add_state("last", np.int32(-1))
        self.replay.add_extra("last", dtype=np.int32)
        self.replay.add_extra("twice")

    def _act_op(self, turn):
        turn.extras["last"] = turn.state["last"]
        turn.q_values -= 100 * tf.one_hot(turn.state["last"], self.num_actions)
        turn.state["last"] = super()._act_op(turn)
        return turn.state["last"]

    def _store_op(self, transitions):
        transitions.extras["twice"] = 2 * transitions.extras["last"]
        bonus = tf.cast(self.steps, tf.float32)
        return super()._store_op(transitions._replace(rewards=transitions.rewards + bonus))


def play(actor, firsts):
    return [actor(Observations(np.arange(1), ZERO, np.array([first])))[0] for first in firsts]


def test_acting_and_storing_run_in_training_evaluation_and_an_export():
    agent = linear_agent(Restless, [1, 3, 2], [0, 0, 0], **GREEDY)
    firsts, expected = [True, False, False, True], [1, 2, 1, 1]
    for first, action in zip(firsts, expected, strict=True):
        assert play(agent.act, [first]) == [action]
        agent.observe(transitions([0, 0], action, 10))
        agent.learn()
    stored = agent.replay.gather(np.arange(4))
    assert stored.rewards.tolist() == [10, 11, 12, 13]
    assert stored.extras["twice"].tolist() == [-2, 2, 4, -2]
    assert play(agent.policy(agent.rng).act, firsts) == expected
    assert play(Deterministic(agent).act, firsts) == expected


@pytest.mark.parametrize(("epsilon", "shares"), [(0.0, [0, 0, 1]), (0.6, [0.2, 0.2, 0.6])])
def test_the_traced_choice_goes_by_what_a_python_hook_set(epsilon, shares):
    class Both(DQNAgent):
        def _actions_for(self, turn):
            turn.epsilon, turn.q_values = epsilon, np.tile([0, 0, 1], (len(turn.env_ids), 1))
            return super()._actions_for(turn)

        def _act_op(self, turn):
            return super()._act_op(turn)

    agent = linear_agent(Both, [9, 0, 0], [0, 0, 0])
    actions = agent.act(Observations(np.arange(4000), np.zeros((4000, 2), np.float32)))
    assert np.bincount(actions) / 4000 == pytest.approx(shares, abs=0.03)


def test_an_extra_that_no_hook_sets_is_still_missed():
    class Forgetful(Restless):
        def _store_op(self, transitions):
            return transitions

    agent = linear_agent(Forgetful, [1], [0])
    play(agent.act, [True])
    with pytest.raises(ConfigError, match="lacks its extra 'twice'"):
        agent.observe(transitions([0, 0], 0, 0))


def test_nest_sees_a_batch_and_transitions_whole():
    steps = batch([0], [1], [1], mask=[2.0])
    halved = tf.nest.map_structure(lambda x: x // 2, steps._replace(sequence=steps))
    assert (halved.extras["mask"], halved.sequence.extras["mask"]) == (1, 1)
    given = transitions([0, 0], 0, 1)._replace(extras={"mask": np.ones(1)})
    assert len(tf.nest.flatten(given)) == 8 + 1
