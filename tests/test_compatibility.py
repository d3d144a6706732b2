"""What release c08a07d offered. `data/released_names.json` lists its modules and public names."""

import importlib
import json
import subprocess
import sys

import pytest

from runners.run.experiment import default_base_dir
from tests.processes import ROOT
from tests.support import DATA, build

RELEASED = json.loads((DATA / "released_names.json").read_text())


@pytest.mark.parametrize("path", RELEASED["modules"])
def test_a_released_path_imports_with_its_names(path):
    module = importlib.import_module(path)
    assert [name for name in RELEASED["modules"][path] if not hasattr(module, name)] == []


def test_an_old_path_gives_the_same_class_as_the_new_one():
    from agents.fb import FBAgent

    assert FBAgent is importlib.import_module("agents.dqn.fb").FBAgent


def test_each_released_gin_name_resolves_at_any_length():
    from runners.config import registry

    registry.load()
    for selector in RELEASED["selectors"]:
        parts = selector.split(".")
        for start in range(len(parts)):
            assert registry.find(".".join(parts[start:]), "").name == parts[-1]


def test_a_command_keeps_its_default_folder():
    experiment = build("cartpole.gin", "agents.dqn.DQNAgent.gamma = 0.5")
    assert experiment.agent.gamma == 0.5
    folder = default_base_dir(["cartpole.gin"], experiment.config, None)
    assert folder.as_posix() == RELEASED["default_folder"]


SETTINGS = """
import os, sys
import agents, networks, replay, runners
assert "TF_ENABLE_ONEDNN_OPTS" not in os.environ
import tensorflow as tf

def settings():
    graph = tf.function(lambda: tf.add_n([tf.random.normal([])] * 3)).get_concrete_function().graph
    return (
        tf.config.optimizer.get_experimental_options(), tf.get_logger().level,
        tf.config.threading.get_intra_op_parallelism_threads(), tf.config.functions_run_eagerly(),
        [op.type for op in graph.get_operations()], os.environ.get("TF_ENABLE_ONEDNN_OPTS"),
    )

before = settings()
runners.load(sys.argv[1]).policy([0, 0, 0])
assert settings() == before, (settings(), before)
"""


@pytest.mark.slow
def test_importing_gimlet_and_loading_a_run_leave_tensorflow_as_it_was(monkeypatch):
    monkeypatch.delenv("TF_ENABLE_ONEDNN_OPTS")
    command = [sys.executable, "-c", SETTINGS, DATA / "format1/sac"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
