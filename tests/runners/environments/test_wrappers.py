import collections
import io
import itertools
import threading

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.wrappers.utils import RunningMeanStd

import runners
from agents import ConfigError
from runners.environments import player
from runners.environments.pool import EnvironmentPool
from runners.run import playback
from runners.run.evaluation import Evaluation
from runners.run.weights import load_weights
from runners.storage.checkpoints import CheckpointStore
from runners.storage.folder import RunFolder
from tests.processes import outcome
from tests.support import TINY_DQN, build, train_here

RUN = ("cartpole.gin", *TINY_DQN, "import my_envs", "Runner.create_environment_fn = @normalized")
FIRST = pytest.approx((2 - 4) / 2**0.5, abs=0.01)  # with statistics of its own, it would be 0


def test_evaluation_and_a_loaded_run_see_trainings_statistics_frozen(tmp_path, monkeypatch):
    seen, step = [], Evaluation.step

    def noting(evaluation):
        seen.append(evaluation.pool.observe([0]).values.item())
        step(evaluation)

    monkeypatch.setattr(Evaluation, "step", noting)
    train_here(tmp_path, *RUN)
    assert seen == [FIRST, pytest.approx(1 / 2**0.5, abs=0.01)] * 2
    for best in (False, True):
        run = runners.load(tmp_path, best)
        env = run.environment()
        assert env.reset()[0].item() == env.reset()[0].item() == FIRST
    seen.clear()
    run.agent.policy = lambda rng: lambda x: seen.append(x.item()) or rng.integers(1, size=1)
    list(playback.play(run.experiment, 2, 0, None, False))
    assert seen[0] == seen[2] == FIRST


@pytest.mark.slow
def test_a_run_that_starts_from_another_takes_its_statistics_but_not_its_settings(tmp_path):
    train_here(tmp_path, *RUN, "normalized.gain = 1")
    experiment = build(*RUN, "normalized.gain = 2")
    load_weights(experiment, RunFolder(tmp_path), best=False)
    pool = experiment.make_pool(1, 0)
    pool.reset()
    assert pool.observe([0]).values.item() == pytest.approx(-(2**0.5), abs=0.02)
    assert pool._local.players[0].env.get_wrapper_attr("gain") == 2


@pytest.mark.slow
def test_wrappers_resume_exactly_after_a_new_seed(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(player, "RESEED_STEPS", 30)
    run = (*RUN, "normalized.gain = 0.01", "Runner.num_envs = 2")
    train_here(tmp_path / "twin", *run)
    train_here(tmp_path / "run", *run, "Runner.num_iterations = 1")
    train_here(tmp_path / "run", *run)
    assert outcome(tmp_path / "run") == outcome(tmp_path / "twin")
    assert "warning" not in capsys.readouterr().err


def pole():
    return gymnasium.make("CartPole-v1")


def play(pool, steps):
    """Each step's reward, and the episodes that ended."""
    rewards, episodes = [], []
    for t in range(steps):
        transitions, ended = pool.step(pool.observe([0]), np.array([t % 2]))
        rewards.append(transitions.rewards.item())
        episodes += ended
    return rewards, episodes


class Halved(gymnasium.RewardWrapper):
    def reward(self, reward):
        return reward / 2


@pytest.mark.parametrize(
    ("wrap", "frames"),
    [
        (lambda env: wrappers.NormalizeReward(wrappers.RecordEpisodeStatistics(env)), 1),
        (lambda env: wrappers.ClipReward(wrappers.NormalizeReward(env), -0.5, 0.5), 1),
        (lambda env: wrappers.MaxAndSkipObservation(Halved(Halved(env)), 2), 2),
    ],
)
def test_the_agent_gets_a_reward_wrappers_rewards_and_the_log_the_games(wrap, frames):
    pool = EnvironmentPool(lambda: wrap(pole()), 1, (0,), 4)
    pool.reset()
    rewards, episodes = play(pool, 8)
    assert [episode.total_reward for episode in episodes] == [4 * frames] * 2  # 1 for each frame
    assert frames not in rewards


class Hoarder(gymnasium.Wrapper):
    """Its bonus depends on every kind of lasting state."""

    def __init__(self, env):
        super().__init__(env)
        self.counts, self.tallies = {}, collections.defaultdict(collections.Counter)
        self.seen, self.recent, self.all = set(), collections.deque(maxlen=40), []
        self.noise, self.moments = np.random.default_rng(), None
        self.no_state = {"file": io.StringIO(), "lock": threading.Lock(), "steps": 0}

    def step(self, action):
        observation, _, *rest = self.env.step(action)
        angle = round(float(observation[2]), 2)
        self.counts[angle] = self.counts.get(angle, 0) + 1
        self.tallies[action][observation.round(1).tobytes()] += 1
        self.seen.add((angle, action))
        self.recent.append(observation)
        self.all.append(angle)
        self.local = type("Local", (), {})()  # no checkpoint can make one
        self.late = getattr(self, "late", 0) + 1
        self.no_state["steps"] += 1
        self.moments = self.moments or RunningMeanStd(shape=(4,))
        self.moments.update(observation[None])
        sums = [self.counts[angle], len(self.tallies[0]), len(self.seen), np.sum(self.recent)]
        sums += [sum(self.all), self.late, self.no_state["steps"], self.moments.mean[0]]
        return observation, float(sum(sums)) + self.noise.random(), *rest


@pytest.mark.parametrize("steps", [5, 100])
def test_whatever_a_wrapper_keeps_resumes_exactly(steps, tmp_path, monkeypatch):
    monkeypatch.setattr(player, "RESEED_STEPS", 30)
    original, restored = (EnvironmentPool(lambda: Hoarder(pole()), 1, (0,), 9) for _ in range(2))
    original.require_saveable()
    original.reset()
    play(original, steps)
    CheckpointStore(tmp_path).write({"pool": original.get_state()})
    restored.set_state(CheckpointStore(tmp_path).read(None, print)["pool"])
    assert restored.inexact == []
    assert play(restored, 50) == play(original, 50)
    assert "0.Hoarder.noise" not in original.learned()  # or all of evaluation would share it


def test_a_wrapper_whose_state_cannot_be_read_is_refused():
    class Levels(gymnasium.Wrapper):
        def __init__(self, env):
            super().__init__(env)
            self.levels = itertools.cycle("abc")

    with pytest.raises(ConfigError, match="cannot save Levels.levels, a cycle"):
        EnvironmentPool(lambda: Levels(pole()), 1, (0,), 9).require_saveable()


class Curriculum(gymnasium.Env):
    """Pays 1 from its 30th episode on, so a replay of the steps before proves nothing."""

    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(2)

    def __init__(self):
        self.episodes, self.data = 0, list(range(20_000))

    def reset(self, *, seed=None, options=None):
        self.episodes += 1
        return 0, {}

    def step(self, action):
        return 0, float(self.episodes >= 30), True, False, {}


class Lazy(Curriculum):
    started = False

    def reset(self, *, seed=None, options=None):
        if not self.started:
            self.started, self.simulator = True, io.StringIO()
        self.simulator.seek(0)
        return super().reset()


@pytest.mark.parametrize(("game", "rewards"), [(Curriculum, [0] * 4 + [1] * 2), (Lazy, [0] * 6)])
def test_a_games_own_lasting_state_resumes_and_never_stops_a_resume(game, rewards, monkeypatch):
    monkeypatch.setattr(player, "RESEED_STEPS", 10)
    original, restored = (EnvironmentPool(game, 1, (0,), 9) for _ in range(2))
    original.reset()
    play(original, 25)
    restored.set_state(state := original.get_state())
    assert restored.inexact == [] and play(restored, 6)[0] == rewards
    assert "game.Curriculum.data" not in state[0]["game_at_seed"]


def test_state_in_a_class_is_refused_if_the_rewards_depend_on_it():
    class Logged(gymnasium.RewardWrapper):
        log = []

        def reward(self, reward):
            self.log.append(reward)
            return reward

    class Counting(Logged):
        def reward(self, reward):
            return super().reward(reward) / len(self.log)

    pools = [EnvironmentPool(lambda c=c: c(pole()), 1, (0,), 3) for c in (Logged, Counting)]
    for pool in pools:
        pool.require_saveable()
        pool.reset()
    play(pools[0], 4)
    assert len(Logged.log) == 4
    with pytest.raises(ConfigError, match="Logged.log belongs to the class"):
        play(pools[1], 3)


def test_statistics_find_their_wrapper_at_another_depth():
    learned = {"1.NormalizeObservation.obs_rms.mean": np.full(4, 100, np.float32)}
    pool = EnvironmentPool(
        lambda: wrappers.NormalizeObservation(pole()), 1, (0,), 9, learned=learned, frozen=True
    )
    pool.reset()
    assert pool.observe([0]).values == pytest.approx(-100, abs=0.1)
