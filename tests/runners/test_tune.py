"""The tune command from outside, with real TensorFlow and real Optuna."""

import csv
import signal
from functools import partial

import pytest

from runners.storage.curves import read_iterations
from runners.storage.folder import RunFolder
from tests.launching import until


@pytest.fixture
def tune(start):
    return partial(start, "--gin_files=tiny.gin", "--base_dir=out", module="runners.tune")


@pytest.mark.parametrize(
    ("search", "phrase"),
    [
        ("DQNAgent.gama=range(0.5,0.9)", "Did you mean"),
        ("DQNAgent.gamma=range(0.5,1.5)", "--search: DQNAgent.gamma = 1.5"),
    ],
)
def test_a_wrong_search_is_named_before_anything_is_written(tune, work, search, phrase):
    assert phrase in tune(f"--search={search}", "--trials=3").finish(2)[1]
    assert not (work / "out").exists()


@pytest.mark.parametrize("spelling", ["DQNAgent", "FBAgent"])
def test_a_searched_parameter_that_is_also_bound_is_refused(tune, work, spelling):
    flags = ["--search=DQNAgent.gamma=[0.5,0.9]", f"--gin_bindings={spelling}.gamma=0.1"]
    _, err = tune("--gin_files=variants/fb.gin", *flags, "--trials=2").finish(2)
    assert "DQNAgent.gamma is also set by --gin_bindings" in err
    assert not (work / "out").exists()


@pytest.mark.slow
def test_an_edit_in_mid_search_reaches_no_trial(tune, work):
    flags = ["--search=DQNAgent.gamma=[0.5,0.9,0.99]", "--gin_bindings=Runner.num_iterations=1"]
    search = tune(*flags, "--trials=3", "--workers=1")
    until(lambda: "Cells" in search.read("out"))
    with open(work / "tiny.gin", "a") as file:
        file.write("DQNAgent.update_horizon = 3")
    assert "tiny.gin has changed during the search" in search.finish(1)[1]
    horizons = [
        RunFolder(run).settings()["DQNAgent.update_horizon"] for run in work.glob("out/*/*/*/")
    ]
    assert horizons == ["1", "1"]


@pytest.mark.slow
def test_it_searches_resumes_and_scores_its_choice_on_fresh_seeds(tune, start, work):
    flags = ["--search=DQNAgent.gamma=range(0.1,0.99)", "--trials=6", "--num_seeds=1"]
    stopped = tune(*flags)
    until(lambda: "done" in stopped.read("out"))
    stopped.process.send_signal(signal.SIGTERM)
    stopped.finish(128 + signal.SIGTERM)
    out, _ = tune(*flags).finish(0)
    with open(work / "out/trials.csv") as file:
        trials = list(csv.DictReader(file))
    assert len(trials) == 6
    for trial in trials:
        run = work / "out" / trial["folder"] / "CartPole-v0/seed1000000"
        assert len(read_iterations(run)["step"]) == {"pruned": 1, "finished": 3}[trial["state"]]
        assert RunFolder(run).settings()["Runner.num_iterations"] == "3"  # so schedules are whole
    finalists = [trial for trial in trials if trial["seeds"] == "2"]
    assert len(finalists) == 3
    best = max(finalists, key=lambda trial: float(trial["mean_score"]))
    assert f"DQNAgent.gamma = {best['DQNAgent.gamma']}\n" in (work / "out/best.gin").read_text()
    (fresh,) = work.glob("out/*/*/seed2000000")
    assert fresh.parents[1].name == best["folder"]
    score = read_iterations(fresh)["eval_return"].mean()
    assert out.splitlines()[-1] == f"mean return on 1 fresh seed: {score:.4g}"
    assert "Cells" not in tune(*flags).finish(0)[0]
    assert "differs in --search" in tune("--search=DQNAgent.gamma=[0.5]", "--trials=1").finish(2)[1]
    both = ["--gin_files=tiny.gin", "--gin_files=out/best.gin", "--dry_run"]
    assert best["DQNAgent.gamma"] in start(*both, module="runners.train").finish(0)[0]
