import re

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from agents import ConfigError, Task
from runners.environments import create_gym_environment
from runners.environments.conduct import Newness
from runners.environments.player import Player
from tests.support import assert_refused, build, train

ZERO = np.zeros(2, np.float32)


class Scripted(gymnasium.Env):
    observation_space, action_space = spaces.Box(0, 1, (2,)), spaces.Discrete(2)

    def __init__(self, first=(ZERO, {}), then=(ZERO, 0.0, False, False, {}), **spaces):
        self.first, self.then = first, then
        vars(self).update(spaces)

    def reset(self, *, seed=None, options=None):
        return self.first

    def step(self, action):
        return self.then


class Unseedable(Scripted):
    def reset(self):
        return ZERO


def one_step(env):
    player = Player(lambda: env, (0,), 0, 9)
    player.reset()
    return player.step(0)


BYTES = spaces.Box(0, 255, (2,), np.uint8)


@pytest.mark.parametrize(
    "wrap", [lambda env: env, lambda env: gymnasium.wrappers.TimeLimit(env, 5)]
)
@pytest.mark.parametrize(
    ("env", "message"),
    [
        (Scripted(first=ZERO), "reset returns no tuple, but a ndarray, as in the old Gym API"),
        (Unseedable(), "reset does not take those arguments, as in the old Gym API"),
        (Scripted(then=(ZERO, 0.0, False, {})), "as in the old Gym API"),
        (Scripted(then=(ZERO, 0.0, False, False)), "as in the old Gym API"),
        (Scripted(then=(ZERO, 0.0, False, False, [1])), "the info [1]"),
        (Scripted(then=(ZERO, None, False, False, {})), "the reward None"),
        (Scripted(then=(ZERO, np.ones(2), False, False, {})), "the reward array([1., 1.])"),
        (Scripted(then=(ZERO, 0.0, np.ones(2), False, {})), "flag terminated = array"),
        (Scripted(first=({"x": 1}, {})), "gave the observation {'x': 1}"),
        (Scripted(first=(ZERO + 0.5, {}), observation_space=BYTES), "0.5 to 0.5, not as uint8"),
        (Scripted(first=(np.array([0, 300]), {}), observation_space=BYTES), "to 300, not as uint8"),
        (Scripted(action_space=2), "action_space is 2"),
    ],
)
def test_what_an_environment_does_wrong_is_named(env, message, wrap):
    with pytest.raises(ConfigError, match=re.escape(message)):
        one_step(wrap(env))


def test_harmless_liberties_are_taken_as_meant():
    env = Scripted((ZERO, None), (ZERO, np.array([2]), np.False_, 0, None))
    assert one_step(env)[1:] == (2.0, False, False, None)


def test_the_users_own_unpacking_error_stays_theirs():
    class Buggy(Scripted):
        def step(self, action):
            _, _, _ = ZERO

    with pytest.raises(ValueError, match="not enough values") as error:
        one_step(gymnasium.wrappers.TimeLimit(Buggy(), 5))
    assert not isinstance(error.value, ConfigError)


@pytest.mark.parametrize(
    ("game", "options"), [("CartPole-v1", {"gravity": 5}), ("FrozenLake-v1", {"map_name": "9x9"})]
)
def test_a_wrong_option_is_named(game, options):
    with pytest.raises(ConfigError, match=r"options does not suit .*(gravity|9x9)"):
        create_gym_environment(game, options=options)


@pytest.mark.parametrize("high", [np.finfo(np.float32).max, 1e30, np.inf])
def test_a_bound_that_stands_for_none_is_refused(high):
    with pytest.raises(ConfigError, match="needs bounded actions"):
        Task(BYTES, spaces.Box(0, high, (1,))).action_bounds("SAC")


def test_an_environment_that_exits_fails_the_run(tmp_path):
    flags, env = ["--game=my_envs:TroubledPole-v0"], {"TROUBLE": "exit:3"}
    result = train("cartpole.gin", tmp_path, flags=flags, env=env)
    assert_refused(result, "exited with status 0", "my_envs.py", status=1)


def test_one_object_for_every_environment_is_refused():
    experiment = build("ppo.gin", "import my_games", "Runner.create_environment_fn = @one_object")
    with pytest.raises(ConfigError, match="the same Doors object twice"):
        experiment.make_pool(1, 0)


def test_a_vector_environment_is_pointed_to_num_envs():
    with pytest.raises(ConfigError, match="vector environment.*Runner.num_envs = 3"):
        Newness().require(gymnasium.make_vec("CartPole-v1", 3))
