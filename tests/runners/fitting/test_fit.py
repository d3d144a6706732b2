import functools
import math
import os
import signal
import subprocess
import sys
import threading

import gin
import gymnasium
import nbclient
import nbformat
import numpy as np
import pytest
import tensorflow as tf

import runners
from agents import ConfigError, DQNAgent
from runners.config import registry
from tests.processes import ROOT, Command, outcome
from tests.support import TINY_DQN, train_well

TINY = {key: eval(value) for key, value in (line.split(" = ") for line in TINY_DQN)}
TINY["Runner.threads"] = 1


def test_it_writes_the_commands_run_whatever_ran_before(tmp_path):
    names = {c.selector for c in registry.everything()}

    class FBAgent(DQNAgent):  # the name of a shipped one
        def _target(self, batch):
            return -super()._target(batch)

    runners.fit(
        "cartpole.gin", TINY | {"DQNAgent.gamma": 0.1}, agent=FBAgent, base_dir=tmp_path / "a"
    )
    assert {c.selector for c in registry.everything()} == names and not gin.config_str().strip()
    np.random.seed(5)
    files = ["cartpole.gin", "variants/fb.gin"]
    run = runners.fit(files, TINY | {"FBAgent.k": np.int64(3)}, seed=3, base_dir=tmp_path / "b")
    assert np.random.random() == np.random.RandomState(5).random()
    train_well(files, tmp_path / "c", *TINY_DQN, "FBAgent.k = 3", flags=["--seed=3"])
    assert outcome(tmp_path / "b") == outcome(tmp_path / "c")
    assert run.config_text == (tmp_path / "c/config.gin").read_text()


def corridor_and_agent(length):
    start = np.float32([0, 1])

    class Corridor(gymnasium.Env):
        observation_space = gymnasium.spaces.Box(0, 9, (2,))
        action_space = gymnasium.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            self.steps = 0
            return start, {}

        def step(self, action):
            self.steps += 1
            return start * self.steps, float(action), self.steps == length, False, {}

    class Halving(DQNAgent):
        def __init__(self, *args, share=0.5, **kwargs):
            super().__init__(*args, **kwargs)
            self.share = share

        def _target(self, batch):
            return self.share * tf.identity(super()._target(batch))

    return lambda: Corridor(), Halving


@pytest.mark.slow
def test_another_process_opens_a_run_whose_code_is_in_no_module(tmp_path):
    make, agent = corridor_and_agent(7)
    bindings = TINY | {"Halving.share": 0.25}
    run = runners.fit("cartpole.gin", bindings, env=make, agent=agent, base_dir=tmp_path / "a")
    assert (type(run.agent).__name__, run.agent.share) == ("Halving", 0.25)
    assert "7 steps" in Command("evaluate", [f"--base_dir={run.path}"], tmp_path).succeed()
    train_well(run.path / "config.gin", tmp_path / "b", cwd=tmp_path)
    assert outcome(tmp_path / "b") == outcome(tmp_path / "a")


@pytest.mark.slow
def test_each_call_trains_the_definitions_as_they_are_then(tmp_path, monkeypatch):
    class Job(gymnasium.Env):
        observation_space = gymnasium.spaces.Box(0, 1, (1,))
        action_space = gymnasium.spaces.Discrete(2)
        wage, visits = 0.0, []

        def reset(self, seed=None, options=None):
            self.visits.append(seed)
            return np.zeros(1, np.float32), {}

        def step(self, action):
            return np.zeros(1, np.float32), self.wage, True, False, {}

    monkeypatch.chdir(tmp_path)
    runs, bindings = [], {"Runner.num_iterations": 1, "EvolutionAgent.population_size": 2}
    for Job.wage in (1.0, 7.0, 1.0):
        runs.append(runners.fit("es.gin", bindings, env=Job))
    assert [set(run.episodes["return"]) for run in runs] == [{1}, {7}, {1}]
    assert runs[0].path == runs[2].path
    assert runs[1].environment().wage == 7 and (Job.wage, Job.visits) == (1, [])


def test_what_cannot_be_saved_is_refused(tmp_path):
    lock = threading.Lock()
    with pytest.raises(ConfigError, match="cannot save make_env, .*lock"):
        runners.fit("cartpole.gin", env=lambda: lock, base_dir=tmp_path)


def test_callbacks_watch_and_stop_and_an_interrupt_saves(tmp_path):
    bindings, rows = TINY | {"Runner.num_iterations": 3, "Runner.evaluation_episodes": 0}, []
    fit = functools.partial(runners.fit, "cartpole.gin", bindings)

    def watch(row, agent):
        rows.append((row["iteration"], agent.steps, math.isnan(row["eval_return"])))

    run = fit(base_dir=tmp_path / "a", callbacks=[lambda row, _: row["step"] >= 200, watch])
    assert run.iterations["step"].tolist() == [200]
    with pytest.raises(KeyboardInterrupt):
        fit(base_dir=run.path, callbacks=[watch, lambda *_: os.kill(os.getpid(), signal.SIGINT)])
    fit(base_dir=run.path, callbacks=[watch])
    assert rows == [(0, 200, True), (1, 400, True), (2, 600, True)]
    assert outcome(run.path) == outcome(fit(base_dir=tmp_path / "b").path)


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ({"bindings": {"DQNAgent.gama": 0.9}}, r"bindings\['DQNAgent.gama'\]: .* DQNAgent.gamma"),
        ({"bindings": {"DQNAgent.gamma": "0.9\nimport os"}}, "but must be"),
        ({"bindings": {"DQNAgent.gamma": math.nan}}, "DQNAgent.gamma"),
        ({"bindings": {"import os\nDQNAgent.gamma": 1}}, "a key must be a gin name"),
        ({"bindings": {"DQNAgent.optimizer": object()}}, "gin cannot hold"),
        ({"bindings": ["DQNAgent.gamma = 1"]}, "must be a dict"),
        ({"env": gymnasium.make("CartPole-v1")}, "env= takes a function"),
        ({"env": lambda: 3}, "must return a gymnasium.Env"),
        ({"env": lambda: 3, "game": "Pong"}, "both game= and env="),
        ({"agent": dict}, "agent=: create_agent.agent"),
        ({"seed": -1}, "seed=: Runner.seed"),
        ({"game": "CartPol-v1"}, "CartPole-v1"),
        ({"callbacks": [3]}, "callbacks= takes functions"),
        ({"base_dir": "gs://bucket/run"}, "is a URL"),
    ],
)
def test_a_mistake_raises_config_error_and_writes_nothing(arguments, phrase, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ConfigError, match=phrase):
        runners.fit("cartpole.gin", **arguments)
    assert not list(tmp_path.iterdir()) and runners.ConfigError is ConfigError


SCRIPT = """
import dataclasses, functools, gin, gymnasium, keras, runners, tensorflow as tf
from agents import PPOAgent
from helper import WIDTH, make_pole

class Twice(keras.layers.Layer):
    def call(self, x):
        return 2 * x

@gin.configurable
@functools.lru_cache
def width(factor=1):
    return WIDTH * factor

@gin.configurable(denylist=["observations"])
def wide(observations, kind="relu"):
    assert kind in {"relu", "tanh", "elu"}
    return Twice()(keras.layers.Dense(width(), kind)(observations))

@tf.function
def bounded(loss):
    return tf.minimum(loss, 9.0)

@dataclasses.dataclass
class Visit:
    step: int

@gin.configurable
class Base(PPOAgent):
    def __init__(self, *args, limit=1.0, **kwargs):
        super().__init__(*args, **kwargs)
        self.limit, self.visits = limit, []

    def end_iteration(self):
        super().end_iteration()
        self.visits.append(Visit(self.steps))

class Mine(Base):
    def _policy_loss(self, batch, ratios, advantages):
        loss = bounded(super()._policy_loss(batch, ratios, advantages))
        if tf.reduce_max(loss) > self.limit:  # AutoGraph needs the source
            loss = loss / 2
        return loss

gymnasium.register("Mine-v0", lambda: make_pole(), max_episode_steps=3)
bindings = {"Runner.num_iterations": 1, "Runner.training_steps": 512, "width.factor": 2}
bindings["Runner.schedule_iterations"] = 2
bindings |= {"actor_critic_network.torso": "@wide", "Base.limit": 4.0, "wide.kind": "tanh"}
run = runners.fit("ppo.gin", bindings, game="Mine-v0", agent=Mine)
print(run.agent.limit, run.agent.policy_network.weights[0].shape, run.path)
"""


@pytest.mark.slow
def test_a_script_resumes_its_run_and_the_run_stands_alone(tmp_path):
    (code := tmp_path / "code").mkdir()
    helper = "import gymnasium\nWIDTH = 5\ndef make_pole(): return gymnasium.make('CartPole-v1')"
    (code / "helper.py").write_text(helper)
    longer = "# on other lines\n" + SCRIPT.replace('iterations": 1', 'iterations": 2')
    for script in (SCRIPT, longer):
        (code / "script.py").write_text(script)
        output = subprocess.check_output(
            [sys.executable, code / "script.py"], cwd=tmp_path, text=True
        )
    assert "resuming at step 512" in output and "4.0 (4, 10)" in output
    code.rename(tmp_path / "gone")
    assert (
        "3 steps" in Command("evaluate", [f"--base_dir={output.split()[-1]}"], tmp_path).succeed()
    )


@pytest.mark.slow
def test_the_notebook_runs_and_its_run_opens_elsewhere(tmp_path):
    notebook = nbformat.read(ROOT / "examples/quickstart.ipynb", 4)
    resources = {"metadata": {"path": str(tmp_path)}}
    nbclient.NotebookClient(notebook, timeout=600, resources=resources).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    text = "".join(output.get("text", "") for output in outputs)
    assert "Stopped by a callback" in text and "\r" not in text and "warning" not in text
    assert any("text/html" in output.get("data", ()) for output in outputs)
    assert (tmp_path / "corridor.onnx").exists()
    result = Command("evaluate", ["--base_dir=runs/corridor"], tmp_path).succeed()
    assert "mean return: 0.93" in result
