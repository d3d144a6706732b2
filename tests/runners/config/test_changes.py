from runners.config.changes import Change
from tests.support import build

OWN = """
from typing import Annotated

import gin
import gymnasium

from agents import DQNAgent


@gin.configurable
def maze(size=3, label: Annotated[str, "changeable"] = "a"):
    return gymnasium.make("CartPole-v1")


@gin.configurable
def power(errors, exponent=2.0):
    return abs(errors) ** exponent


@gin.configurable
class Picky(DQNAgent):
    fixed_settings = ("heads", "update_period")

    def __init__(self, *args, heads=2, pace=1.0, **kwargs):
        super().__init__(*args, **kwargs)
"""


def safe_among(experiment, *keys):
    changes = (Change(key, "0", experiment.settings[key]) for key in keys)
    in_effect, agent_class = experiment.audit.in_effect, type(experiment.agent)
    return [change.key for change in changes if change.is_safe(in_effect, agent_class)]


def test_a_setting_that_saved_state_depends_on_is_never_accepted():
    schedule = (
        "FusedAdam.learning_rate = @cosine_decay",
        "q_network.feature_loss = @decorrelation",
    )
    experiment = build("tuned/rainbow_cartpole.gin", *schedule)
    safe = [
        "Runner.training_steps",
        "Runner.threads",
        "DQNAgent.epsilon_fn",
        "DQNAgent.update_period",
        "FusedAdam.learning_rate",
        "FusedAdam.beta1",
        "cosine_decay.initial",
        "decorrelation.weight",
        "ReplayBuffer.batch_size",
        "PrioritizedSampler.beta",
    ]
    fixed = [
        "Runner.seed",
        "Runner.num_envs",
        "create_gym_environment.game_name",
        "create_agent.agent",
        "DQNAgent.gamma",
        "DQNAgent.optimizer",
        "DQNAgent.network",
        "C51Agent.vmax",
        "mlp_torso.activation",
        "ReplayBuffer.replay_capacity",
        "PrioritizedSampler.exponent",
    ]
    assert safe_among(experiment, *safe, *fixed) == safe


def test_a_users_setting_goes_by_its_annotation_its_class_or_its_place(tmp_path):
    (tmp_path / "changing.py").write_text(OWN)
    (tmp_path / "changing.gin").write_text("include 'cartpole.gin'\nimport changing")
    experiment = build(
        tmp_path / "changing.gin",
        "Runner.create_environment_fn = @maze",
        "create_agent.agent = @Picky",
        "DQNAgent.loss = @power",
        "DQNAgent.optimizer = @keras.optimizers.Adam()",
    )
    safe = ["maze.label", "power.exponent", "Picky.pace", "keras.optimizers.Adam.beta_1"]
    fixed = ["maze.size", "Picky.heads", "DQNAgent.update_period", "DQNAgent.gamma"]
    assert safe_among(experiment, *safe, *fixed) == safe
