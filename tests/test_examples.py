"""The variants in `examples/`, against numbers that are worked by hand."""

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from agents import ConfigError, DQNAgent, Observations, Transitions
from examples.averaged_dqn import AveragedAgent
from examples.averaged_weights import AveragedWeightsAgent
from examples.backward import BackwardAgent
from examples.hindsight import HindsightAgent
from examples.retrace import RetraceAgent
from tests.processes import ROOT, Command, outcome
from tests.support import TINY_DQN, batch, linear_agent, linear_network, train_well, vector_task


def test_averaged_dqn_takes_the_best_legal_mean_of_the_last_targets():
    task = vector_task(actions=3, action_mask="mask")
    agent = linear_agent(AveragedAgent, [0, 0, 0], [90, 90, 90], task=task, num_targets=3)
    for values in ([70, 70, 70], [9, 1, 50], [0, 4, 50], [0, 7, 50]):
        agent.online_network.set_weights([np.zeros((2, 3)), np.array(values)])
        agent.run_sync()
    agent.online_network.set_weights([np.zeros((2, 3)), np.array([80, 0, 0])])
    legal = [[True, True, False], [True, True, True], [True, True, True]]
    targets = agent._target(batch([0, 0, 0], [1, 1, 1], [0.5, 0.5, 0], next_legal=legal))
    # The last three average (3, 4, 50). The mean of their best legal values would be 20 / 3.
    np.testing.assert_allclose(targets, [1 + 0.5 * 4, 1 + 0.5 * 50, 1])
    with pytest.raises(ConfigError, match="use_target_network"):
        linear_agent(AveragedAgent, [0, 0], [0, 0], use_target_network=False)


@pytest.mark.parametrize(
    ("terminated", "expected"), [(False, [379 / 96, 139 / 24, 7.5]), (True, [3.875, 5.5, 4])]
)
def test_retrace_cuts_its_traces_and_stops_where_the_episode_does(terminated, expected):
    agent = linear_agent(
        RetraceAgent, [1, 0, 9], [4, 8, 100], task=vector_task(actions=3, action_mask="mask"),
        lam=0.5, length=4, epsilon=0.5, gamma=0.5, epsilon_fn=lambda *_, **__: 0.5,
    )  # fmt: skip
    ids, zeros, infos = np.array([0]), np.zeros((1, 2), np.float32), [{"mask": [1, 1, 0]}]
    # μ is (3/4, 1/4, 0), from the online network, and π is (1/4, 3/4, 0), from the target's.
    for action, reward, last in ((0, 1, False), (1, 2, False), (0, 4, True), (1, 999, True)):
        while agent.act(Observations(ids, zeros, infos=infos))[0] != action:
            pass
        ends = (last and terminated, last and not terminated, last)
        fields = (action, float(reward), zeros[0], *ends)
        agent.observe(Transitions(ids, zeros, *(np.array([x]) for x in fields), infos=infos))
    slots = np.arange(3)
    drawn = agent.replay.gather(slots)._replace(sequence=agent.replay.sequences(slots, 4))
    np.testing.assert_allclose(drawn.extras["mu"], [0.75, 0.25, 0.75])
    # E_π Q = 7. The traces are λ min(1, 3) = 1/2 at step 1, and λ / 3 = 1/6 at step 2.
    # G2 = 4 + 7/2, or 4 at a termination. G1 = 2 + 7/2 + (G2 - 4) / 12.
    # G0 = 1 + 7/2 + (G1 - 8) / 4. The reward of 999 belongs to the next episode.
    np.testing.assert_allclose(agent._target(drawn.map(tf.constant)), expected, rtol=1e-6)


@pytest.mark.parametrize("setting", [{"update_horizon": 3}, {"softmax_temperature": 1.0}])
def test_retrace_refuses_what_would_make_its_traces_wrong(setting):
    with pytest.raises(ConfigError, match=next(iter(setting))):
        linear_agent(RetraceAgent, [0, 0], [0, 0], **setting)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["averaged_dqn", "retrace"])
def test_the_check_passes(name, tmp_path):
    flags = [f"--gin_files={ROOT}/examples/{name}.gin", "--gin_bindings=Runner.threads = 1"]
    result = Command("check", flags, tmp_path).wait(300)
    assert result.status == 0, result.stdout + result.stderr
    skipped = name == "retrace"  # which acts in Python, and so has only one loop
    assert f"{12 - skipped} passed, 0 failed, {skipped:d} skipped." in result.stdout


def bits(*rows):
    return np.float32([[int(bit) for bit in row] for row in rows])


def test_hindsight_stores_what_would_have_happened_and_earns_no_updates():
    parts = spaces.Dict({key: spaces.MultiBinary(2) for key in ("achieved_goal", "desired_goal")})
    task = vector_task(4, dict_space=parts, num_envs=2)
    agent = HindsightAgent(task, network=linear_network, gamma=0.5, goals=20)
    no = np.zeros(2, bool)
    # The second environment goes 00, 10, 00, and never reaches 11. The first has not ended.
    for before, after, over in (("0011", "1011", False), ("1011", "0011", True)):
        seen, then, ends = bits("0101", before), bits("0101", after), np.array([False, over])
        agent.observe(
            Transitions(np.arange(2), seen, np.zeros(2, int), -np.ones(2), then, no, ends, ends)
        )
    agent.learn()
    assert (len(agent.replay), agent.steps) == (4 + 2 * 20, 4)
    stored = agent.replay.gather(np.arange(4, 44))
    rows = np.c_[stored.observations, stored.next_observations, stored.rewards, stored.discounts]
    assert set(map(tuple, rows.tolist())) == {
        (0, 0, 1, 0, 1, 0, 1, 0, 0, 0),  # the goal 10, reached
        (0, 0, 0, 0, 1, 0, 0, 0, -1, 0.5),  # the goal 00, not yet
        (1, 0, 0, 0, 0, 0, 0, 0, 0, 0),
    }
    with pytest.raises(ConfigError, match="no part 'goal'.*achieved_goal"):
        task.columns("goal")


def test_own_steps_share_a_return_only_where_they_follow_each_other():
    agent = linear_agent(DQNAgent, [0, 0], [0, 0], gamma=0.5, update_horizon=3)
    no, seen, then = np.zeros(3, bool), bits("00", "01", "11"), bits("01", "10", "00")
    steps = Transitions(no, seen, np.zeros(3, int), np.array([1, 2, 4]), then, no, no, no)
    agent.add_transitions(steps)
    stored = agent.replay.gather(np.arange(3))
    assert (stored.rewards.tolist(), stored.discounts.tolist()) == ([2, 2, 4], [0.25, 0.5, 0.5])
    with pytest.raises(ConfigError, match=r"learn_from was given observations as .*\(3, 2\)"):
        agent.learn_from(stored)


def test_the_backward_update_carries_a_last_reward_to_the_first_step():
    agent = linear_agent(BackwardAgent, [0, 0], [2, 4], batch_size=2, gamma=0.5, beta=0.5)
    zero = np.zeros(2, np.float32)
    for action, reward, over in ((0, 0, False), (1, 0, False), (0, 16, True)):
        agent.replay.add(0, zero, action, reward, zero, over)
        agent.replay.add(1, zero + 1, 1, 99, zero + 1)  # another episode lies between
    # y2 = 16. y1 = max((2 + 16) / 2, 4) / 2 = 4.5. y0 = max(2, (4 + 4.5) / 2) / 2 = 2.125.
    steps = agent.backwards(agent.replay.episode(2))
    assert (steps.rewards.tolist(), steps.actions.tolist()) == ([16, 4.5, 2.125], [0, 1, 0])
    agent.run_update()
    assert (agent.updates, len(agent.waiting.rewards)) == (1, 1)


def test_evaluation_acts_on_the_averaged_weights():
    settings = {"epsilon_fn": lambda *_: 0.0, "epsilon_eval": 0.0, "decay": 0.75}
    agent = linear_agent(AveragedWeightsAgent, [0, 4], [0, 0], **settings)
    agent.averaged.set_weights([np.zeros((2, 2)), np.array([8, 0])])
    agent.learn_from(batch([1], [4], [0]).map(np.array))  # with no error, so no weight moves
    np.testing.assert_allclose(agent.averaged.get_weights()[1], [6, 1])
    seen = np.zeros((1, 2), np.float32)
    assert agent.policy(np.random.default_rng(0))(seen) == 0
    assert agent.act(Observations(np.arange(1), seen)) == 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["hindsight", "backward", "averaged_weights"])
def test_an_example_resumes_exactly(name, tmp_path):
    short = (*TINY_DQN, "cosine_decay.decay_updates = 100")
    for folder, count in (("whole", 2), ("parts", 1), ("parts", 2)):
        length = f"Runner.num_iterations = {count}"
        train_well(ROOT / f"examples/{name}.gin", tmp_path / folder, *short, length)
    assert outcome(tmp_path / "parts") == outcome(tmp_path / "whole")
