"""The compare command from outside, with real TensorFlow."""

import csv
import json
import signal
from functools import partial

import nbclient
import nbformat
import pytest

from tests.launching import ROOT, until

IDEA = """
import gin
from agents import DQNAgent

@gin.configurable
class Idea(DQNAgent):
    def _target(self, batch):
        return super()._target(batch) + 1
"""
# One step and done: action 1 pays 1. Any agent that learns at all finds that.
LEVER = """
import gymnasium, numpy as np

class Lever(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return np.ones(1, np.float32), {}

    def step(self, action):
        return np.ones(1, np.float32), action + 0.01 * self.np_random.normal(), True, False, {}

gymnasium.register("Lever-v0", Lever)
"""


@pytest.fixture
def compare(start, work):
    (work / "idea.py").write_text(IDEA)
    (work / "idea.gin").write_text("import idea\ncreate_agent.agent = @Idea\n")
    return partial(start, "--base_dir=out", module="runners.compare")


def verdicts(work):
    with open(work / "out/verdict.csv") as file:
        return list(csv.DictReader(file))


def runs(work):
    return {path: path.stat().st_mtime_ns for path in work.glob("out/*/*/seed*/episodes.csv")}


def test_it_names_the_differences_trains_and_reports(compare, work):
    out, err = compare("--configs=tiny.gin,tiny.gin+idea.gin", "--max_seeds=1").finish(0)
    assert out.index("@Idea") < out.index("source of idea.py") < out.index("Cells")
    assert "takes at least 20 seeds" in err
    assert "(provisional), after 1 seed" in out
    (row,) = verdicts(work)
    assert list(row) == ["arm", "verdict", "runs", "effect", "effect_low", "effect_high"]
    assert [*row.values()][:3] == ["tiny+idea", "undecided", "1"]
    logged = (work / "out/report/figures/logged-CartPole-v0.svg").read_text()
    assert all(tag in logged for tag in ("TDError", "GradientNorm", "QMinusReturn"))


@pytest.mark.slow
def test_a_varied_setting_gives_labelled_arms_and_one_without_effect_is_identical(compare, work):
    scaled = "    def __init__(self, *args, shift=0.0, other=0, **kwargs):\n"
    scaled += (
        "        super().__init__(*args, **kwargs)\n        self.shift = shift\n\n    def _target"
    )
    (work / "idea.py").write_text(
        IDEA.replace("    def _target", scaled).replace("1", "self.shift")
    )
    out, _ = compare(
        "--configs=DQN=tiny.gin,Mine=tiny.gin+idea.gin", "--vary=Idea.shift=[0.0,9.0]",
        "--gin_bindings=Idea.other=1", "--score=-Train/TDError", "--max_seeds=3",
    ).finish(0)  # fmt: skip
    assert [[*row.values()][:3] for row in verdicts(work)] == [
        ["Mine, Idea.shift=0.0", "identical", "2"],
        ["Mine, Idea.shift=9.0", "undecided", "3"],
    ]
    assert len(runs(work)) == 3 + 2 + 3
    assert "Idea.other" in out[: out.index("Cells")]
    assert "The change did nothing" in out
    assert "“DQN” is undecided by -Train/TDError" in out
    assert any("shift" in path.read_text() for path in work.glob("out/report/figures/*.svg"))


@pytest.mark.slow
def test_random_play_takes_legal_actions(compare, work):
    (work / "other.gin").write_text("DQNAgent.gamma = 0.5")
    strict = f"tuned/taxi.gin+{ROOT}/benchmarks/configs/strict_taxi.gin"
    flags = [f"--configs={strict},{strict}+other.gin", "--minutes=0.0001"]
    compare(*flags, env={"PYTHONPATH": str(ROOT)}).finish(0)
    (question,) = work.glob("out/questions/*.json")
    ((mean, _),) = json.loads(question.read_text())["random_play"]
    assert -200 <= mean < -150  # no illegal pick-up, at -10 each


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        (["--configs=tiny.gin"], "at least one other arm"),
        (["--configs=tiny.gin,d3qn.gin", "--max_seeds=201"], "limit of 200"),
        (["--configs=A=tiny.gin,B="], "a label and its files"),
        (["--configs=A=tiny.gin,A=tiny.gin+idea.gin"], "two arms are called A"),
        (["--configs=tiny.gin,d3qn.gin", "--margin=10%"], "not a share"),
        (["--configs=tiny.gin,d3qn.gin", "--minutes=nan"], "not a number above 0"),
    ],
)
def test_a_wrong_flag_is_named(compare, flags, phrase):
    assert phrase in compare(*flags).finish(2)[1]


@pytest.mark.parametrize("name", ["verdict.csv", "report/index.html"])
def test_a_file_of_the_users_is_refused_before_any_training(compare, work, name):
    (work / "out/report").mkdir(parents=True)
    (work / "out" / name).write_text("mine")
    assert "would be overwritten" in compare("--configs=tiny.gin,d3qn.gin").finish(2)[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "status", "phrase"),
    [
        ("DQNAgent.min_replay_history = 5000", 2, "it would never update"),
        ("create_gym_environment.game_name = 'Acrobot-v1'", 2, "Choose the games with --games"),
        ("import broken\ncreate_agent.agent = @Idea", 1, "ZeroDivisionError"),
    ],
)
def test_an_arm_that_cannot_be_compared_costs_nothing(compare, work, text, status, phrase):
    (work / "broken.py").write_text(
        IDEA.replace("_target", "_prepare_batch").replace("+ 1", "[1 // 0]")
    )
    (work / "bad.gin").write_text(text)
    assert phrase in compare("--configs=tiny.gin,tiny.gin+bad.gin").finish(status)[1]
    assert not (work / "out").exists()


@pytest.mark.slow
def test_runs_are_reused_whatever_befell_their_files_until_a_helper_is_edited(compare, work):
    late = "        import helper\n        return super()._target(batch) + helper.SHIFT"
    (work / "idea.py").write_text(IDEA.replace("        return super()._target(batch) + 1", late))
    (work / "helper.py").write_text("SHIFT = 1")
    flags = ["--configs=tiny.gin,tiny.gin+idea.gin", "--max_seeds=1"]
    first = compare(*flags)
    until(lambda: "Cells" in first.read("out"))
    assert "Another process is training in out" in compare(*flags).finish(2)[1]
    first.finish(0)
    before, verdict = runs(work), verdicts(work)

    (run,) = work.glob("out/tiny-*/*/seed0")
    whole = (run / "iterations.csv").read_text()
    (run / "iterations.csv").write_text("".join(whole.splitlines(True)[:2]))
    (run / "returns.png").unlink()
    out, _ = compare(*flags).finish(0)
    assert "Cells" not in out
    assert "times as long" not in out  # it did not see the load that they trained under
    assert (verdicts(work), (run / "iterations.csv").read_text()) == (verdict, whole)

    (work / "helper.py").write_text("SHIFT = -1")
    assert "1 to run, of 2" in compare(*flags).finish(0)[0]
    assert len(runs(work)) == 3
    assert runs(work).items() > before.items()


@pytest.mark.slow
def test_a_crippled_arm_is_worse_and_a_renamed_one_is_not(compare, start, work):
    (work / "lever.py").write_text(LEVER)
    (work / "idea.py").write_text(IDEA.replace("+ 1", "* -1"))
    (work / "wild.py").write_text(IDEA.replace("+ 1", "/ 0"))
    (work / "wild.gin").write_text("import wild\ncreate_agent.agent = @Idea\n")
    (work / "renamed.gin").write_text("include 'tiny.gin'\n")
    arms = "--configs=tiny.gin,tiny.gin+idea.gin,renamed.gin,tiny.gin+wild.gin"
    flags = [arms, "--games=lever:Lever-v0", "--gin_bindings=DQNAgent.update_period=1"]
    assert "no seed has finished" in compare(*flags, "--minutes=0.01").finish(0)[0]
    stopped = compare(*flags)
    until(lambda: "done" in stopped.read("out"))
    stopped.process.send_signal(signal.SIGINT)
    assert "goes on from here" in stopped.finish(128 + signal.SIGINT)[0]
    out, err = compare(*flags).finish(0)
    assert [row["verdict"] for row in verdicts(work)] == ["worse", "identical", "worse"]
    assert "renamed differs from tiny in no setting" in err
    assert "25 runs of “tiny+wild” diverged" in out
    again, _ = start("out", "--out=again", module="runners.report").finish(0)
    claims = [line for line in out.splitlines() if line.startswith("“")]
    assert len(claims) == 3
    assert set(claims) <= set(again.splitlines())
    assert "beats" not in again


@pytest.mark.slow
def test_a_callbacks_stop_ends_a_sweeps_cell_and_is_refused_in_a_comparison(start, compare, work):
    (work / "stop.py").write_text(
        "import gin\n@gin.configurable\ndef stop(row, agent): return True"
    )
    (work / "stop.gin").write_text("import stop\nRunner.callbacks = [@stop]\n")
    for _ in range(2):
        start("--configs=tiny.gin+stop.gin", "--base_dir=swept").finish(0)
        (log,) = work.glob("swept/*/*/seed*/iterations.csv")
        assert len(log.read_text().splitlines()) == 2
    _, err = compare("--configs=tiny.gin,tiny.gin+stop.gin", "--max_seeds=1").finish(2)
    assert "A callback has stopped tiny+stop" in err


@pytest.mark.slow
def test_a_notebook_gets_the_verdicts_and_shows_them(work):
    source = """
import runners
arms = {"DQN": "tiny.gin", "Ours": ["tiny.gin", "variants/fb.gin"]}
(found,) = runners.run_comparison(arms, base_dir="out", bindings={"FBAgent.k": 3}, max_seeds=1)
assert found[:3] == ("Ours", "undecided", 1)
try:
    runners.run_comparison(["tiny.gin", "none.gin"], base_dir="out")
except runners.ConfigError as error:
    print("refused:", error)
"""
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source)])
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": str(work)}}).execute()
    outputs = notebook.cells[0].outputs
    (page,) = (each.data["text/html"] for each in outputs if "data" in each)
    assert "“Ours” against “DQN” is undecided" in page and page.count("<img") == 2
    assert "refused:" in outputs[-1].text and "none.gin" in outputs[-1].text
