import importlib
import sys

import pytest

import runners
from agents.errors import StateMismatch
from runners.config import registry
from tests.support import TINY_DQN, train_here

SOURCE = """
import gin, agents

@gin.configurable
class Twin(agents.DQNAgent):
    version = {version}

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.{counter} = 0
"""


@pytest.fixture
def train_twin(tmp_path):
    def forget():
        sys.modules.pop("twin", None)
        registry.forget("twin")

    def train(run, *bindings, version=1, counter="tally"):
        forget()
        (tmp_path / "twin.py").write_text(SOURCE.format(version=version, counter=counter))
        (tmp_path / "a.gin").write_text("import twin\ncreate_agent.agent = @Twin")
        files = ["cartpole.gin", tmp_path / "a.gin"]
        train_here(tmp_path / run, files, *TINY_DQN, "Runner.training_steps = 30", *bindings)

    yield train
    forget()
    sys.path.remove(str(tmp_path))


@pytest.mark.slow
def test_each_loaded_run_has_its_own_module_and_the_users_stays(train_twin, tmp_path):
    for version in (1, 2, 3):
        train_twin(str(version), version=version)
    assert [runners.load(tmp_path / name).agent.version for name in "12"] == [1, 2]
    assert importlib.import_module("twin").Twin is registry.find("Twin", "").wrapped
    assert sys.modules["twin"].Twin.version == 3


@pytest.mark.slow
def test_a_runs_own_name_beats_the_same_one_in_another_module(train_twin, tmp_path):
    train_twin("run")
    exec(SOURCE.format(version=2, counter="tally"), {"__name__": "other"})
    try:
        assert runners.load(tmp_path / "run").agent.version == 1
    finally:
        registry.forget("other")


def test_a_renamed_attribute_stops_the_resume(train_twin):
    train_twin("run")
    with pytest.raises(StateMismatch, match="no agent.count, .* its agent.tally has no place"):
        train_twin("run", "Runner.num_iterations = 3", counter="count")
