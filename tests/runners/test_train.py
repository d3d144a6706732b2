import json
import os
import pty
import shutil
import subprocess
import sys

import pytest

import runners
from tests.processes import ROOT, Command
from tests.support import TINY_DQN, assert_refused, events, snapshot, train, train_well

TAGS = {
    "Train/NumEpisodes", "Train/AverageReturns", "Train/AverageStepsPerSecond", "Eval/NumEpisodes",
    "Eval/AverageReturns", "Train/EpisodeReturn", "Train/Epsilon", "Train/MeanQ",
    "Losses/HuberLoss", "Losses/Total_loss",
}  # fmt: skip


def test_dc_on_pong_in_a_terminal_from_an_unrelated_folder(tmp_path):
    bindings = [
        "Runner.num_iterations = 1", "Runner.training_steps = 42", "Runner.evaluation_episodes = 1",
        "Runner.max_steps_per_episode = 30", "DQNAgent.min_replay_history = 40",
        "DQNAgent.target_update_period = 42",
    ]  # fmt: skip
    command = [
        sys.executable,
        "-m",
        "runners.train",
        "--gin_files=gin_configs/dc.gin",
        "--game=pong",
    ]
    command += [f"--gin_bindings={binding}" for binding in bindings]
    environment = {k: v for k, v in os.environ.items() if not k.startswith("TF_")}
    environment |= {"PYTHONPATH": str(ROOT), "COLUMNS": "120"}
    screen, terminal = pty.openpty()
    result = subprocess.run(
        command, cwd=tmp_path, env=environment, stdout=terminal, stderr=subprocess.PIPE
    )
    shown = os.read(screen, 1 << 16).decode()
    assert (result.returncode, result.stderr) == (0, b"")
    (folder,) = tmp_path.glob("runs/dc-*/Pong/seed0")
    assert f"tensorboard --logdir {folder.relative_to(tmp_path)}" in shown and "DCAgent" in shown
    reader = events(folder)
    assert set(reader.Tags()["scalars"]) == TAGS
    (total,), (huber,) = (reader.Scalars(f"Losses/{name}") for name in ("Total_loss", "HuberLoss"))
    assert total.value > huber.value and total.step == 42
    assert b"decorrelation.weight = 0.01" in reader.Tensors("config")[0].tensor_proto.string_val[0]


def test_help_and_reading_a_run_need_no_tensorflow():
    script = "import sys, runners.train, runners.evaluate, runners.run.loading\n"
    # These must leave the import to `runtime`, which first silences TensorFlow's native logs.
    script += (
        "import runners.run.lifecycle, runners.check, runners.sweep, runners.config.bindings\n"
    )
    script += "print('tensorflow' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT) == b"False\n"
    usage = subprocess.check_output([sys.executable, "-m", "runners.train", "--help"], cwd=ROOT)
    assert b"--gin_files" in usage


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "my café run"
    train_well(
        "cartpole.gin",
        folder,
        *TINY_DQN,
        "Runner.num_envs = 3",
        "Runner.max_steps_per_episode = 30",
        "DQNAgent.epsilon_train = 0.8",  # so that episodes end at many lengths
    )
    return folder


def test_the_run_folder(finished):
    run = runners.load(finished)
    assert (
        (finished / "episodes.csv").read_text().startswith("phase,iteration,step,return,length\n")
    )
    assert run.iterations["step"].tolist() == [201, 402]  # rounded up to a multiple of 3
    assert run.iterations["eval_episodes"].tolist() == [2, 2]
    first = (run.episodes["phase"] == "train") & (run.episodes["iteration"] == 0)
    assert run.iterations["train_return"][0] == pytest.approx(run.episodes["return"][first].mean())
    assert (run.config["DQNAgent.gamma"], run.config["q_network.torso"]) == (0.99, "@mlp_torso")
    assert {"format_version", "seed", "command", "versions", "git_commit", "hardware"} <= {
        *run.info
    }
    assert (finished / "returns.png").read_bytes().startswith(b"\x89PNG")
    assert {path.suffix for path in finished.glob("checkpoints/*/*")} == {".json", ".npz"}


@pytest.mark.parametrize(("flags", "same"), [([], True), (["--seed=5"], False)])
@pytest.mark.slow
def test_a_runs_own_config_gives_the_same_episodes_and_another_seed_others(
    finished, tmp_path, flags, same
):
    train_well(finished / "config.gin", tmp_path, flags=flags)
    ours, theirs = ((folder / "episodes.csv").read_bytes() for folder in (tmp_path, finished))
    assert (ours == theirs) == same


def test_a_finished_run_says_so_and_stays_as_it_is(finished):
    before = snapshot(finished)
    assert "already finished" in train_well(finished / "config.gin", finished).stdout
    assert snapshot(finished) == before


def test_a_mean_of_no_episodes_is_empty(tmp_path):
    train_well(
        "pendulum.gin",
        tmp_path,
        "Runner.num_iterations = 1",
        "Runner.training_steps = 9",
        "Runner.evaluation_steps = 0",
    )
    assert (tmp_path / "iterations.csv").read_text().splitlines()[1].startswith("0,9,0,,0,,")


def test_a_dry_run_prints_the_config_and_writes_nothing(tmp_path):
    result = Command(
        "train", ["--gin_files=gin_configs/cartpole.gin", "--dry_run"], tmp_path
    ).wait()
    assert (result.status, result.stderr, list(tmp_path.iterdir())) == (0, "", [])
    assert "\nDQNAgent.bootstrap_on_time_limit = True\n" in result.stdout  # a default


@pytest.mark.slow
def test_init_from_with_no_training_only_evaluates(finished, tmp_path):
    bindings = (*TINY_DQN, "Runner.training_steps = 0", "Runner.num_iterations = 1")
    flags, env = [f"--init_from=~/{finished.name}"], {"HOME": str(finished.parent)}
    train_well("cartpole.gin", tmp_path / "a", *bindings, flags=flags, env=env)
    run = runners.load(tmp_path / "a")
    assert run.episodes["phase"].tolist() == ["eval", "eval"]
    source = runners.load(finished).agent.policy_network.get_weights()
    assert all(
        (a == b).all() for a, b in zip(run.agent.policy_network.get_weights(), source, strict=True)
    )
    assert_refused(
        train("d3qn.gin", tmp_path / "b", flags=flags, env=env), "do not fit this network"
    )
    assert not (tmp_path / "b").exists()


@pytest.mark.slow
def test_eager_runs_the_hooks_in_python(tmp_path):
    hook = "print('value', batch.rewards.numpy()[0]); return super()._target(batch)"
    (tmp_path / "peek.py").write_text(
        "import gin, agents\n@gin.configurable\nclass Peek(agents.DQNAgent):\n"
        f" def _target(self, batch): {hook}"
    )
    bindings = (
        *TINY_DQN,
        "Runner.training_steps = 30",
        "import peek",
        "create_agent.agent = @Peek",
    )
    result = train_well(
        "cartpole.gin", tmp_path / "run", *bindings, flags=["--eager"], cwd=tmp_path
    )
    assert result.stdout.count("value 1.0") == 3  # steps 52, 56 and 60


@pytest.mark.parametrize(
    ("config", "game"),
    [
        ("d3qn.gin", "Grid-v0"),
        ("cartpole.gin", "Dict-v0"),
        ("es.gin", "Wide-v0"),
        ("es.gin", "Grid-v0"),
    ],
)
@pytest.mark.slow
def test_unusual_spaces_work(config, game, tmp_path):
    bindings = TINY_DQN
    if config == "es.gin":
        bindings = ("Runner.num_iterations = 2", "EvolutionAgent.population_size = 4")
    train_well(config, tmp_path, *bindings, flags=[f"--game=my_envs:{game}"])
    assert set(runners.load(tmp_path).episodes["length"]) == {5}
    assert bool(events(tmp_path).Tags()["histograms"]) == (config == "es.gin")


@pytest.mark.slow
def test_the_tutorials_variant_trains_and_its_run_stands_alone(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "mine")
    train_well(tmp_path / "mine/advantage_learning.gin", tmp_path / "run", *TINY_DQN, cwd=tmp_path)
    assert events(tmp_path / "run").Scalars("Train/ActionGap")[-1].value > 0
    shutil.rmtree(tmp_path / "mine")
    assert "mean return" in Command("evaluate", [f"--base_dir={tmp_path}/run"], tmp_path).succeed()
    tutorial = (ROOT / "docs/index.md").read_text()
    for suffix in ("py", "gin"):
        assert (ROOT / f"examples/advantage_learning.{suffix}").read_text() in tutorial
    _, idea = (ROOT / "examples/advantage_learning.py").read_text().split("\n\n\n")
    assert idea in (ROOT / "README.md").read_text()


@pytest.mark.parametrize("name", ["agents", "replay"])
def test_a_users_module_that_hides_ours_is_named(name, tmp_path):
    (tmp_path / f"{name}.py").write_text("")
    command = [sys.executable, "-m", "runners.train", "--gin_files=fb.gin"]
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    result = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert result.returncode == 2 and f"{name}.py hides" in result.stderr


def test_a_wrong_flag_gets_the_nearest_one():
    assert_refused(Command("train", ["--gin_file=fb.gin"]).wait(), "Did you mean --gin_files?")


def test_an_exception_in_the_users_code_keeps_its_traceback(tmp_path):
    result = train(
        "cartpole.gin",
        tmp_path,
        flags=["--game=my_envs:TroubledPole-v0"],
        env={"TROUBLE": "exception:3"},
    )
    assert result.status == 1 and 'my_envs.py", line' in result.stderr


@pytest.mark.parametrize("name", ["notes.txt", "run.json"])
def test_a_folder_with_other_files_is_left_alone(name, tmp_path):
    (tmp_path / name).write_text("{}")
    assert_refused(train("cartpole.gin", tmp_path), "another --base_dir")
    assert snapshot(tmp_path) == {tmp_path / name: b"{}"}


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "run.json").write_text(json.dumps({"format_version": 99}))
    assert_refused(train("cartpole.gin", tmp_path), "format version 99", "Upgrade")
    assert_refused(Command("evaluate", [f"--base_dir={tmp_path}"]).wait(), "format version 99")
