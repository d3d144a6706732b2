from functools import partial

import numpy as np
import pytest
import tensorflow as tf

import runners
from agents import ConfigError
from networks import torso_of
from runners.run.weights import load_torso, load_weights, torso_places
from runners.storage.folder import RunFolder
from tests.support import DATA, build, train_here

SHORT = ("Runner.num_iterations = 1", "Runner.training_steps = 8", "Runner.evaluation_episodes = 0")
RUN = ("d3qn.gin", *SHORT, "import my_games")


def test_weights_are_matched_by_the_order_of_the_keys_and_not_by_other_options(tmp_path):
    train_here(tmp_path, *RUN, game="Doors-v0")
    turned = "create_gym_environment.options = {'keys': ('south', 'north')}"
    with pytest.raises(ConfigError, match="the same parts in another order"):
        load_weights(build(*RUN, turned, game="Doors-v0"), RunFolder(tmp_path), False)
    richer = build(*RUN, "create_gym_environment.options = {'pay': 5.0}", game="Doors-v0")
    load_weights(richer, RunFolder(tmp_path), False)
    run, batch = runners.load(tmp_path), {"south": [[40], [50]], "north": [[50], [40]]}
    q = richer.agent.q_values(run.experiment.adapter.observations(batch, None, None)[0].values)
    assert run.policy(batch, deterministic=True).tolist() == q.argmax(axis=1).tolist()


def test_weights_are_matched_by_the_wrappers_that_face_the_policy(tmp_path):
    run = (*RUN, "Runner.create_environment_fn = @wrapped")
    train_here(tmp_path, *run, "wrapped.names = ['normalized', 'scaled']")
    with pytest.raises(ConfigError, match="had the wrappers .*Normalize.* has FlattenObservation"):
        load_weights(build(*run), RunFolder(tmp_path), False)
    load_weights(build(*run, "Runner.transfer = True"), RunFolder(tmp_path), False)
    unscaled = build(*run, "wrapped.names = ['normalized']")
    load_weights(unscaled, RunFolder(tmp_path), False)
    pool = unscaled.make_pool(1, 0, frozen=unscaled.learned)
    pool.reset()
    assert abs(pool.observe([0]).values).max() < 5  # 40 and 50, were the statistics lost


@pytest.mark.slow
def test_a_run_that_recorded_no_game_still_gives_its_weights():
    stored = runners.load(DATA / "format2/ppo")
    expected = stored.agent.policy_network.get_weights()
    experiment = build(stored.path / "config.gin")
    load_weights(experiment, RunFolder(stored.path), False)
    assert (experiment.agent.policy_network.get_weights()[0] == expected[0]).all()


@pytest.mark.parametrize("config", ["tuned/cartpole.gin", "ppo.gin"])
def test_a_torso_goes_under_another_head_for_other_actions(config, tmp_path):
    short = (
        *SHORT,
        "import my_games",
        "mlp_torso.hidden = [8, 8]",
        "mlp_torso.standardize = True",
        "mlp_torso.layer_norm = True",
        "mlp_torso.activation = 'relu'",
    )
    source = train_here(tmp_path, config, *short, game="MountainCar-v0").agent.policy_network
    other = build("ppo.gin", *short, "Runner.seed = 1", game="MountainCarContinuous-v0")
    network = other.agent.policy_network
    before = network.get_weights()
    with pytest.raises(ConfigError, match="had the actions"):
        load_weights(other, RunFolder(tmp_path), False)
    load_torso(other, RunFolder(tmp_path))
    seen = np.float32([[0.3, -0.02]])
    np.testing.assert_array_equal(torso_of(network)(seen), torso_of(source)(seen))
    changed = [
        not np.array_equal(*pair) for pair in zip(before, network.get_weights(), strict=True)
    ]
    assert {i for i, each in enumerate(changed) if each} <= set(torso_places(network))


@pytest.mark.parametrize(
    ("bindings", "part", "epsilon"),
    [
        ({}, "all", 0.2),
        ({}, "torso", 1),
        ({"Runner.explore_anew": True}, "all", 1),
        ({"DQNAgent.epsilon_fn": "@linearly_decaying_epsilon"}, "all", 1),
    ],
)
def test_a_loaded_policy_acts_from_the_first_step(bindings, part, epsilon, tmp_path):
    train_here(tmp_path / "first", "tuned/cartpole.gin", *SHORT)
    short = {"Runner.training_steps": 8, "Runner.evaluation_episodes": 0, "Runner.loop": "python"}
    fit = partial(runners.fit, "tuned/cartpole.gin", base_dir=tmp_path / "next", eager=True)
    rows = []
    watch = [lambda row, _: rows.append(row) or True]
    fit(short | bindings, init_from=tmp_path / "first", init_part=part, callbacks=watch)
    fit(short | bindings, callbacks=watch)  # a resume needs no flag
    assert [row["Train/Epsilon"] for row in rows] == pytest.approx([epsilon] * 2)
    assert not tf.config.functions_run_eagerly()
