"""`data/minari/` was written by Minari's own DataCollector: two episodes of CartPole."""

import resource
import shutil

import gymnasium
import minari
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces, wrappers

import runners
from agents import ConfigError, CQLAgent, Prediction
from agents.errors import RunError
from runners.exporting.recording import record
from runners.run import memory
from runners.run.offline import Dataset
from runners.storage import datasets
from runners.system import machine
from tests.processes import Command, outcome
from tests.support import (
    DATA,
    assert_refused,
    batch,
    build,
    linear_agent,
    slow_but_for,
    train,
    train_here,
    train_well,
)

THEIRS = "Runner.dataset = 'collected/cartpole-v0'"
SHORT = (
    "Runner.num_iterations = 2",
    "Runner.training_steps = 24",
    "Runner.evaluation_episodes = 1",
)


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "store"))
    return shutil.copytree(DATA / "minari", tmp_path / "store")


def test_the_cql_penalty_by_hand():
    agent = linear_agent(CQLAgent, [0, 0], [0, 0], batch_size=2, alpha=2.0)
    q = tf.math.log([[1.0, 3.0], [1.0, 3.0]])  # logsumexp is log 4
    loss = agent._auxiliary_loss(batch([0, 1], [0, 0], [0, 0]), Prediction(q, q, []))
    assert loss.numpy() == pytest.approx(2 * (np.log(4) + np.log(4 / 3)) / 2)


def test_the_replay_holds_minaris_own_dataset_and_nothing_else(tmp_path):
    agent = train_here(tmp_path / "run", "cql.gin", THEIRS, *SHORT).agent
    episodes = list(minari.load_dataset("collected/cartpole-v0"))
    held = agent.replay.gather(np.arange(len(agent.replay)))
    assert (held.observations == np.concatenate([e.observations[:-1] for e in episodes])).all()
    assert (held.next_observations == np.concatenate([e.observations[1:] for e in episodes])).all()
    assert held.actions.tolist() == [a for e in episodes for a in e.actions]
    # The first episode ends in a fall, and the second at a time limit.
    assert np.flatnonzero(held.discounts == 0).tolist() == [len(episodes[0]) - 1]
    assert episodes[1].truncations[-1] and agent.updates == 48
    assert set(runners.load(tmp_path / "run").episodes["phase"]) == {"eval"}


WARM = "DQNAgent.min_replay_history = 0"
LEARNERS = {  # the recorded config, the learning one, the game, and bindings for both
    "masked": ("ppo.gin", "drqn.gin", "Taxi-v4", "Runner.action_mask = 'action_mask'"),
    "tuple": ("d3qn.gin", "bootstrapped.gin", "Blackjack-v1"),
    "continuous": ("ppo_continuous.gin", "tuned/pendulum.gin", "Pendulum-v1"),
    "atari": ("fast.gin", "fast.gin", "Breakout", "Runner.num_envs = 1"),
}


@pytest.mark.parametrize("name", slow_but_for(LEARNERS, "masked"))
def test_what_is_recorded_can_be_learned_from(name, tmp_path, capsys):
    player, learner, game, *both = LEARNERS[name]
    both += [*SHORT, "Runner.max_steps_per_episode = 20"]
    train_here(tmp_path / "a", player, *both, game=game)
    record(tmp_path / "a", False, "mine/data-v0", 3, 0.5, None)
    data = minari.load_dataset("mine/data-v0")
    mean = np.mean([episode.rewards.sum() for episode in data])
    assert f"mean return: {mean:.2f} ± " in capsys.readouterr().out and len(data) == 3
    assert all(episode.terminations[-1] != episode.truncations[-1] for episode in data)
    warm = WARM.replace("DQN", "Continuous") if name == "continuous" else WARM
    both += [warm, "Runner.dataset = 'mine/data-v0'"]
    agent = train_here(tmp_path / "b", learner, *both, game=game).agent
    assert len(agent.replay) == data.total_steps and agent.updates


@pytest.mark.slow
def test_recorded_steps_are_the_environments_and_the_policys_own(tmp_path, monkeypatch):
    train_here(tmp_path / "a", "cartpole.gin", *SHORT)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MINARI_DATASETS_PATH", "store")
    record(tmp_path / "a", False, "greedy-v0", 2, 0.0, 7)
    run, data = runners.load(tmp_path / "a"), minari.load_dataset("greedy-v0")
    env = data.recover_environment()
    for episode in data:
        assert (run.policy(episode.observations[:-1], deterministic=True) == episode.actions).all()
        env.reset()
        env.unwrapped.state = episode.observations[0]
        assert env.step(episode.actions[0])[0] == pytest.approx(episode.observations[1], abs=1e-6)
    flags = [f"--base_dir={tmp_path / 'a'}", "--episodes=1", "--dataset=greedy-v0"]
    env = {"MINARI_DATASETS_PATH": str(tmp_path / "store")}
    assert_refused(Command("record", flags, env=env).wait(), "exists. Choose another --dataset")
    assert len(minari.load_dataset("greedy-v0")) == 2


@pytest.mark.parametrize(
    ("binding", "game", "phrase"),
    [
        ("Runner.dataset = 'collected/cartpol-v0'", None, "Did you mean collected/cartpole-v0"),
        ("Runner.dataset = 'D4RL/door/human-v2'", None, "minari download D4RL/door/human-v2"),
        ("Runner.dataset = '../x'", None, "no Minari id"),
        ("Runner.dataset = 'unversioned'", None, "no Minari id"),
        (THEIRS, "Acrobot-v1", "cartpole-v0, has the observations .* --game=CartPole-v1"),
        ("ReplayBuffer.replay_capacity = 8", None, "Bind ReplayBuffer.replay_capacity = "),
        ("Runner.action_mask = 'legal'", None, "has no 'legal' among its infos"),
    ],
)
def test_a_dataset_that_does_not_fit_is_refused_by_name(binding, game, phrase):
    experiment = build("cql.gin", THEIRS, "ReplayBuffer.batch_size = 4", binding, game=game)
    with pytest.raises(ConfigError, match=phrase):
        Dataset(experiment).fill()


def test_so_is_one_that_is_too_large_damaged_or_not_finite(store, monkeypatch):
    experiment = build("cql.gin", THEIRS)
    with (
        monkeypatch.context() as patch,
        pytest.raises(ConfigError, match="cartpole-v0, with .* GB"),
    ):
        patch.setattr(machine, "memory_free", lambda: 100)
        patch.setattr(machine, "memory_in_use", lambda: machine.memory_limit() - 100)
        memory.check(experiment)
    (store / "collected/cartpole-v0/data/main_data.hdf5").write_bytes(b"cut short")
    with pytest.raises(ConfigError, match="cartpole-v0, cannot be read"):
        Dataset(experiment).fill()
    episode = minari.data_collector.EpisodeBuffer(
        observations=np.zeros((2, 4)), actions=[0], rewards=[np.nan], terminations=[True],
        truncations=[False], infos={},
    )  # fmt: skip
    with pytest.warns(UserWarning):
        minari.create_dataset_from_buffers("nan-v0", [episode], gymnasium.make("CartPole-v1"))
    with pytest.raises(ConfigError, match="nan-v0, has a NaN or an infinity in episode 0"):
        Dataset(build("cql.gin", "Runner.dataset = 'nan-v0'")).fill()


@pytest.mark.slow
def test_an_offline_run_resumes_exactly_and_without_its_dataset(store, tmp_path):
    env = {"MINARI_DATASETS_PATH": str(store)}
    bindings = (THEIRS, *SHORT, "import my_variants", "ReplayBuffer.sampler = @PrioritizedSampler")
    bindings += ("Runner.schedule_iterations = 2",)
    train_well("cql.gin", tmp_path / "twin", *bindings, env=env)
    first = (*bindings, "Runner.num_iterations = 1")
    assert train("cql.gin", tmp_path / "run", *first, env=env).status == 0
    shutil.rmtree(store)
    train_well("cql.gin", tmp_path / "run", *bindings, env=env)
    assert outcome(tmp_path / "run") == outcome(tmp_path / "twin")
    Command("evaluate", [f"--base_dir={tmp_path / 'run'}"], env=env).succeed()


def collect(name, env, named=True):
    """One random step, as Minari's own tools write it."""
    seen = [env.reset(seed=0)[0]]
    env.action_space.seed(0)
    seen.append(env.step(action := env.action_space.sample())[0])
    episode = minari.data_collector.EpisodeBuffer(
        observations=np.array(seen),
        actions=np.array([action]),
        rewards=[0.0],
        terminations=[True],
        truncations=[False],
        infos={},
    )
    given = {"observation_space": env.observation_space, "action_space": env.action_space}
    with pytest.warns(UserWarning):
        minari.create_dataset_from_buffers(name, [episode], env if named else None, **given)


def test_a_dataset_in_other_units_is_refused():
    experiment = build("tuned/pendulum.gin", "Runner.dataset = 'data-v0'")
    env = gymnasium.make("Pendulum-v1")
    unbounded = spaces.Box(-np.inf, np.inf, (3,))
    shifted = wrappers.TransformObservation(env, lambda x: x + 9, unbounded)
    for wrapped, named, phrase in [
        (wrappers.RescaleAction(env, np.float32(-1), np.float32(1)), False, "has the actions Box"),
        (wrappers.NormalizeObservation(env), True, "wrappers NormalizeObservation, .* has none"),
        (wrappers.ClipReward(env, -1, 1), True, "had the wrappers ClipReward"),
        (gymnasium.make("Pendulum-v1", g=2.0), True, "option g = 2.0, and this run has 10.0"),
        (shifted, False, "outside the bounds of Pendulum-v1"),
    ]:
        collect("data-v0", wrapped, named)
        with pytest.raises(ConfigError, match=phrase):
            Dataset(experiment).fill()
        minari.delete_dataset("data-v0")
    collect("data-v0", wrappers.RecordEpisodeStatistics(gymnasium.make("Pendulum-v1", g=10)))
    Dataset(experiment).fill()
    assert len(experiment.agent.replay) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config", "game", "other", "phrase"),
    [
        (
            "d3qn.gin",
            "FrozenLake-v1",
            "create_gym_environment.options = {'is_slippery': False}",
            "option is_slippery = False, and this run has True",
        ),
        ("fast.gin", "Pong", "create_atari_environment.frame_skip = 2", "option frame_skip = 2"),
    ],
)
def test_so_is_one_recorded_with_other_options(config, game, other, phrase, tmp_path):
    short = (*SHORT, "Runner.max_steps_per_episode = 9", "Runner.num_envs = 1")
    train_here(tmp_path / "a", config, *short, other, game=game)
    record(tmp_path / "a", False, "data-v0", 1, 0.5, None)
    learner = (config, *short, "Runner.dataset = 'data-v0'")
    with pytest.raises(ConfigError, match=phrase):
        Dataset(build(*learner, game=game))
    for meant in (other, "Runner.transfer = True"):
        assert Dataset(build(*learner, meant, game=game)).steps


def test_a_recorded_dataset_brings_its_wrappers_statistics(tmp_path):
    game = ("import my_games", "Runner.create_environment_fn = @wrapped")
    game += ("wrapped.names = ['normalized']",)
    train_here(tmp_path / "a", "d3qn.gin", *game, *SHORT)
    record(tmp_path / "a", False, "data-v0", 1, 0.0, None)
    learned = Dataset(build("cql.gin", *game, "Runner.dataset = 'data-v0'")).learned
    mean = learned["0.NormalizeObservation.obs_rms.mean"]
    assert mean.dtype == np.float32 and mean.sum() == pytest.approx(90, abs=0.01)


def test_a_write_that_fails_leaves_no_dataset(store):
    env, before = gymnasium.make("CartPole-v1"), sorted(store.iterdir())
    episode = {
        "observations": np.zeros((1001, 4), np.float32),
        "actions": np.zeros(1000, int),
        "rewards": np.zeros(1000),
        "terminations": np.zeros(1000, bool),
        "truncations": np.zeros(1000, bool),
    }
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def played():
        for _ in range(50):
            assert not (store / "data-v0").exists()
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)  # the writer has been forked
            yield episode

    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(RunError, match="could not be written"):
            datasets.write("data-v0", played(), env, "", {}, {})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert sorted(store.iterdir()) == before
    (store / ".data-v0.partial/new/data-v0/data").mkdir(parents=True)  # as a kill leaves it
    assert datasets.write("data-v0", [episode], env, "", {}, {}) == 1000
    assert sorted(store.iterdir()) == [*before, store / "data-v0"]


def test_a_key_that_could_not_be_read_back_is_refused():
    with pytest.raises(ConfigError, match="cannot hold the key 'arm/angle'"):
        datasets.require_storable(spaces.Dict({"arm/angle": spaces.Discrete(2)}), None)
