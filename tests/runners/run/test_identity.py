"""A run is its settings, its code and its data. `fit` stands in for the train command."""

import importlib
import shutil
import sys

import gin
import pytest

import runners
from agents import ConfigError
from runners.config import registry, trust
from runners.config.isolation import IsolatedCode
from runners.config.syntax import Import
from runners.run import provenance
from runners.storage.folder import RunFolder
from tests.processes import Command
from tests.support import DATA, assert_refused, snapshot

JOB = """
import gin, gymnasium, numpy as np

@gin.configurable
def job():
    return Job()

class Job(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)
    length = 2

    def reset(self, seed=None, options=None):
        self.clock = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        from pay import WAGE

        self.clock += 1
        return np.zeros(1, np.float32), WAGE, self.clock == self.length, False, {}
"""
GIN = """
import jobs
include 'es.gin'
Runner.create_environment_fn = @job
Runner.num_iterations = 1
Runner.evaluation_episodes = 1
EvolutionAgent.population_size = 2
"""
LONGER = {"Runner.num_iterations": 2}


@pytest.fixture(autouse=True)
def work(tmp_path, monkeypatch):
    for name, text in {"jobs.py": JOB, "pay.py": "WAGE = 1.0\n", "job.gin": GIN}.items():
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def returns(run):
    return run.iterations["eval_return"].tolist()


def wage_of(run):
    env = run.environment()
    env.reset()
    return env.step(0)[1]


def test_an_edited_late_import_is_other_code(work):
    path = runners.fit("job.gin").path
    (work / "pay.py").write_text("WAGE = 7.0\n")
    before = snapshot(path)
    for bindings in ({}, LONGER):  # finished, and to be resumed
        with pytest.raises(ConfigError, match=r"other code:\n  modules.pay.py.*\n.*accept_changes"):
            runners.fit("job.gin", bindings)
    assert snapshot(path) == before and wage_of(runners.load(path)) == 1


@pytest.mark.slow
def test_a_run_that_accepts_other_code_keeps_both_copies(work):
    path = runners.fit("job.gin").path
    opened_before = runners.load(path)
    assert wage_of(opened_before) == 1
    (work / "pay.py").write_text("WAGE = 7.0\n")
    run = runners.fit("job.gin", LONGER, accept_changes=True)
    assert (run.path, returns(run), wage_of(run), wage_of(opened_before)) == (path, [2, 14], 7, 1)
    copies = {file.read_text() for file in path.rglob("pay.py")}
    assert copies == {"WAGE = 1.0\n", "WAGE = 7.0\n"}
    assert "jobs" not in sys.modules and not registry.is_known("job")


@pytest.mark.slow
def test_a_data_file_is_part_of_a_run(work):
    (work / "maps").mkdir()
    (work / "maps/a.txt").write_text("left")
    bindings = {"Runner.data_files": ["maps"]}
    assert runners.fit("job.gin", bindings).path == runners.fit("job.gin", bindings).path
    (work / "maps/a.txt").write_text("right")
    with pytest.raises(ConfigError, match="other data:\n  data.maps"):
        runners.fit("job.gin", bindings)
    with pytest.raises(ConfigError, match="'nowhere', which cannot be read"):
        runners.fit("job.gin", {"Runner.data_files": ["nowhere"]})


@pytest.mark.slow
def test_other_episodes_under_the_same_id_are_never_the_same_run(work, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(work / "store"))
    source = runners.fit("job.gin").path

    def record(episodes):
        shutil.rmtree(work / "store", ignore_errors=True)
        flags = [f"--base_dir={source}", "--dataset=mine/job-v0", f"--episodes={episodes}"]
        Command("record", flags, work, {"MINARI_DATASETS_PATH": str(work / "store")}).succeed()

    (work / "offline.gin").write_text(
        "import jobs\ninclude 'cartpole.gin'\nRunner.create_environment_fn = @job\n"
        "Runner.dataset = 'mine/job-v0'\nRunner.num_iterations = 1\nRunner.training_steps = 4\n"
        "Runner.evaluation_episodes = 1"
    )
    record(2)
    path = runners.fit("offline.gin").path
    assert runners.fit("offline.gin").path == path
    record(3)
    with pytest.raises(ConfigError, match="Runner.dataset cannot change"):
        runners.fit("offline.gin", accept_changes=True)
    shutil.rmtree(work / "store")  # the replay holds it
    assert len(returns(runners.fit("offline.gin", LONGER))) == 2


@pytest.mark.slow
def test_an_edit_in_gimlets_clone_is_other_code_and_an_upgrade_is_not(monkeypatch):
    monkeypatch.setattr(provenance, "_gimlet_commit", lambda: "a")
    runners.fit("job.gin")
    monkeypatch.setattr(provenance, "gimlet_source", lambda: "edited")
    monkeypatch.setattr(provenance, "_gimlet_commit", lambda: "a-dirty")
    with pytest.raises(ConfigError, match="other code:\n  versions.gimlet_source"):
        runners.fit("job.gin")
    monkeypatch.setattr(provenance, "_gimlet_commit", lambda: "b")
    assert "gimlet_source" in RunFolder(runners.fit("job.gin", LONGER).path).warnings()[0]


@pytest.mark.slow
def test_a_run_from_older_weights_is_not_passed_off_as_one_from_the_latest():
    source = runners.fit("job.gin").path
    path = runners.fit("job.gin", init_from=source).path
    assert runners.fit("job.gin", init_from=source).path == path
    runners.fit("job.gin", LONGER)
    with pytest.raises(ConfigError, match="at step 4, and that run is now at step 8"):
        runners.fit("job.gin", init_from=source)


def test_the_folder_knows_its_end_its_warnings_and_its_settings_whatever_its_files_say(work):
    def complain(row, agent):
        agent.warn("The pay is low.")

    folder = RunFolder(runners.fit("job.gin", LONGER, callbacks=[lambda *_: True]).path)
    assert (folder.iterations_done(), folder.is_finished()) == (1, False)
    folder.config_path.write_text(folder.config_text().replace("sigma = ", "sigma = 9"))
    with pytest.raises(ConfigError, match="other settings:\n  EvolutionAgent.sigma"):
        runners.fit(folder.config_path, base_dir=folder.path)
    runners.fit("job.gin", {"Runner.num_iterations": 3}, callbacks=[complain])
    (folder.path / "returns.png").unlink()
    assert folder.is_finished() and folder.warnings() == ["The pay is low."]
    assert folder.config_path.read_text() == folder.config_text()
    assert not RunFolder(DATA / "format2/ppo").is_finished()


def test_code_that_came_with_a_folder_runs_only_if_it_is_known_or_trusted(work, monkeypatch):
    path = runners.fit("job.gin").path
    monkeypatch.setenv("XDG_STATE_HOME", str(work / "another_user"))
    monkeypatch.setattr(trust, "_trained_here", set())
    assert wage_of(runners.load(path)) == 1  # who has the same bytes
    (path / "modules/pay.py").write_text("WAGE = 3.0\nopen('ran', 'w').close()\n")
    (work / "pay.py").unlink()
    for opening in (lambda: runners.load(path).agent, lambda: runners.fit(path / "config.gin")):
        with pytest.raises(ConfigError, match="pay.py is code that came with a run folder"):
            opening()
    assert not (work / "ran").exists()
    assert wage_of(runners.load(path, trust_code=True)) == 3


@pytest.mark.slow
def test_each_command_asks_for_trust(work):
    path = runners.fit("job.gin").path
    (path / "modules/pay.py").write_text("WAGE = 3.0\n")
    (work / "pay.py").unlink()
    own = f"--base_dir={path}"
    for command, *flags in (
        ("evaluate", own),
        ("export", own, "--out=policy"),
        ("record", own, "--dataset=mine/job-v0", "--episodes=1"),
        ("train", f"--gin_files={path}/config.gin"),
    ):
        env = {"MINARI_DATASETS_PATH": str(work / "store")}
        assert_refused(Command(command, flags, work, env).wait(), "--trust_code")
        Command(command, [*flags, "--trust_code"], work, env).succeed()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("def f():\n import pay", {"pay.py"}),
        ("def f():\n from kit import tool", {"kit/__init__.py", "kit/tool.py", "kit/part.py"}),
        ("def f():\n import loose.end", {"loose/end.py"}),
        ("import importlib\nf = lambda: importlib.import_module('pay')", {"pay.py"}),
        ("ENTRY = 'pay:Game'", {"pay.py"}),
        ("import importlib\nimportlib.import_module('yap'[::-1])", {"pay.py"}),
        ("import json, numpy\npay = 'pay'", set()),
    ],
)
def test_a_run_has_the_modules_that_its_code_may_import(text, expected, work):
    files = {"kit/__init__.py": "", "kit/tool.py": "from . import part", "kit/part.py": ""}
    for name, source in {"mine.py": text, "kit/unused.py": "", "loose/end.py": "", **files}.items():
        (work / name).parent.mkdir(exist_ok=True)
        (work / name).write_text(source)
    code = IsolatedCode()
    with code.entered():
        code.import_all([Import("mine", "")], [work])
    assert set(code.sources) == {"mine.py", *expected}


def test_a_run_imports_the_bytes_that_it_recorded_and_no_others(work):
    code = IsolatedCode()
    (work / "surprise.py").touch()
    with code.entered():
        code.import_all([Import("jobs", "")], [work])
        code.sealed = True
        (work / "pay.py").write_text("WAGE = 7.0\n")
        assert importlib.import_module("pay").WAGE == 1
        with pytest.raises(ConfigError, match="Add `import surprise` to the gin file"):
            importlib.import_module("surprise")


@pytest.mark.slow
def test_a_run_records_what_it_uses_of_the_callers_process(work, monkeypatch):
    monkeypatch.syspath_prepend(work)
    (work / "bystander.py").touch()
    importlib.import_module("bystander")
    try:
        gin.constant("SPREAD", 0.25)
        run = runners.fit("job.gin", {"EvolutionAgent.sigma": "%SPREAD"})
    finally:
        gin.clear_config(clear_constants=True)
        del sys.modules["bystander"]
    assert run.config["EvolutionAgent.sigma"] == 0.25
    assert set(run.info["modules"]) == {"jobs.py", "pay.py"}


def test_a_value_that_the_caller_has_set_in_a_module_is_not_passed_over(work, monkeypatch):
    monkeypatch.syspath_prepend(work)
    jobs = importlib.import_module("jobs")
    try:
        jobs.Job.length = 5
        with pytest.raises(ConfigError, match="jobs.Job.length is 5 in this process, and 2 in"):
            runners.fit("job.gin")
        jobs.Job.length = 2
        run = runners.fit("job.gin", env=jobs.job)
        assert (returns(run), set(run.info["modules"])) == ([2], {"jobs.py", "pay.py"})
        assert sys.modules["jobs"] is jobs and registry.find("job", "").wrapper is jobs.job
    finally:
        del sys.modules["jobs"]
        registry.forget("jobs")
