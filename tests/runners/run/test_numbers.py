"""A run's own numbers: metrics.csv, info, callbacks and trackers."""

import csv
import math
import shutil
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import wandb
from wandb.proto import wandb_internal_pb2

import runners
from agents import ConfigError
from runners.config.changes import without_trackers
from runners.exporting.graph import PolicyGraph
from runners.run.plots import plot_returns
from runners.run.trackers import mlflow_callback, wandb_callback
from runners.storage.folder import RunFolder
from runners.storage.logs import Logs
from tests.processes import outcome
from tests.support import DATA, TINY_DQN, events, train_here, train_well

OFFLINE = {
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
}
DIALS = (
    "ppo.gin", "import my_games", "Runner.num_envs = 2", "OnPolicyAgent.rollout_steps = 16",
    "Runner.num_iterations = 2", "Runner.training_steps = 160", "Runner.evaluation_episodes = 3",
    "FusedAdam.learning_rate = 0.01",
)  # fmt: skip


def listed(folder):
    with open(folder / "metrics.csv", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["step", "name", "value"]
    return sorted((name, int(step), np.float32(value)) for step, name, value in rows)


def in_tensorboard(folder):
    found = events(folder)
    points = ((tag, found.Scalars(tag)) for tag in found.Tags()["scalars"])
    return sorted((tag, e.step, np.float32(e.value)) for tag, each in points for e in each)


def test_names_stay_text_and_an_iterations_means_survive_a_resume(tmp_path):
    logs = Logs()
    logs.open(tmp_path, logs.get_state())
    logs.summaries(1, {'=a,"b"': 100.0, "Train/NumEpisodes": 1})
    logs.summaries(2, {"x": 0.1, "histogram": np.ones(3), "nothing": None})
    saved, resumed = logs.get_state(), Logs()
    logs.summaries(3, {"x": 50.0})  # which no checkpoint holds
    logs.close()
    resumed.open(tmp_path, saved)
    resumed.summaries(3, {"x": 0.5, "Train/NumEpisodes": 2})
    resumed.close()
    assert (tmp_path / "metrics.csv").read_text().splitlines()[1:] == [
        '''1,"'=a,""b""",100.0''', "1,Train/NumEpisodes,1.0", "2,x,0.1", "3,x,0.5",
        "3,Train/NumEpisodes,2.0",
    ]  # fmt: skip
    assert resumed.means == pytest.approx({"x": 0.3, "Train/NumEpisodes": 2})


def test_an_older_run_gives_its_metrics_and_keeps_a_users_file_of_that_name(tmp_path):
    folder = shutil.copytree(DATA / "format1/prioritized", tmp_path / "run")
    (folder / "metrics.csv").write_text("my,own\n")
    steps, values = runners.load(folder).metrics["Train/EpisodeReturn"]
    episodes = runners.load(folder).episodes
    assert values.tolist() == episodes["return"][episodes["phase"] == "train"].tolist() != []
    Logs().open(folder, RunFolder(folder).checkpoints.read(["logs"], print)["logs"])
    assert listed(folder) == in_tensorboard(folder)
    assert [path.read_text() for path in folder.glob("metrics-*.csv")] == ["my,own\n"]


def test_ppo_turns_several_dials_and_their_success_is_logged(tmp_path):
    train_here(tmp_path, *DIALS, "Runner.info_metrics = ['is_success']", game="Dials-v0")
    run = runners.load(tmp_path)
    assert run.metrics["Eval/is_success"].values[-1] == 1
    won = run.episodes["return"][run.episodes["phase"] == "train"] == 2
    assert run.metrics["Train/is_success"].values.tolist() == won.tolist()
    assert run.metrics["Train/Entropy"].values[0] < math.log(6)
    assert run.policy(np.ones(2), deterministic=True).tolist() == [-1, 7]
    exported = PolicyGraph(run, None).function(np.ones((1, 2), np.float32))
    assert exported["actions"].numpy().tolist() == [[-1, 7]]


def test_a_key_that_an_episode_lacks_is_refused(tmp_path):
    with pytest.raises(ConfigError, match=r"names 'success'.*\['is_success'\]"):
        train_here(tmp_path, *DIALS, "Runner.info_metrics = ['success']", game="Dials-v0")


def test_only_trackers_are_left_out_of_a_runs_identity():
    tracked = {"wandb_callback.project": "'a'", "Runner.callbacks": "[@wandb_callback()]"}
    assert without_trackers(tracked | {"a.b": "1"}) == {"a.b": "1"}
    mixed = {"Runner.callbacks": "[@wandb_callback(), @my_wandb_callback(), @mlflow_callback()]"}
    assert without_trackers(mixed) == {"Runner.callbacks": "[@my_wandb_callback()]"}


def wandb_records(path):
    """Its log is blocks of 32 KiB, whose chunks each have 7 bytes of header."""
    data, at, record = path.read_bytes(), 7, b""
    while at + 7 <= len(data):
        size, kind = int.from_bytes(data[at + 4 : at + 6], "little"), data[at + 6]
        record += data[at + 7 : at + 7 + size]
        at += 7 + size
        at += left if (left := -at % 2**15) < 7 else 0
        if kind in (1, 4):
            yield wandb_internal_pb2.Record.FromString(record)
            record = b""


def in_wandb(folder):
    """Its records of runs, and its points."""
    records = [r for log in folder.glob("wandb/offline-run-*/*.wandb") for r in wandb_records(log)]
    items = ((r.history.step.num, i) for r in records for i in r.history.item)
    points = [(i.key or i.nested_key[0], step, i.value_json) for step, i in items]
    runs = [r.run for r in records if r.HasField("run")]
    return runs, sorted((n, s, np.float32(v)) for n, s, v in points if n[0] != "_")


def in_mlflow(store):
    """Its only run, and that run's points."""
    import mlflow

    client = mlflow.MlflowClient(store)
    (run,) = client.search_runs([client.get_experiment_by_name("gimlet").experiment_id])
    sent = (m for key in run.data.metrics for m in client.get_metric_history(run.info.run_id, key))
    return run, sorted((m.key, m.step, np.float32(m.value)) for m in sent)


@pytest.fixture
def offline(tmp_path, monkeypatch):
    folders = {f"WANDB_{name}_DIR": str(tmp_path) for name in ("CACHE", "CONFIG", "DATA")}
    for name, value in (OFFLINE | folders).items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    return OFFLINE | folders


def test_each_tracker_gets_each_point_once(tmp_path, offline):
    folder = shutil.copytree(DATA / "format3/compiled", tmp_path / "run")
    store = f"sqlite:///{tmp_path}/mlflow.db"
    for tracker in (wandb_callback(), mlflow_callback(tracking_uri=store)):
        tracker.follow(RunFolder(folder))
        tracker()
        tracker()
        tracker.close(finished=True)
    wandb.teardown()
    assert in_wandb(folder)[1] == in_mlflow(store)[1] == in_tensorboard(folder) != []


@pytest.mark.slow
def test_a_resumed_run_is_one_run_with_every_point_in_both_trackers(tmp_path, offline):
    folder, store = tmp_path / "run", f"sqlite:///{tmp_path}/mlflow.db"
    both = "Runner.callbacks = [@wandb_callback(), @mlflow_callback()]"
    bindings = (*TINY_DQN, both, f"mlflow_callback.tracking_uri = {store!r}")
    for count in (1, 2):
        length = f"Runner.num_iterations = {count}"
        result = train_well("cartpole.gin", folder, *bindings, length, env=offline, cwd=tmp_path)
        assert "has failed" not in result.stderr
    expected, ours = in_tensorboard(folder), runners.load(folder).info["id"]
    assert listed(folder) == expected
    for part in ("environments", "acting", "replay", "updates", "evaluation"):
        assert part in result.stdout.splitlines()[-2]

    run, points = in_mlflow(store)
    assert (run.info.status, run.data.params["DQNAgent.min_replay_history"]) == ("FINISHED", "50")
    assert run.data.tags["now.Runner.num_iterations"] == "2" and points == expected

    runs, points = in_wandb(folder)
    assert {each.run_id for each in runs} == {ours} and "DQNAgent.gamma" in str(runs[0].config)
    assert points == expected

    # A tracker that fails costs nothing, and the run is the same one without it.
    broken = ("Runner.callbacks = [@mlflow_callback()]", "mlflow_callback.tracking_uri = 'no:way'")
    result = train_well("cartpole.gin", tmp_path / "other", *TINY_DQN, *broken, env=offline)
    assert result.stderr.count("mlflow_callback has failed") == 1
    assert outcome(tmp_path / "other") == outcome(folder)
    assert "already finished" in train_well("cartpole.gin", folder, *TINY_DQN).stdout

    table = pd.DataFrame(run.summary for run in runners.load_all(tmp_path))
    assert (
        table[["step", "game", "Runner.num_iterations"]].values.tolist()
        == [[400, "CartPole-v0", 2]] * 2
    )


def test_the_final_plot_takes_a_few_times_the_logs_size(tmp_path):
    log = tmp_path / "episodes.csv"
    header = "phase,iteration,step,return,length\n"
    log.write_text(header + "train,0,1,1.0,1\n")
    plot_returns(tmp_path, "warm")
    log.write_text(header + "".join(f"train,7,{1000000 + i},21.0,21\n" for i in range(100_000)))
    tracemalloc.start()
    plot_returns(tmp_path, "game")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * log.stat().st_size
