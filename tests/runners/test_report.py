import csv
import json
import os
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from runners import report
from runners.reporting import formats
from runners.system.paths import ROOT
from tests.synthetic_runs import write_run

NAME = "<b>=1+1"
BROWSER = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), 0
)


def rows(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """A report from a process of its own, which must not import TensorFlow."""
    root = tmp_path_factory.mktemp("report")
    for seed, score in enumerate([0, 1, 2, 3, 4, 10, 20, 100] * 4):
        for game in ("Pong", "../$x^$:Maze-v0"):
            where = f"{len(game)}/{seed}"
            write_run(root / NAME / where, score, config=NAME, game=game, seed=seed)
            write_run(
                root / "other" / where, score - 200, config="=1+1", game=game, seed=seed,
                settings={"FBAgent.note": "'</td><script>alert(1)</script>'"},
            )  # fmt: skip
    baseline = [{"Iteration": i, "Value": i, "Agent": "_<i>DQN"} for i in range(3)]
    (root / "pong.json").write_text(json.dumps(baseline))
    code = "import sys, runners.report as r; sys.exit(r.main() or 'tensorflow' in sys.modules)"
    flags = [str(root), f"--out={root / 'out'}", f"--baselines={root}"]
    subprocess.run([sys.executable, "-c", code, *flags], cwd=ROOT, check=True)
    return root / "out"


def test_summary_has_a_row_for_each_arm_and_task_and_for_the_pool(out):
    summary = {(row["arm"], row["task"]): row for row in rows(out / "summary.csv")}
    assert len(summary) == 6
    pong = summary[NAME, "Pong"]
    assert list(pong)[:6] == ["arm", "task", "runs", "iqm", "iqm_low", "iqm_high"]
    assert (pong["runs"], pong["iqm"]) == ("32", "4.75")
    assert float(pong["iqm_low"]) < 4.75 < float(pong["iqm_high"])
    normalised = pytest.approx((4.75 + 20.7) / (14.6 + 20.7))
    assert float(pong["normalised_iqm"]) == normalised
    assert float(summary[NAME, "all"]["iqm"]) == normalised


def test_a_formula_is_quoted_in_csv_and_a_negative_number_is_not(out):
    assert {"arm": "'=1+1", "iqm": "-195.25"}.items() <= rows(out / "summary.csv")[-1].items()
    assert {row["arm"] for row in rows(out / "runs.csv")} == {NAME, "'=1+1"}
    assert {row["probability"] for row in rows(out / "comparisons.csv")} == {"1"}


def test_names_stay_text_in_the_page(out):
    page = (out / "index.html").read_text(encoding="utf-8")
    assert "“&lt;b&gt;=1+1” beats “=1+1”" in page
    assert "<b>" not in page and "<script" not in page


def test_the_page_fetches_nothing(out):
    page = (out / "index.html").read_text(encoding="utf-8")
    addresses = re.findall(r'(?:src|href)="([^"]*)', page)
    assert addresses and all(address.startswith(("data:", "#")) for address in addresses)


def test_names_stay_text_in_figures_and_their_paths(out):
    names = ["curves-Pong", "curves-_x_Maze-v0", "scores-_x_Maze-v0", "scores-all"]
    names += ["column-Pong", "column-_x_Maze-v0"]
    assert sorted(path.stem for path in (out / "figures").iterdir()) == sorted(names)

    def texts(name):
        return set(ElementTree.parse(out / f"figures/{name}.svg").getroot().itertext())

    assert {NAME, "Dopamine _<i>DQN: training returns", "steps"} <= texts("curves-Pong")
    assert {"../$x^$:Maze-v0", "wall time (seconds)"} <= texts("curves-_x_Maze-v0")


def test_names_stay_text_in_markdown_and_latex(out):
    table = formats.Table(["h"], [["[a_b|<c>&\\%\n"]])
    assert formats.as_markdown(table).splitlines()[2] == r"| \[a\_b\|&lt;c&gt;&amp;\\%\\n |"
    assert formats.as_latex(table).splitlines()[4] == (
        r"{[}a\_b\textbar{}\textless{}c\textgreater{}\&\textbackslash{}\%\textbackslash{}n \\"
    )
    assert "| &lt;b&gt;=1+1 | Pong | 32 | 4.75 (" in (out / "summary.md").read_text()
    assert r"\textless{}b\textgreater{}=1+1 & 32" in (out / "summary.tex").read_text()


@pytest.mark.skipif(not BROWSER, reason="needs Chromium or Chrome on PATH")
def test_a_browser_shows_the_page_without_a_console_message(out, tmp_path):
    flags = [
        "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
        "--disable-background-networking", "--disable-component-update", "--enable-logging=stderr",
        "--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path}", "--dump-dom",
        *["--no-sandbox"] * (os.geteuid() == 0),
    ]  # fmt: skip
    shown = subprocess.run(
        [BROWSER, *flags, (out / "index.html").as_uri()], capture_output=True, text=True, check=True
    )
    assert "<td>&lt;b&gt;=1+1</td>" in shown.stdout and shown.stdout.count("<img ") == 4
    assert ":CONSOLE" not in shown.stderr


def test_a_second_report_removes_only_the_first_ones_figures(tmp_path):
    # One run of one iteration, in a folder whose name is not UTF-8.
    run = write_run(tmp_path / os.fsdecode(b"run\xff\n"), [0])
    figures = tmp_path / "out/figures"
    assert report.main([str(run), f"--out={tmp_path}/out"]) == 0
    assert rows(tmp_path / "out/summary.csv")[0]["iqm_low"] == ""
    (figures / "curves-mine.svg").touch()
    assert report.main([str(run), f"--out={tmp_path}/out", "--figures=pdf"]) == 0
    expected = ["curves-CartPole-v1.pdf", "curves-mine.svg", "scores-CartPole-v1.pdf"]
    assert sorted(os.listdir(figures)) == ["column-CartPole-v1.pdf", *expected]


@pytest.mark.parametrize(
    "flags, words",
    [
        (["nowhere", "--out=out"], "nowhere does not exist"),
        (["run/run.json", "--out=out"], "is not a folder"),
        (["empty", "--out=out"], "no usable run under empty"),
        (["run", "--out=run/run.json/x"], "run/run.json is not a folder"),
        (["run", "--out=out", "--baselines=empty"], "not a folder of JSON files"),
        (["run", "--out=out", "--reference=zzzzzz"], "The arms are 'base'"),
        (["run", "--out=out", "--step=5000"], "The longest ends at step 3,000"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(tmp_path, monkeypatch, capsys, flags, words):
    monkeypatch.chdir(tmp_path)
    write_run(tmp_path / "run")
    (tmp_path / "empty").mkdir()
    assert report.main(flags) == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert message.startswith("error: ") and words in message
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["index.html", "summary.csv", "figures/curves-CartPole-v1.svg"])
def test_a_file_of_the_users_is_never_overwritten(tmp_path, capsys, name):
    (tmp_path / "site/figures").mkdir(parents=True)
    (mine := tmp_path / "site" / name).write_text("mine")
    assert report.main([str(write_run(tmp_path / "run")), f"--out={tmp_path}/site"]) == 2
    assert f"{mine} would be overwritten" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.glob("site/**/*") if path.is_file()] == ["mine"]


def test_a_report_shows_a_runs_warnings_and_runs_none_of_its_code(tmp_path, monkeypatch, capsys):
    run = write_run(tmp_path / "run", warnings=["The rate is 0 from here on."])
    (run / "modules").mkdir()
    (run / "modules/theirs.py").write_text("raise SystemExit(9)")
    (run / "config.gin").write_text("import theirs\n" + (run / "config.gin").read_text())
    monkeypatch.syspath_prepend(run / "modules")
    assert report.main([str(run), f"--out={tmp_path}/out"]) == 0
    warning = "base, in 1 of 1 run: The rate is 0 from here on."
    assert (
        warning in capsys.readouterr().err and warning in (tmp_path / "out/index.html").read_text()
    )
