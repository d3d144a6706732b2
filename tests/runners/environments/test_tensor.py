"""Which environments have a twin, and a user's own tensor environment."""

from contextlib import closing
from functools import partial

import gymnasium
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces, wrappers
from gymnasium.envs.classic_control import CartPoleEnv

from agents.errors import ConfigError
from examples.catch import Catch
from runners.environments import create_gym_environment as make
from runners.environments.pool import EnvironmentPool
from runners.environments.tensor import NoTwin, TensorEnvironment, as_gymnasium, twin_of
from tests.processes import ROOT, Command
from tests.support import train_well


def test_the_time_limit_is_the_shortest_one():
    envs = [
        make("CartPole-v0"),
        gymnasium.make("CartPole-v1"),
        wrappers.TimeLimit(wrappers.TimeLimit(make(), 30), 70),
        make(time_limit=False),
        make("MinAtar/Freeway-v0"),
    ]
    assert [twin_of(env)[1] for env in envs] == [200, 500, 30, None, None]


def having(env, holder=lambda env: env.unwrapped, **attributes):
    for name, value in attributes.items():
        setattr(holder(env), name, value)
    return env


def rules(env):
    return env.unwrapped._env.game.env


class Pole(CartPoleEnv):
    pass


@pytest.mark.parametrize(
    ("env", "clause"),
    [
        (lambda: wrappers.NormalizeObservation(make()), "the wrapper NormalizeObservation runs"),
        (lambda: make("Pendulum-v1"), "Pendulum-v1 has no tensor twin"),
        (Pole, "Pole has no tensor twin"),
        (lambda: make(render_mode="human"), "render_mode"),
        (lambda: having(make(), step=print), "CartPoleEnv.step was replaced"),
        (lambda: having(make(), lambda env: env, reset=print), "TimeLimit.reset was replaced"),
        (lambda: having(make("Acrobot-v1"), _terminal=bool), "_terminal was replaced"),
        (lambda: having(make(), action_space=spaces.Discrete(3)), "spaces were changed"),
        (lambda: having(make("MinAtar/Asterix-v1"), rules, act=print), "act was replaced"),
        (lambda: having(make("MinAtar/Asterix-v1"), rules, action_map="nrulfd"), "action_map"),
    ],
)
def test_what_stands_in_the_way_is_named(env, clause):
    with pytest.raises(NoTwin, match=clause):
        twin_of(env())


def test_a_patched_package_has_no_twin(monkeypatch):
    monkeypatch.setattr(CartPoleEnv, "step", lambda self, action: None)
    monkeypatch.setattr("minatar.environments.seaquest.max_oxygen", 100)
    for game, clause in (("CartPole-v1", "step"), ("MinAtar/Seaquest-v1", "max_oxygen")):
        with pytest.raises(NoTwin, match=clause):
            twin_of(make(game))


def test_the_example_pays_for_a_catch_and_is_its_own_twin():
    env, balls = make("Catch-v0", options={"size": 3}), set()
    for seed in range(12):
        balls.add(ball := env.reset(seed=seed)[0][:3].argmax())
        assert env.step(0)[1:4] == (0, False, False)  # from column 1 to 0
        observation, reward, terminated, _, _ = env.step(2)
        assert observation[3:].tolist() == [1, 0, 0, 0, 1, 0]
        assert (reward, terminated) == (1 if ball == 1 else -1, True)
    twin, limit = twin_of(env)
    assert (balls, type(twin), twin.size, limit) == ({0, 1, 2}, Catch, 3, None)
    env.unwrapped.tensors.size = 4
    for use in (env.reset, partial(twin_of, env)):
        with pytest.raises(ConfigError, match="Catch.size was set after the constructor"):
            use()


class Walk(TensorEnvironment):
    observation_space = spaces.Box(-np.inf, np.inf, (1,))
    action_space = spaces.Discrete(2)
    draws = 1

    def reset(self, random):
        return {"x": random}

    def step(self, state, actions, random):
        x = self.move(state["x"], random)
        return {"x": x}, tf.cast(actions, tf.float32), x[:, 0] > 4

    def move(self, x, random):
        return x + random

    def observe(self, state):
        return state["x"]


def walk(**members):
    return as_gymnasium(type("Walk", (Walk,), members))()


def test_it_replays_from_its_seed_and_stays_out_of_workers():
    ids = np.arange(2)
    with (
        closing(EnvironmentPool(walk, 2, (0,), 50)) as pool,
        closing(EnvironmentPool(walk, 2, (0,), 50, workers=2, overlap=True)) as other,
    ):
        pool.reset()
        for _ in range(30):
            pool.step(pool.observe(ids), ids)
        other.set_state(pool.get_state())
        first, second = (
            each.step(each.observe(ids), ids)[0].next_observations for each in (pool, other)
        )
    assert not other.inexact and (first == second).all() and first[0] != first[1]


def test_it_may_draw_nothing_and_have_a_state_that_nothing_reads():
    def reset(self, random):
        return {"x": tf.ones([random.shape[0], 1]), "a": (tf.zeros(random.shape[:1], tf.int64),)}

    def step(self, state, actions, random):
        return state | {"x": 2 * state["x"]}, tf.cast(actions, tf.float32), actions > 0

    env = walk(draws=0, reset=reset, step=step)
    env.reset()
    assert [env.step(action)[:3] for action in (0, 1)] == [(2, 0, False), (4, 1, True)]
    assert twin_of(env)[0].draws == 0


def counting(self, x, random):
    self.steps += 1
    return x


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"move": lambda _, x, r: x + tf.random.normal([1])}, "the op RandomStandardNormal"),
        ({"move": lambda _, x, r: x + np.random.rand()}, "differs from one trace to the next"),
        ({"move": counting, "steps": 0}, "Walk.steps was set after"),
        ({"move": lambda _, x, r: tf.cast(x, tf.float64)}, r"step gives {'x': 'float64 \[1, 1\]'}"),
        ({"reset": lambda _, r: {"x": 0.0}}, r"reset gives a state with float32 \[\]"),
        ({"observe": lambda _, s: s["x"][:, 0]}, r"float32 \[1\]. Make it float32 \[1, 1\]"),
        ({"step": lambda _, s, a, r: (s, a, a > 0)}, r"as rewards int32 \[1\]"),
        ({"step": lambda _, s, a, r: (s, r[:, 0], False)}, r"as terminated bool \[\]"),
        ({"step": lambda _, s, a, r: (s, s, a, a, {})}, r"return \(state, rewards, terminated\)"),
        ({"observation_space": spaces.Discrete(3)}, "Make it a Box"),
        ({"action_space": spaces.Discrete(3, start=1)}, "Discrete, from 0"),
    ],
)
def test_a_broken_contract_is_refused(members, message):
    with pytest.raises(ConfigError, match=message):
        walk(**members)


def test_autograph_works_and_what_is_right_for_only_one_copy_has_no_twin():
    def by_first_copy(self, x, random):
        if x[0, 0] < 0.5:
            return x + 10
        return x + 20

    env = walk(move=by_first_copy)
    for seed in range(4):
        x = env.reset(seed=seed)[0]
        assert env.step(0)[0] == x + (10 if x < 0.5 else 20)
    with pytest.raises(NoTwin, match="the copies of Walk in a batch affect one another"):
        twin_of(env)
    with pytest.raises(NoTwin, match="works for one copy, and fails for several"):
        twin_of(walk(reset=lambda _, random: {"x": tf.zeros([1, 1])}))


def test_an_op_that_xla_lacks_is_named():
    def through_text(self, x, random):
        return tf.strings.to_number(tf.strings.as_string(x))

    with pytest.raises(NoTwin, match="in Walk, XLA cannot compile its AsString op"):
        twin_of(walk(move=through_text))


def test_a_subclass_may_render_but_not_step():
    class Drawn(as_gymnasium(Walk)):
        def render(self):
            return self.state["x"]

    class Stepped(Drawn):
        def step(self, action):
            return super().step(0)

    env = Drawn()
    assert env.reset()[0] == env.render() and type(twin_of(env)[0]) is Walk
    with pytest.raises(NoTwin, match="Stepped.step runs in Python"):
        twin_of(Stepped())


@pytest.mark.slow
def test_the_example_learns_to_catch_every_ball(tmp_path):
    train_well(ROOT / "examples/catch.gin", tmp_path, "Runner.workers = 2")
    result = Command("evaluate", [f"--base_dir={tmp_path}", "--episodes=30"], tmp_path).wait(300)
    assert result.status == 0, result.stderr
    assert "mean return: 1.00" in result.stdout
