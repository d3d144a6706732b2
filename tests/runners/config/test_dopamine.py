import math
import re

import numpy as np
import pytest

import runners
from agents import C51Agent, ConfigError, FBAgent, IQNAgent
from runners.config.bindings import Config
from tests.support import DATA, build, train_well

POLE, ATOMS = (DATA / "dopamine" / name for name in ("pole.gin", "atoms.gin"))


def assert_settings(experiment, **expected):
    expected = {key.replace("__", "."): text for key, text in expected.items()}
    assert {key: experiment.settings.get(key) for key in expected} == expected


def test_a_gym_file_behaves_as_in_dopamine():
    experiment = build(POLE)
    assert_settings(
        experiment,
        Runner__clip_rewards="True", DQNAgent__bootstrap_on_time_limit="False",
        DQNAgent__sync_at_start="False", DQNAgent__gamma="0.9", DQNAgent__update_period="4",
        DQNAgent__epsilon_fn="@constant_epsilon", ReplayBuffer__batch_size="16",
        FusedRMSProp__learning_rate="0.002", FusedRMSProp__decay="0.9",
        FusedRMSProp__epsilon="1e-10", FusedRMSProp__centered="False",
        create_gym_environment__game_name="'CartPole-v0'",
    )  # fmt: skip
    assert experiment.make_environment().spec.max_episode_steps is None
    assert experiment.agent.online_network.count_params() == 5 * 512 + 513 * 512 + 513 * 2
    highs = [high for _, high in experiment.config.value("mlp_torso.bounds")]
    assert highs == [2.4, 5, math.pi / 12, 2 * math.pi]
    assert experiment.notes == []


@pytest.mark.slow
def test_its_run_shows_our_names_and_repeats_from_them(tmp_path):
    train_well(POLE, tmp_path / "a", "WrappedReplayBuffer.batch_size = 8")
    text = (tmp_path / "a/config.gin").read_text()
    assert not re.search("dopamine|Wrapped|agent_name|tf.train", text)
    assert runners.load(tmp_path / "a").config["ReplayBuffer.batch_size"] == 8
    train_well(tmp_path / "a/config.gin", tmp_path / "b")
    first, second = ((tmp_path / name / "episodes.csv").read_bytes() for name in "ab")
    assert first == second


def test_their_rainbow_is_prioritized_c51_and_inert_bindings_are_dropped():
    experiment = build(ATOMS)
    agent = experiment.agent
    assert type(agent) is C51Agent and agent.support.numpy().tolist() == list(range(-5, 6))
    assert_settings(
        experiment,
        DQNAgent__gamma="0.99", DQNAgent__update_horizon="2", DQNAgent__double="False",
        q_network__head="@linear_head", ReplayBuffer__batch_size="32",
        FusedAdam__learning_rate="0.00025", FusedAdam__epsilon="0.0003125",
        Runner__evaluation_steps="0", create_atari_environment__terminal_on_life_loss="True",
        PrioritizedSampler__exponent="0.5", PrioritizedSampler__beta="0.5",
    )  # fmt: skip
    assert [note.split()[1] for note in experiment.notes] == [
        "Runner.evaluation_steps", "DQNAgent.gamma", "WrappedReplayBuffer.batch_size",
        "tf.train.AdamOptimizer.learning_rate",
    ]  # fmt: skip
    for kernel in agent.online_network.get_weights()[::2]:
        limit = math.sqrt(3 / math.sqrt(3) / math.prod(kernel.shape[:-1]))
        assert 0.99 * limit < np.abs(kernel).max() <= limit * 1.000001
    assert not np.array_equal(agent.target_network.get_weights()[-2], kernel)


def test_rainbows_bindings_reach_the_implicit_quantile_agent():
    bindings = ["create_agent.agent_name = 'implicit_quantile'", "ImplicitQuantileAgent.kappa = 2"]
    experiment = build(ATOMS, *bindings)
    assert type(experiment.agent) is IQNAgent
    assert_settings(
        experiment,
        DQNAgent__update_horizon="2", IQNAgent__kappa="2.0", IQNAgent__num_tau_samples="32",
        IQNAgent__num_tau_prime_samples="32", IQNAgent__num_quantile_samples="32",
        ReplayBuffer__sampler="@UniformSampler", linear_head__hidden="[512]",
        cosine_embedding__initializer="@keras.initializers.VarianceScaling()",
    )  # fmt: skip
    assert any("RainbowAgent.num_atoms" in note for note in experiment.notes)


def test_our_files_and_names_go_on_top_of_theirs(tmp_path):
    (tmp_path / "ours.gin").write_text("include 'variants/fb.gin'\nDQNAgent.gamma = 0.7\n")
    bindings = [
        "create_agent.agent_name = 'rainbow'", "DQNAgent.double = True",
        "RainbowAgent.network = @gym_lib.CartpoleRainbowNetwork",
        "RainbowAgent.replay_scheme = 'uniform'",
    ]  # fmt: skip
    agent = build([POLE, tmp_path / "ours.gin"], *bindings).agent
    assert isinstance(agent, FBAgent) and isinstance(agent, C51Agent)
    assert (agent.gamma, agent.double, agent.replay.sampler.uses_priorities) == (0.7, True, False)


def test_their_spellings_on_the_command_line_leave_our_files_meaning_alone():
    bindings = ["WrappedReplayBuffer.batch_size = 8", "tf.train.AdamOptimizer.learning_rate = 0.5"]
    assert_settings(
        build("cartpole.gin", *bindings),
        ReplayBuffer__batch_size="8", FusedAdam__learning_rate="0.5", Runner__clip_rewards="False",
    )  # fmt: skip


def test_a_retired_version_runs_as_its_successor():
    game = ["create_gym_environment.environment_name = 'LunarLander'"]
    config = Config([POLE], [*game, "create_gym_environment.version = 'v2'"])
    assert config.game == "LunarLander-v3" and "retired LunarLander-v2" in config.notes[-1]


@pytest.mark.parametrize(
    ("binding", "message"),
    [
        ("create_agent.agent_name = 'rainbw'", "Did you mean 'rainbow'?"),
        ("create_agent.agent_name = 'ppo'", "needs PPO, whose files Gimlet cannot translate"),
        ("import dopamine.labs.atari_100k.spr_agent", "needs SPR"),
        ("DQNAgent.network = @MoEDQNNetwork", "needs mixtures of experts"),
        ("DQNAgent.network = @gym_lib.CartpoleDeepNetwork", "gin_configs/d3qn.gin"),
        ("DQNAgent.network = @gym_lib.AcrobotDQNNetwork", "each of the 4 inputs"),
        ("WrappedReplayBufer.batch_size = 1", "Did you mean WrappedReplayBuffer?"),
        ("WrappedReplayBuffer.batchsize = 1", "Did you mean batch_size?"),
        ("DQNAgent.gama = 0.9", "Did you mean DQNAgent.gamma?"),
        ("DQNAgent.gamma = 1.5", "at most 1"),
        ("DQNAgent.stack_size = 4", "stack_size outside Atari"),
        ("create_runner.schedule = 'eval'", "Use 'continuous_train_and_eval' or"),
    ],
)
def test_what_is_not_supported_is_refused(binding, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        build(POLE, binding)


def test_a_file_that_names_no_agent_is_refused(tmp_path):
    (tmp_path / "a.gin").write_text("import dopamine.tf\nRainbowAgent.gamma = 0.5\n")
    with pytest.raises(ConfigError, match="a.gin:1: this file of Dopamine's names no agent"):
        build(tmp_path / "a.gin")


@pytest.mark.parametrize(
    ("network", "weights"),
    [("cartpole_dqn_network", 5 * 512 + 513 * 514), ("cartpole_fourier_dqn_network", 2 * 255)],
)
def test_the_network_functions_of_2019_run(network, weights):
    agent = build(POLE, f"DQNAgent.network = @gym_lib.{network}").agent
    assert agent.online_network.count_params() == weights


def test_a_file_of_2018_names_its_agent_by_what_it_binds(tmp_path):
    lines = [
        "import dopamine.atari.run_experiment",
        "RainbowAgent.vmax = 5",
        "Runner.game_name = 'Qbert'",
    ]
    (tmp_path / "a.gin").write_text("\n".join(lines))
    config = Config([tmp_path / "a.gin"])
    assert (config.game, config.agent_classes()[0]) == ("Qbert", C51Agent)
