"""Real processes and real signals. `STOP` makes a run signal its own group at a chosen step."""

import json
import shutil
import signal

import pytest

import runners
from tests.processes import Command, outcome, train_flags
from tests.support import (
    TINY_DQN,
    USER,
    assert_refused,
    slow_but_for,
    snapshot,
    start,
    train,
    train_well,
    wait_until,
)

MINE = "import my_variants"
SHORT = (
    "Runner.num_iterations = 2",
    "Runner.training_steps = 200",
    "Runner.evaluation_episodes = 1",
    "Runner.loop = 'python'",
)
CONTINUOUS = (
    *SHORT,
    "ContinuousAgent.min_replay_history = 60",
    "Runner.max_steps_per_episode = 70",
)
ROLLOUT = (
    "OnPolicyAgent.rollout_steps = 15",
    "OnPolicyAgent.epochs = 1",
    "OnPolicyAgent.minibatches = 2",
)
RUNS = {
    "atari": (
        "fb.gin", *TINY_DQN, "Runner.max_steps_per_episode = 70", "Runner.evaluation_episodes = 1",
        "DQNAgent.update_period = 16", "FBAgent.k = 3", "DQNAgent.epsilon_decay_period = 50",
        "ReplayBuffer.replay_capacity = 150", "ReplayBuffer.batch_size = 4", "Runner.threads = 2",
    ),
    "prioritized": (
        "d3qn.gin", *TINY_DQN, "Runner.num_envs = 3", "DQNAgent.update_horizon = 3",
        "ReplayBuffer.replay_capacity = 150", "DQNAgent.epsilon_decay_period = 50",
    ),
    "overlap": (
        "d3qn.gin", *TINY_DQN, "Runner.num_envs = 3", "DQNAgent.update_horizon = 3",
        "ReplayBuffer.replay_capacity = 150", "create_agent.variants = [@Stateful]",
        "Runner.overlap = True",
    ),
    "overlap_atari": (
        "fast.gin", *TINY_DQN, "Runner.max_steps_per_episode = 40", "Runner.num_envs = 4",
        "Runner.evaluation_episodes = 1", "ReplayBuffer.replay_capacity = 150",
        "Runner.threads = 2", "Runner.workers = 1", "Runner.overlap = True",
    ),
    "own_variant": (
        "cartpole.gin", *TINY_DQN, "create_agent.variants = [@Stateful, @MIIMAgent]",
        "DQNAgent.optimizer = @keras.optimizers.Adam()",
    ),
    "ppo": ("ppo_continuous.gin", *SHORT, *ROLLOUT, "Runner.max_steps_per_episode = 70"),
    "pqn": ("pqn.gin", *SHORT, *ROLLOUT, "Runner.overlap = True"),
    "ppo_atari": (
        "ppo_atari.gin", *SHORT, *ROLLOUT, "Runner.num_envs = 2", "Runner.threads = 2",
        "Runner.max_steps_per_episode = 40",
    ),
    "actor_critic": ("pendulum.gin", *CONTINUOUS),
    "sac": ("tuned/pendulum.gin", *CONTINUOUS, "Runner.num_envs = 2", "mlp_torso.hidden = [8]"),
    "evolution": (
        "es.gin", "Runner.num_iterations = 4", "EvolutionAgent.population_size = 8",
        "create_gym_environment.game_name = 'CartPole-v1'", "Runner.evaluation_episodes = 1",
        "Runner.max_steps_per_episode = 40",
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", slow_but_for(RUNS, "prioritized"))
def test_a_run_stopped_again_and_again_ends_like_its_unbroken_twin(name, tmp_path):
    config, *bindings = RUNS[name]
    train_well(config, tmp_path / "twin", MINE, *bindings)
    bindings.append("Runner.workers = 2")
    for stop, status in (("SIGTERM:97", 143), ("SIGKILL:233", -9), ("SIGINT:321", 130)):
        result = train(config, tmp_path / "run", MINE, *bindings, env={"STOP": stop})
        assert (result.status, "warning" in result.stderr) == (status, False), result.stderr
    (tmp_path / "run").rename(tmp_path / "moved")
    result = train_well(config, tmp_path / "moved", MINE, *bindings)
    assert "resuming at step 3" in result.stdout  # in mid-iteration, where SIGINT left it
    assert outcome(tmp_path / "moved") == outcome(tmp_path / "twin")
    ours, twins = (runners.load(tmp_path / each).iterations for each in ("moved", "twin"))
    assert ours["step"].tolist() == twins["step"].tolist()


POLE = (
    "cartpole.gin",
    MINE,
    *TINY_DQN,
    "create_gym_environment.game_name = 'my_envs:TroubledPole-v0'",
)


def pole(folder, *bindings, **options):
    return train(POLE[0], folder, *POLE[1:], *bindings, **options)


@pytest.fixture(scope="module")
def twin(tmp_path_factory):
    folder = tmp_path_factory.mktemp("twin")
    assert pole(folder).status == 0
    return folder


@pytest.fixture(scope="module")
def _stopped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stopped")
    assert pole(folder, env={"STOP": "SIGTERM:300"}).status == 143
    return folder


@pytest.fixture
def stopped(_stopped, tmp_path):
    return shutil.copytree(_stopped, tmp_path / "run")


@pytest.mark.slow
def test_a_stop_during_evaluation(twin, tmp_path):
    assert pole(tmp_path, env={"TROUBLE": "SIGTERM:207"}).status == 143
    assert "resuming at step 200, in iteration 1" in pole(tmp_path).stdout
    assert outcome(tmp_path) == outcome(twin)


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGUSR1])
def test_a_hang_up_or_a_schedulers_warning_saves(number, tmp_path):
    workers = ("Runner.num_envs = 2", "Runner.workers = 2")
    result = pole(tmp_path, *workers, env={"STOP": f"{number.name}:30"})
    assert result.status == 128 + number and "Saved at step 30." in result.stdout


@pytest.mark.slow
def test_checkpoints_follow_the_clock(twin, tmp_path):
    pole(tmp_path, "Runner.checkpoint_seconds = 1e-9", env={"STOP": "SIGKILL:12"})
    assert "resuming at step 11," in pole(tmp_path).stdout
    assert outcome(tmp_path) == outcome(twin)


@pytest.mark.slow
def test_a_longer_run_equals_one_that_was_long_from_the_start(twin, tmp_path):
    pole(tmp_path, "Runner.num_iterations = 1")
    assert pole(tmp_path).status == 0
    assert outcome(tmp_path) == outcome(twin)
    assert runners.load(tmp_path).config["Runner.num_iterations"] == 2


def test_a_damaged_checkpoint_falls_back_and_damaged_logs_are_rebuilt(twin, stopped):
    max(stopped.glob("checkpoints/0*/agent.npz")).write_bytes(b"")
    (stopped / "episodes.csv").write_text("saved;by;a;spreadsheet\r\n")
    next(stopped.glob("events.*")).unlink()
    result = pole(stopped)
    assert "Falling back" in result.stderr and "resuming at step 200" in result.stdout
    assert outcome(stopped) == outcome(twin)


@pytest.mark.parametrize("pattern", ["checkpoints/0*/manifest.json", "checkpoints"])
def test_with_no_sound_checkpoint_the_run_never_starts_over(stopped, pattern):
    for path in list(stopped.glob(pattern)):
        shutil.rmtree(path) if path.is_dir() else path.write_text("{")
    before = snapshot(stopped)
    assert_refused(pole(stopped), "no sound checkpoint", status=1)
    assert snapshot(stopped) == before


@pytest.mark.slow
def test_a_full_disk_leaves_the_last_checkpoint_good(twin, stopped):
    assert_refused(pole(stopped, env={"STOP": "full_disk:350"}), "disk is full", status=1)
    assert not list(stopped.rglob("*.partial"))
    assert pole(stopped).stderr == ""
    assert outcome(stopped) == outcome(twin)


def test_changed_settings_are_listed_and_refused(stopped):
    before = snapshot(stopped)
    result = pole(stopped, "FusedAdam.learning_rate = 0.5", "DQNAgent.epsilon_eval = 0")
    assert_refused(result, "learning_rate: 0.0001 -> 0.5", "0.05 -> 0.0", "--accept_changes")
    for flag, listed in (
        ("--seed=1", "Runner.seed: 123 -> 1"),
        ("--game=Acrobot-v1", "-> 'Acrobot-v1'"),
    ):
        assert_refused(pole(stopped, flags=[flag, "--accept_changes"]), listed, "cannot change")
    assert snapshot(stopped) == before


def test_an_accepted_change_takes_effect_and_is_recorded(stopped):
    assert pole(stopped, "DQNAgent.epsilon_train = 0.75", flags=["--accept_changes"]).status == 0
    (change,) = json.loads((stopped / "run.json").read_text())["changes"]
    assert (change["key"], change["old"], change["new"]) == (
        "DQNAgent.epsilon_train",
        "0.1",
        "0.75",
    )
    assert outcome(stopped)[2]["Train/Epsilon"][-1] == (400, 0.75)


@pytest.mark.slow
def test_a_resume_reuses_the_recorded_threads(stopped):
    result = Command("train", train_flags(POLE[:1], stopped, *POLE[1:]), USER).wait()
    assert result.status == 0 and "1 thread\n" in result.stdout


@pytest.mark.slow
def test_an_environment_that_does_not_replay_warns_and_goes_on(stopped):
    result = pole(stopped, env={"TROUBLE": "noise:0"})
    assert result.status == 0 and "did not replay exactly" in result.stderr
    assert runners.load(stopped).iterations["step"].tolist() == [200, 400]


@pytest.mark.parametrize("source", ["reward", "observation"])
@pytest.mark.slow
def test_a_non_finite_value_stops_the_run_and_keeps_the_checkpoint(source, twin, stopped):
    replayed = 301  # the steps since the environment's seed
    result = pole(stopped, env={"TROUBLE": f"{source}:{replayed + 10}"})
    assert_refused(result, f"The {source} of environment 0", "at step 311", status=1)
    assert pole(stopped).status == 0
    assert outcome(stopped) == outcome(twin)


def test_a_non_finite_loss_stops_the_run(tmp_path):
    result = pole(tmp_path, "create_agent.agent = @Diverging")
    assert_refused(result, "The loss is NaN or infinite at step 260", status=1)
    assert runners.load(tmp_path).policy([0, 0, 0, 0]) in (0, 1)


def test_a_second_process_is_refused_and_signals_from_outside_save(tmp_path):
    first = start("cartpole.gin", tmp_path, "Runner.num_iterations = 999")
    try:
        wait_until(lambda: "TensorBoard" in first.output(), first)
        assert_refused(train("cartpole.gin", tmp_path), "Another process is training")
    finally:
        first.signal(signal.SIGTERM)
    result = first.wait(100)
    assert result.status == 143 and "Saved at step" in result.stdout
