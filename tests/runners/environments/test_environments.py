import ale_py
import gymnasium
import numpy as np
import pytest

from agents import ConfigError
from runners.config.bindings import Config
from runners.environments import create_atari_environment, create_gym_environment, games, player
from runners.environments.pool import EnvironmentPool
from runners.run.evaluation import Evaluation
from tests.support import build

gymnasium.register_envs(ale_py)


@pytest.mark.parametrize("game", ["Pong", "Carnival"])  # Carnival does not have 210 rows
@pytest.mark.slow
def test_frames_match_gymnasium_over_a_whole_episode(game):
    ours = create_atari_environment(game)
    theirs = gymnasium.make(f"ALE/{game}-v5", frameskip=1, repeat_action_probability=0.25)
    theirs = gymnasium.wrappers.AtariPreprocessing(theirs, noop_max=0)
    stack, frame = ours.reset(seed=3)[0], theirs.reset(seed=3)[0]
    frames = [np.zeros_like(frame)] * 3 + [frame]
    rng, over = np.random.default_rng(0), False
    while True:
        assert np.abs(stack.astype(int) - np.dstack(frames[-4:])).max() <= 1
        if over:
            break
        action = rng.integers(ours.action_space.n)
        stack, reward, over, *_ = ours.step(action)
        frame, *expected, _, _ = theirs.step(action)
        frames.append(frame)
        assert [reward, over] == expected
    assert len(frames) > 200


def test_noop_starts_match_gymnasiums():
    ours, starts = create_atari_environment("Pong", max_noops=30), set()
    theirs = gymnasium.make("ALE/Pong-v5", frameskip=1)
    theirs = gymnasium.wrappers.AtariPreprocessing(theirs, noop_max=30)
    for seed in range(3):
        ours.reset(seed=seed), theirs.reset(seed=seed)
        starts.add(ours.ale.getEpisodeFrameNumber())
        assert ours.ale.getEpisodeFrameNumber() == theirs.unwrapped.ale.getEpisodeFrameNumber()
    assert len(starts) > 1


def test_mode_difficulty_and_the_full_action_set_are_ales():
    options = {"mode": 1, "difficulty": 1, "full_action_space": True}
    ours = create_atari_environment("Pong", sticky_actions=False, **options)
    theirs = gymnasium.make("ALE/Pong-v5", repeat_action_probability=0.0, **options)
    ours.reset(seed=0), theirs.reset(seed=0)
    for action in [*range(18)] * 5:
        ours.step(action), theirs.step(action)
    assert np.array_equal(ours.ale.getRAM(), theirs.unwrapped.ale.getRAM())
    with pytest.raises(ConfigError, match="mode is 7, but Pong has only 0, 1"):
        create_atari_environment("Pong", mode=7)


def test_options_follow_the_game_to_atari_or_are_refused():
    config = Config(["d3qn.gin"], ["create_gym_environment.options = {'mode': 1}"], "Pong")
    assert config.value("create_atari_environment.mode") == 1
    with pytest.raises(ConfigError, match="bind create_atari_environment.frame_skip"):
        Config(["d3qn.gin"], ["create_gym_environment.options = {'frameskip': 1}"], "Pong")


def test_a_lost_life_can_end_the_bootstrap_but_not_the_episode():
    breakout = player.Player(
        lambda: create_atari_environment("Breakout", terminal_on_life_loss=True), (0,), 0, 9999
    )
    breakout.reset()
    terminations, episode = 0, None
    while episode is None:
        _, _, terminated, _, episode = breakout.step(1)
        terminations += terminated
        assert not terminated or not breakout.observation[..., :3].any()
    assert terminations == 5  # Breakout's lives


@pytest.mark.parametrize(
    ("spelling", "title"),
    [
        ("pong", "Pong"), ("ALE/Pong-v5", "Pong"), ("PongNoFrameskip-v4", "Pong"),
        ("ms_pacman", "MsPacman"), ("MsPacman", "MsPacman"), ("UpNDown-v4", "UpNDown"),
    ],
)  # fmt: skip
def test_spellings_of_a_game(spelling, title):
    assert games.atari_title(spelling) == title


def test_a_gymnasium_id_is_not_taken_for_the_rom_of_the_same_name():
    assert games.find_rom("Blackjack-v1") is None
    assert games.find_rom("Blackjack") == "blackjack"


@pytest.mark.parametrize("game", ["combat", "Joust", "ALE/MazeCraze-v5", "warlords"])
def test_games_that_end_the_process_are_refused(game):
    with pytest.raises(ConfigError, match="ends the emulator's process"):
        create_atari_environment(game)


def play(pool, steps):
    seen = []
    for t in range(steps):
        observations = pool.observe(range(pool.size))
        transitions, ended = pool.step(observations, (observations.env_ids + t // 3) % 2)
        seen.append((transitions.next_observations.tobytes(), ended))
    return seen


@pytest.mark.parametrize(
    "make",
    [
        create_gym_environment,
        pytest.param(lambda: create_atari_environment("Qbert"), marks=pytest.mark.slow),
    ],
)
def test_a_pool_resumes_exactly_with_any_number_of_workers(make, monkeypatch):
    monkeypatch.setattr(player, "RESEED_STEPS", 60)
    original, restored = (EnvironmentPool(make, 3, (0,), 40, workers) for workers in (1, 2))
    original.reset()
    play(original, 135)
    restored.set_state(original.get_state())
    assert restored.inexact == []
    assert play(restored, 60) == play(original, 60)
    restored.close()


def test_a_step_that_ends_an_episode_keeps_its_real_last_observation():
    pool = EnvironmentPool(create_gym_environment, 1, (0,), 500)
    pool.reset()
    ended = []
    while not ended:
        transitions, ended = pool.step(pool.observe([0]), np.array([1]))
    assert abs(transitions.next_observations[0, 2]) > 0.209  # the pole has fallen past 12 degrees
    assert abs(pool.observe([0]).values[0, 2]) < 0.05
    assert (transitions.terminated[0], transitions.truncated[0]) == (True, False)


def test_neighbouring_seeds_share_no_environment():
    starts = set()
    for seed in range(3):
        pool = EnvironmentPool(create_gym_environment, 3, (seed,), 500)
        pool.reset()
        starts |= {row.tobytes() for row in pool.observe(range(3)).values}
    assert len(starts) == 9


def evaluate(experiment, episodes, steps=0):
    evaluation = Evaluation(experiment, (0,), episodes, steps)
    evaluation.pool.reset()
    while not evaluation.done:
        evaluation.step()
    return evaluation.episodes


def test_evaluation_gives_each_environment_its_share_whatever_the_episodes_last():
    experiment = build("cartpole.gin", "DQNAgent.epsilon_eval = 1", "Runner.num_envs = 3")
    counts = np.bincount([episode.env_id for episode in evaluate(experiment, 35)])
    assert counts.tolist() == [3] * 3 + [2] * 13
    episodes = evaluate(experiment, 0, steps=300)
    for env_id in range(3):
        lengths = [episode.length for episode in episodes if episode.env_id == env_id]
        assert sum(lengths[:-1]) < 100 <= sum(lengths)
