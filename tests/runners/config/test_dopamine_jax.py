"""The expected values are the defaults in the source of Dopamine 4.1.2."""

import gymnasium
import pytest

from agents import C51Agent, ConfigError, DrQAgent, QRAgent
from tests.support import build

SMALL = "AtariPreprocessing.screen_size = 16"


@pytest.fixture
def theirs(tmp_path):
    def built(*lines, module="jax.agents.dqn.dqn_agent", game=None):
        (tmp_path / "a.gin").write_text(
            "\n".join([f"import dopamine.{module}", "import flax", *lines])
        )
        return build(tmp_path / "a.gin", game=game)

    return built


def assert_settings(experiment, *lines):
    assert [line for line in lines if f"\n{line}\n" not in experiment.config_text] == []


POLE = (
    "create_agent.agent_name = 'jax_dqn'",
    "create_runner.schedule = 'continuous_train'",
    "TrainRunner.create_environment_fn = @gym_lib.create_gym_environment",
    "create_gym_environment.environment_name = 'CartPole'",
    "JaxDQNAgent.observation_dtype = %jax_networks.CARTPOLE_OBSERVATION_DTYPE",
    "JaxDQNAgent.network = @networks.ClassicControlDQNNetwork",
    "ClassicControlDQNNetwork.hidden_units = 8",
    "ClassicControlDQNNetwork.min_vals = (-1, -2, -3, -4)",
    "ClassicControlDQNNetwork.max_vals = %jax_networks.CARTPOLE_MAX_VALS",
    "ReplayBuffer.max_capacity = 500",
)


def test_jax_dqn_has_its_own_optimizer_and_loss(theirs):
    experiment = theirs(*POLE, "JaxDQNAgent.seed = 7")
    assert_settings(
        experiment,
        "DQNAgent.loss = @squared_error", "FusedAdam.learning_rate = 6.25e-05",
        "FusedAdam.epsilon = 0.00015", "FusedAdam.epsilon_after_correction = True",
        "DQNAgent.sync_at_start = True", "DQNAgent.bootstrap_on_time_limit = True",
        "mlp_torso.hidden = [8, 8]", "ReplayBuffer.replay_capacity = 500", "Runner.seed = 7",
    )  # fmt: skip
    assert experiment.config.value("mlp_torso.bounds")[1] == (-2, 5)


def test_optaxs_rmsprop_with_a_falling_rate_and_the_huber_loss(theirs):
    lines = ("JaxDQNAgent.optimizer = 'rmsprop'", "JaxDQNAgent.loss_type = 'huber'")
    rate = ("learning_rate = 0.5", "anneal_learning_rate = True", "anneal_steps = 10")
    lines += ("Runner.training_steps = 0",)  # a longer run would be refused, at a rate of 0
    experiment = theirs(*POLE, *lines, *(f"create_optimizer.{line}" for line in rate))
    assert_settings(
        experiment,
        "DQNAgent.loss = @huber_loss", "FusedRMSProp.decay = 0.999",
        "FusedRMSProp.centered = False", "FusedRMSProp.initial_mean_square = 0.0",
    )  # fmt: skip
    experiment.agent.optimizer.iterations.assign(6)
    assert experiment.agent.optimizer.learning_rate == pytest.approx(0.2)


def test_the_quantile_agent_has_its_own_schedule_and_no_importance_weights(theirs):
    lines = ("JaxQuantileAgent.num_atoms = 3", "JaxDQNAgent.gamma = 0.5")
    experiment = theirs("create_agent.agent_name = 'jax_quantile'", SMALL, *lines)
    assert type(experiment.agent) is QRAgent and "JaxDQNAgent.gamma" in experiment.notes[0]
    assert_settings(
        experiment,
        "QRAgent.num_quantiles = 3", "DQNAgent.gamma = 0.99", "DQNAgent.epsilon_eval = 0.05",
        "DQNAgent.target_update_period = 10000", "PrioritizedSampler.beta = 0.0",
    )  # fmt: skip


@pytest.mark.slow
def test_atari_100k_with_its_defaults_is_der_gin(theirs):
    lines = (
        "JaxDQNAgent.update_horizon = 10", "JaxDQNAgent.min_replay_history = 1600",
        "JaxDQNAgent.update_period = 1", "JaxDQNAgent.target_update_period = 2000",
        "JaxDQNAgent.epsilon_train = 0.01", "create_optimizer.learning_rate = 1e-4",
        "AtariPreprocessing.terminal_on_life_loss = True", "Runner.num_iterations = 1",
        "create_atari_environment.sticky_actions = False", "Runner.training_steps = 100_000",
    )  # fmt: skip
    experiment = theirs(SMALL, *lines, module="labs.atari_100k.atari_100k_rainbow_agent")
    assert type(experiment.agent) is C51Agent
    assert experiment.settings == build("der.gin", SMALL).settings


def test_atari_100k_can_be_drq(theirs):
    parts = (
        "noisy = False",
        "distributional = False",
        "num_atoms = 1",
        "replay_scheme = 'uniform'",
    )
    lines = [f"JaxFullRainbowAgent.{p}" for p in (*parts, "num_updates_per_train_step = 8")]
    lines += ["Atari100kRainbowAgent.data_augmentation = True", "JaxDQNAgent.epsilon_train = 0.1"]
    agent = theirs(SMALL, *lines, module="labs.atari_100k.atari_100k_rainbow_agent").agent
    assert isinstance(agent, DrQAgent) and not isinstance(agent, C51Agent)
    assert (agent.gradient_steps, agent.epsilon_train, agent.double) == (8, 0.1, True)
    assert agent.loss_name == "HuberLoss"


def test_sac_has_dopamines_entropy_and_reward_scale(theirs):
    lines = (
        "create_continuous_agent.agent_name = 'sac'", "SACAgent.reward_scale_factor = 0.1",
        "SACAgent.network = @continuous_networks.ActorCriticNetwork", "SACAgent.hidden_units = 4",
        "SACAgent.target_entropy = None", "ContinuousRunner.training_steps = 1_000",
        "create_gym_environment.environment_name = 'HalfCheetah'",
        "create_gym_environment.version = 'v2'",
    )  # fmt: skip
    experiment = theirs(*lines, game="my_envs:Wide-v0")
    assert (experiment.agent.target_entropy, experiment.agent.reward_scale) == (-1, 0.1)
    if not gymnasium.__version__.startswith("1.1."):  # which still has v2
        assert "successor HalfCheetah-v4" in experiment.notes[0]
    assert_settings(
        experiment,
        "mlp_torso.hidden = [4, 4]", "Runner.clip_rewards = False", "Runner.training_steps = 1000",
        "ContinuousAgent.standardize_observations = False",
    )  # fmt: skip
    with pytest.raises(ConfigError, match="hard target"):
        theirs(*lines, "SACAgent.target_update_type = 'hard'")
