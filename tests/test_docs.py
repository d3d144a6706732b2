"""The manual: its examples run, its links hold, and its reference is the source's."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from docs import reference
from runners.config.bindings import Config
from tests.processes import ROOT, Command
from tests.support import train_well

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BRIEF = {
    "Runner.num_iterations": 1,
    "Runner.training_steps": 128,
    "Runner.evaluation_episodes": 1,
    "Runner.max_steps_per_episode": 20,
    "Runner.threads": 1,
    "Runner.loop": "python",
    "DQNAgent.min_replay_history": 64,
}
BINDINGS = [f"{key} = {value!r}" for key, value in BRIEF.items()]
FLAGS = [f"--gin_bindings={binding}" for binding in BINDINGS]
SHORTER = {
    "train": FLAGS,
    "compare": [*FLAGS, "--max_seeds=1"],
    "tune": [*FLAGS, "--trials=1", "--num_seeds=1"],
    "evaluate": ["--episodes=1"],
}
PRELUDE = f"""
import functools, runners
fit = runners.fit
runners.fit = lambda file, bindings, **more: fit(file, bindings | {BRIEF}, **more)
runners.run_comparison = functools.partial(runners.run_comparison, bindings={BRIEF}, max_seeds=1)
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def test_the_reference_is_what_the_source_gives():
    assert reference.PAGE.read_text() == reference.page(), "run python docs/reference.py"


def test_the_site_builds_and_links_lead_somewhere(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", f"--site-dir={tmp_path}"]
    built = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    for page in (*ROOT.glob("*.md"), *PAGES):
        text = page.read_text()
        for target in re.findall(r"\]\((?!http)([^)#]+)", text):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
        for path in re.findall(r"\b(?:benchmarks|examples)/[\w/]+\.\w+", text):
            assert (ROOT / path).exists(), f"{page.name}: {path}"


@pytest.mark.parametrize("block", [each for page in PAGES for each in blocks(page, "gin")])
def test_each_gin_example_is_sound(block, tmp_path):
    (tmp_path / "example.gin").write_text(block)
    config = Config([str(tmp_path / "example.gin")], module_folders=[ROOT / "examples"])
    assert {binding.where.partition(":")[0] for binding in config.history} >= {
        str(tmp_path / "example.gin")
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config", "bindings"),
    [
        ("cartpole.gin", ["create_agent.agent = @Rehearsing", "q_network.torso = @my_torso"]),
        ("ppo.gin", ["create_agent.agent = @DualClip"]),
    ],
)
def test_the_variants_of_the_hooks_page_train(config, bindings, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(blocks(ROOT / "docs/hooks.md", "python")))
    own = [*BINDINGS[:-1], "OnPolicyAgent.rollout_steps = 8"] if "ppo" in config else BINDINGS
    result = train_well(config, tmp_path / "run", *own, "import page", *bindings, cwd=tmp_path)
    assert "Finished after 128 steps" in result.stdout


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "sh")], ids=lambda p: p.name)
def test_a_pages_commands_and_scripts_run(page, tmp_path):
    """In their order, and shortened. Where a page needs the run of train.md, it gets one."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    for file in ROOT.glob("examples/advantage_learning.*"):
        shutil.copy(file, tmp_path)
    if page.name in ("agents.md", "export.md"):
        train_well("tuned/cartpole.gin", tmp_path / "runs/pole", *BINDINGS)
    env = {"MINARI_DATASETS_PATH": str(tmp_path / "datasets")}
    lines = "".join(blocks(page, "sh"))
    for name, rest in re.findall(r"^(?:gimlet |python -m runners\.)(\w+)(.*)", lines, re.M):
        flags = [*shlex.split(rest, comments=True), *SHORTER.get(name, [])]
        result = Command(name, flags, tmp_path, env).wait(600)
        assert result.status == 0, f"{name}{rest}\n{result.stdout}{result.stderr}"
    if page.name != "README.md" and (code := "\n".join(blocks(page, "python"))):
        (tmp_path / "script.py").write_text(PRELUDE + code)
        subprocess.run([sys.executable, "script.py"], cwd=tmp_path, env=os.environ, check=True)
