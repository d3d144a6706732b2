import subprocess
import sys

import pytest

from tests.processes import ROOT
from tests.support import DATA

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
