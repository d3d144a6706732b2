import pytest

from agents import ConfigError
from runners.config.changes import differences
from tests.support import build

IDEAS = """
import gin
import tensorflow as tf

from agents import DQNAgent


@gin.configurable
def audited_bonus(size=0.0):
    return size


@gin.configurable
def audited_torso(observations, width=3):
    return observations


@gin.configurable
class LateBonus(DQNAgent):
    # Not with audited_torso.
    def end_iteration(self):
        if self.steps > 100_000:
            self.log("Bonus", audited_bonus())


@gin.configurable
class MeanTarget(DQNAgent):
    def _target(self, batch):
        values = tf.reduce_mean(self.target_network(batch.next_observations), axis=1)
        return batch.rewards + batch.discounts * values


@gin.configurable
class LogsDouble(MeanTarget):
    def end_iteration(self):
        self.log("Double", self.double)


@gin.configurable
class OwnLoss(DQNAgent):
    def _loss(self, batch, prediction, targets):
        loss = tf.reduce_mean(prediction.q_values, axis=1) - targets
        return loss * loss
"""


@pytest.fixture(scope="module")
def ideas(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ideas")
    (folder / "audited.py").write_text(IDEAS)
    (folder / "ideas.gin").write_text(
        "include 'cartpole.gin'\nimport audited\nDQNAgent.double = True"
    )

    def with_agent(name, before="", after=""):
        lines = f"{before}\ncreate_agent.agent = @{name}".strip().splitlines()
        return build(folder / "ideas.gin", *lines, *after.splitlines())

    return with_agent


def test_a_function_counts_as_used_if_the_runs_own_code_names_it(ideas):
    late = ideas("LateBonus", after="audited_bonus.size = 2")
    assert late.settings["audited_bonus.size"] == "2.0"
    with pytest.raises(ConfigError, match="nothing in this run uses audited_torso.width"):
        ideas("LateBonus", after="audited_torso.width = 2")
    with pytest.raises(ConfigError, match="nothing in this run uses audited_bonus.size"):
        ideas("MeanTarget", after="audited_bonus.size = 2")


def test_a_setting_that_no_hook_reads_is_said_to_have_no_effect(ideas):
    plain, mean = ideas("DQNAgent"), ideas("MeanTarget")
    assert "\n# DQNAgent.double has no effect here, since no hook" in mean.config_text
    assert list(map(str, differences(plain.settings, mean.settings, set()))) == [
        "DQNAgent.double: True -> (not used)",
        "create_agent.agent: @DQNAgent -> @MeanTarget",
    ]
    # A stored run may have it among its settings.
    stored = mean.settings | {"DQNAgent.double": "True"}
    assert differences(stored, mean.settings, mean.defaults) == []
    assert ideas("LogsDouble").settings["DQNAgent.double"] == "True"


def test_what_only_an_unread_setting_refers_to_has_no_effect_either(ideas):
    huber = "DQNAgent.loss = @huber_loss\nhuber_loss.delta = 2"
    own = ideas("OwnLoss", before=huber)
    assert [note.split()[0] for note in own.notes] == ["huber_loss.delta"]
    assert "huber_loss.delta" not in own.settings
    with pytest.raises(ConfigError, match="nothing in this run uses huber_loss.delta, since"):
        ideas("OwnLoss", after=huber)
