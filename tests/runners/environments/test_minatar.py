import sys
from functools import partial

import imageio.v3 as imageio
import numpy as np
import pytest

from agents.errors import ConfigError
from runners.environments import create_gym_environment, minatar
from runners.environments.player import Player
from runners.run.playback import play
from tests.support import build, run_steps


@pytest.mark.parametrize("game", minatar.SUITE)
def test_a_game_replays_exactly_from_any_seeded_reset(game):
    """With sticky actions this likely, the action before that reset would show."""
    make = partial(create_gym_environment, game, options={"sticky_action_prob": 0.9})
    player, random = Player(make, (0,), 0, 50), np.random.default_rng(0)
    for _ in range(10):
        player.reset()
        for action in random.integers(1, 3, size=120).tolist():
            player.step(action)
        twin = Player(make, (0,), 0, 50)
        assert twin.replay(player.get_state())
        assert (twin.observation == player.observation).all()


def test_the_v0_ids_have_all_six_actions():
    sizes = [create_gym_environment(f"MinAtar/Freeway-v{v}").action_space.n for v in (0, 1)]
    assert sizes == [6, 3]


def test_the_papers_network_learns_on_seaquests_cube_and_makes_a_video(tmp_path):
    bindings = ["DQNAgent.min_replay_history = 10", "Runner.max_steps_per_episode = 5"]
    experiment = build("minatar.gin", *bindings, game="MinAtar/Seaquest-v0")
    # 3 * 3 * 10 * 16 + 16, then 8 * 8 * 16 * 128 + 128, then 128 * 6 + 6.
    assert experiment.agent.online_network.count_params() == 1456 + 131_200 + 774
    run_steps(experiment, 13)
    assert experiment.agent.updates == 3
    list(play(experiment, 1, 0, tmp_path / "out.gif", False))
    frame = imageio.imread(tmp_path / "out.gif", index=0)
    assert frame.shape[:2] == (320, 320)
    assert frame.max() > 100


def test_a_misspelt_game_gets_a_suggestion():
    with pytest.raises(ConfigError, match="Did you mean MinAtar/Breakout-v1"):
        create_gym_environment("MinAtar/Brekout-v1")


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "minatar.gym", None)
    with pytest.raises(ConfigError, match=r"pip install '\.\[minatar\]'"):
        create_gym_environment("MinAtar/Breakout-v1")
