import keras
import pytest

from agents import C51Agent, DQNAgent
from agents.optimizers import FusedAdam
from tests.support import build, linear_agent, run_steps


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("double", lambda agent: setattr(agent, "double", True)),
        ("optimizer", lambda agent: setattr(agent.optimizer, "learning_rate", 0.5)),
        (
            "online_network",
            lambda agent: setattr(
                agent, "online_network", keras.models.clone_model(agent.online_network)
            ),
        ),
    ],
)
def test_a_change_that_can_have_no_effect_is_named(name, change):
    agent = linear_agent(DQNAgent, [0], [0], optimizer=FusedAdam)
    agent.epsilon_train, agent.update_period = 0.5, 2  # Python reads these at every step
    agent.metrics()
    assert agent.notes == []
    change(agent)
    agent.metrics()
    (note,) = agent.notes
    assert note.startswith(f"self.{name} has changed")


@pytest.mark.slow
def test_training_alone_changes_nothing_that_was_read_once():
    experiment = build("tuned/rainbow_cartpole.gin", "DQNAgent.min_replay_history = 10")
    run_steps(experiment, 20)
    experiment.tracker.restore(experiment.tracker.capture(), False)
    experiment.agent.metrics()
    assert experiment.agent.notes == [] and type(experiment.agent) is C51Agent
