"""Run folders that earlier releases wrote. Never regenerate them: add a folder for a new format."""

import json
import shutil

import numpy as np
import pytest

import runners
from tests.processes import Command
from tests.support import DATA, slow_but_for, train_well

FOLDERS = sorted(path.parent for path in DATA.glob("format*/*/run.json"))
REDRAWN = ("bootstrapped", "ez_greedy", "recurrent", "resets")
"""These now act in the graph, on other random numbers, or reset other layers."""


def test_there_is_one_for_each_family():
    families = "atari prioritized actor_critic sac evolution c51 qr iqn ez_greedy ppo pqn offline"
    assert set(families.split()) <= {folder.name for folder in FOLDERS}


@pytest.mark.parametrize(
    "stored",
    slow_but_for(FOLDERS, "format1/prioritized", "format2/old_names", "format3/compiled"),
    ids=lambda path: f"{path.parent.name}/{path.name}",
)
def test_a_stored_run_evaluates_and_resumes(stored, tmp_path):
    folder = shutil.copytree(stored, tmp_path / "run")
    expected = json.loads(stored.with_suffix(".json").read_text())
    output = Command(
        "evaluate", [f"--base_dir={folder}", "--best", "--episodes=1", "--trust_code"]
    ).succeed()
    assert "(1 episodes)" in output
    assert (
        f"resuming at step {expected['stopped_at']:,}"
        in train_well(folder / "config.gin", folder, flags=["--trust_code"]).stdout
    )
    assert (folder / "episodes.csv").read_bytes().startswith((stored / "episodes.csv").read_bytes())
    if stored.name in REDRAWN:
        return
    # The unbroken run's final weights, from that release, up to another processor's rounding.
    weights = runners.load(folder).agent.policy_network.get_weights()
    np.testing.assert_allclose(weights[-2].ravel(), expected["last_kernel"], atol=2e-3)


def test_a_run_that_an_earlier_release_misread_goes_on_as_it_was_trained():
    run = runners.load(DATA / "format1/images", trust_code=True)  # floats, with 4 channels first
    scale, convolution = run.agent.online_network.layers[1:3]
    assert (scale.factor, convolution.kernel.shape[2]) == (1 / 255, 10)
    assert not runners.load(DATA / "format1/batch_norm", trust_code=True).agent.training_mode
