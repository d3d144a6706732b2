"""What a choice of actions sees and remembers, and action masks."""

import gin
import gymnasium
import numpy as np
import pytest
import tensorflow as tf

import runners
from agents import ConfigError, DQNAgent, EZGreedyAgent, MunchausenAgent, Observations
from runners.environments.pool import EnvironmentPool
from runners.run.evaluation import Evaluation
from runners.run.stepping import train_step
from tests.support import batch, build, linear_agent, train_here, vector_task

TAXI = (
    "Runner.num_iterations = 1",
    "Runner.training_steps = 320",
    "Runner.evaluation_episodes = 1",
)


class Clock(gymnasium.Env):
    """Episodes of three steps. It reuses its `info`, in which action `time` is the illegal one."""

    observation_space = gymnasium.spaces.Box(-1, 1, (2,))
    action_space = gymnasium.spaces.Discrete(4)

    def __init__(self):
        self.info = {"time": 0, "mask": np.ones(4, np.int8)}

    def _at(self, time):
        self.info["time"], self.info["mask"][:] = time, np.arange(4) != time
        return np.zeros(2, np.float32)

    def reset(self, seed=None, options=None):
        return self._at(0), self.info

    def step(self, action):
        return self._at(self.info["time"] + 1), 1.0, False, self.info["time"] == 3, self.info


class Counting(DQNAgent):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.add_state("count", 10)
        self.replay.add_extra("seen", [3])

    def _actions_for(self, turn):
        times = [info["time"] for info in turn.infos] if "time" in turn.infos[0] else turn.first
        turn.extras["seen"] = np.stack([turn.state["count"], turn.first, times], axis=1)
        turn.state["count"] += 1
        super()._actions_for(turn)
        return turn.state["count"] % 2 if turn.legal is None else turn.legal.argmax(axis=1)

    def _prepare_transitions(self, transitions):
        times = np.array([info["time"] for info in transitions.infos])
        return transitions._replace(rewards=transitions.rewards + 100 * times)


def masked(cls, online, target=None, **settings):
    task = vector_task(actions=len(online), action_mask="mask", num_envs=2)
    return linear_agent(cls, online, target or online, task=task, **settings)


@pytest.mark.parametrize("workers", [1, 2])
def test_state_extras_rewards_and_masks_reach_the_batch(workers):
    agent, pool = masked(Counting, [0] * 4), EnvironmentPool(Clock, 2, (0,), 100, workers)
    pool.reset()
    for _ in range(4):
        train_step(agent, pool, [1])
    pool.close()
    stored = agent.replay.gather(np.arange(4))
    assert stored.extras["seen"].tolist() == [[10, 1, 0], [11, 0, 1], [12, 0, 2], [10, 1, 0]]
    assert stored.rewards.tolist() == [101, 201, 301, 101]
    assert stored.extras["legal"].argmin(axis=1).tolist() == [0, 1, 2, 0]
    assert stored.extras["next_legal"].argmin(axis=1).tolist() == [1, 2, 3, 1]


def test_an_evaluation_has_a_state_of_its_own_which_resumes():
    experiment = build("cartpole.gin")
    gin.clear_config()
    experiment.agent = agent = linear_agent(Counting, [0, 0], [0, 0], epsilon_eval=1.0)
    unbroken, resumed = (Evaluation(experiment, (0,), episodes=2) for _ in range(2))
    unbroken.pool.reset()
    for _ in range(3):
        unbroken.step()
    resumed.set_state(unbroken.get_state())
    resumed.step()
    assert resumed.get_state()["policy"]["count"].tolist() == [14, 14]
    assert not agent._env_memory.rows


@pytest.mark.parametrize("cls", [DQNAgent, EZGreedyAgent])
@pytest.mark.parametrize(("steps", "shares"), [(0, [0, 0.5, 0, 0.5]), (10**6, [0, 0, 0, 1])])
def test_exploration_and_the_greedy_choice_keep_to_the_mask(cls, steps, shares):
    agent, count = masked(cls, [9, 1, 9, 2], epsilon_train=0.0), 2000
    agent.steps = steps

    def act(mask):
        zeros = np.zeros((count, 2), np.float32)
        return agent.act(Observations(np.arange(count), zeros, infos=[{"mask": mask}] * count))

    assert np.bincount(act([0, 1, 0, 1])) / count == pytest.approx(shares, abs=0.04)
    assert not act([1, 0, 0, 0]).any()  # no hold outlasts its action's legality


@pytest.mark.parametrize(
    ("cls", "settings", "value"),
    [(DQNAgent, {}, 4), (DQNAgent, {"double": True}, 2), (MunchausenAgent, {"alpha": 0.0}, 4)],
)
def test_the_target_bootstraps_from_a_legal_action(cls, settings, value):
    agent = masked(cls, [9, 3, 1], [9, 2, 4], **settings)
    given = batch([1], [1], [0.5], legal=[[True] * 3], next_legal=[[False, True, True]])
    assert agent._target(given).numpy() == pytest.approx([1 + 0.5 * value])


def test_a_variant_that_would_miss_the_mask_is_refused_at_start_up():
    class PlainMaximum(DQNAgent):
        def _target(self, batch):
            return batch.rewards + tf.reduce_max(self.target_network(batch.next_observations), 1)

    class OwnPolicy(DQNAgent):
        def policy(self, rng):
            return lambda values: self.q_values(values).argmax(axis=1)

    for cls, fix in ((PlainMaximum, "legal_only"), (OwnPolicy, "Override _actions_for")):
        with pytest.raises(ConfigError, match=fix):
            masked(cls, [0, 0])
    with pytest.raises(ConfigError, match=r"Runner\.action_mask is for the DQN family"):
        build("pendulum.gin", "Runner.action_mask = 'mask'")


@pytest.mark.parametrize(
    ("info", "message"),
    [
        ({"legal": [1, 1]}, r"only the keys \['legal'\]"),
        ({"mask": [1]}, "Make it 2 values"),
        ({"mask": [0, -np.inf]}, "1 if it is legal"),
        ({"mask": [0, 0]}, "allows no action"),
    ],
)
def test_a_bad_mask_is_named(info, message):
    with pytest.raises(ConfigError, match=message):
        masked(DQNAgent, [0, 0]).act(Observations(np.arange(1), np.zeros((1, 2)), infos=[info]))


@pytest.mark.slow
def test_a_stored_masked_policy_asks_for_the_info(tmp_path):
    train_here(tmp_path, "tuned/taxi.gin", *TAXI)
    run = runners.load(tmp_path)
    seen, info = run.environment().reset(seed=0)
    assert info["action_mask"][run.policy(seen, info)]
    assert run.policy([seen], [{"action_mask": np.arange(6) == 4}]).tolist() == [4]
    with pytest.raises(ConfigError, match="Pass the environment's info"):
        run.policy(seen)
