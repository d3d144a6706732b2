"""The parts of a sweep that need neither TensorFlow nor Ray."""

import contextlib
import dataclasses
import io
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from rich.console import Console

from agents.errors import ConfigError, RunError
from runners.experiments import cluster, display, resources
from runners.experiments.attempt import MISTAKE, Attempt, Job
from runners.experiments.cells import State
from runners.experiments.layout import grid as lay_out
from runners.experiments.local import Local
from runners.experiments.planning import in_fork
from runners.experiments.request import Choice, Request, axes, gin_files
from runners.experiments.resources import Resources
from tests.synthetic_runs import RECIPE

GB = 10**9


def cells(count=1, base_dir=Path("out"), **changes):
    return lay_out([dataclasses.replace(RECIPE, **changes)], range(count), base_dir)


def reserve(nodes, count=1, flags=None, **changes):
    request = Request(["a.gin"], Path("out"), **(flags or {}))
    reserved, warnings = resources.reserve(cells(count, **changes), nodes, request)
    return next(iter(reserved.values())), warnings


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "runners.sweep", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[3])
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "--vary" in result.stdout and not imported & {"tensorflow", "ray", "numpy"}


def test_a_plus_joins_files_unless_it_is_part_of_a_path(tmp_path):
    (path := tmp_path / "c++.gin").touch()
    assert gin_files(f"a.gin+{path}+b.gin") == ["a.gin", str(path), "b.gin"]
    with pytest.raises(ConfigError, match="empty item"):
        gin_files("a.gin+")


def test_vary_takes_any_gin_values_and_each_once():
    (axis,) = axes(["s/A.b = [1e-3, 0.001, [1, 2], @f(), 'x,y']"])
    assert list(map(str, axis)) == ["s/A.b=0.001", "s/A.b=[1, 2]", "s/A.b=@f()", "s/A.b='x,y'"]


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        (["A.b=3"], r"A.b=\[3, ...\]"),
        (["A.b=[]"], "list the values"),
        (["A.b=10,30"], "one parameter and a list"),
        (["import os"], "not one binding"),
        (["A.b=[1]", "A.b=[2]"], "varied twice"),
        (["Runner.seed=[1,2]"], "Use --seeds"),
        (["create_atari_environment.game_name=['Pong']"], "Use --games"),
    ],
)
def test_a_wrong_vary_names_its_fix(vary, message):
    with pytest.raises(ConfigError, match=message):
        axes(vary)


def test_every_cell_has_a_folder_of_its_own_inside_the_sweep():
    values = ["'../../x'", "'a b'", "'ab'", "'AB'", repr("é" * 300), repr("é" * 301)]
    recipes = [dataclasses.replace(RECIPE, choices=(Choice("A.b", v),)) for v in values]
    recipes += [dataclasses.replace(RECIPE, config=name) for name in ("x/a.gin", "y/a.gin")]
    recipes += [dataclasses.replace(RECIPE, game=name) for name in ("..", "m:E/v0")]
    names = [cell.name for cell in lay_out(recipes, [], Path("out"))]
    assert len({name.casefold() for name in names}) == len(recipes)
    assert names[6] == "a/Pong/seed7"
    for parts in (name.split("/") for name in names):
        assert len(parts) == 3 and all(p[0] != "." and len(p.encode()) < 256 for p in parts)


def test_a_folder_with_other_files_is_refused(tmp_path):
    (cell,) = cells(base_dir=tmp_path)
    cell.path.mkdir(parents=True)
    (cell.path / "thesis.tex").touch()
    with pytest.raises(ConfigError, match="not a run folder"):
        cell.take_stock()


def test_progress_comes_from_the_last_whole_line(tmp_path):
    (cell,) = cells(base_dir=tmp_path)
    assert cell.logged() == (0, 0)
    cell.path.mkdir(parents=True)
    (cell.path / "episodes.csv").write_text("phase,iteration,step\ntrain,2,250,1.0,9\ntrain,3,9")
    assert cell.share(*cell.logged()) == 0.25
    assert cells(steps=None)[0].share(2, 250) == 0.2


def test_a_cell_reserves_its_cores_and_its_worst_case_memory():
    reserved, warnings = reserve([Resources(8, 64 * GB)], threads=2, workers=3)
    assert (reserved, warnings) == (Resources(3, 6_200_000_000, 0), [])
    overlapping, _ = reserve([Resources(8, 64 * GB)], threads=2, workers=3, overlap=True)
    assert overlapping == Resources(5, 6_300_000_000, 0)


def test_a_cell_that_might_not_fit_takes_all_of_a_node_that_has_its_cores():
    reserved, (warning,) = reserve([Resources(2, 4 * GB), Resources(1, 64 * GB)], 3, threads=2)
    assert reserved.memory == 4 * GB and "up to 6.0 GB" in warning


@pytest.mark.parametrize(
    ("node", "flags", "message"),
    [
        (Resources(1, 64 * GB), {}, "needs 2 cores, and this machine has 1"),
        (Resources(2, 2 * GB), {}, "needs at least 3.0 GB"),
        (Resources(2, 64 * GB), {"gpus_per_cell": 0.5}, "there is no GPU"),
    ],
)
def test_a_cell_that_could_never_start_is_refused(node, flags, message):
    with pytest.raises(ConfigError, match=message):
        reserve([node], flags=flags, threads=2)


@pytest.mark.parametrize(
    ("count", "flags", "share"),
    [
        (2, {}, 1),
        (6, {}, 0.3333),
        (50, {}, 0.25),
        (50, {"workers": 10}, 0.2),
        (50, {"gpus_per_cell": 0}, 0),
    ],
)
def test_cells_share_two_gpus(count, flags, share):
    assert reserve([Resources(32, 640 * GB, 2)], count, flags)[0].gpus == share


@pytest.fixture
def under_way():
    """Two run, with 50 s and 300 s left. Two wait, and take the mean of 250 s each."""
    grid = cells(5)
    grid[0].state, grid[0].fraction = State.DONE, 1.0
    grid[1].state, grid[1].fraction, grid[1].pace = State.RUNNING, 0.5, 100
    grid[2].state, grid[2].fraction, grid[2].pace = State.RUNNING, 0.25, 400
    return grid


def test_waiting_cells_take_the_places_that_come_free(under_way):
    assert display.total_seconds(display.seconds_left(under_way)) == 550
    assert display.summary(under_way) == "1 of 5 done, 2 running, 2 waiting, about 9 min left"
    assert display.summary(cells(2)) == "0 of 2 done, 2 waiting"


def test_the_time_left_counts_the_start_up_of_waiting_cells(under_way):
    for cell in under_way[:3]:
        cell.start_up = 9
    assert list(display.seconds_left(under_way).values()) == [50, 300, 259, 259]


def test_the_table_shows_running_cells_first_and_names_as_text(under_way):
    under_way[1].host = "[red]node"
    console = Console(file=io.StringIO(), width=80)
    console.print(display.render(under_way, height=7))
    _, first, _, _, more, _ = console.file.getvalue().splitlines()
    assert first.split() == ["a/Pong/seed1", "running", "50%", "50", "s", "[red]node"]
    assert more == "and 2 more"


def test_a_terminal_gets_the_live_table(under_way, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stdout", screen := Terminal())
    monitor = display.Monitor(under_way)
    monitor.update()
    under_way[1].state, under_way[1].error = State.FAILED, "It broke.\nAt length."
    monitor.close()
    assert all(text in screen.getvalue() for text in ("25%", "\x1b[", "seed1: failed. It broke."))


def job(folder):
    return Job(cells(base_dir=folder)[0], folder, folder)


def ended(attempt):
    while attempt.poll().code is None:
        time.sleep(0.02)
    return attempt.status


def test_a_node_without_the_shared_folder_says_so_and_writes_nothing(tmp_path):
    status = Attempt(job(tmp_path / "out"), {}).poll()
    assert status.code == MISTAKE and "cannot see" in status.error
    assert not list(tmp_path.iterdir())


def test_a_cells_own_message_is_its_error(tmp_path):
    _, code, error = ended(Attempt(job(tmp_path), {"PYTHONPATH": str(Path(__file__).parents[3])}))
    assert code == 2 and error.startswith("the following arguments are required: --gin_files")


@pytest.mark.parametrize(
    ("needs", "seen"),
    [
        (Resources(3, GB), ["", ""]),
        (Resources(1, 3 * GB), ["", "", ""]),
        (Resources(1, GB, 0.3333), ["5", "7"] * 3),
    ],
)
def test_this_machine_starts_what_fits_and_deals_out_its_gpus(tmp_path, monkeypatch, needs, seen):
    wait = f"until [ -e {tmp_path}/go ]; do sleep 0.05; done"
    (program := tmp_path / "python").write_text(
        f'#!/bin/sh\necho "gpu=$CUDA_VISIBLE_DEVICES"\nhead -c1 >/dev/null\n{wait}\n'
    )
    program.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(program))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7")  # as a batch system hands them out
    machine = Local(Resources(8, 10 * GB, 2))
    jobs = [Job(cell, tmp_path, tmp_path) for cell in cells(8, tmp_path)]
    attempts = list(filter(None, [machine.start(each, needs) for each in jobs]))
    (tmp_path / "go").touch()
    assert [ended(attempt).code for attempt in attempts] == [0] * len(seen)
    assert [
        each.cell.log.read_text().split("gpu=")[1].strip() for each in jobs[: len(seen)]
    ] == seen
    assert ended(machine.start(jobs[-1], needs)).code == 0  # in the room that they left


def test_a_check_that_crashes_is_reported():
    with pytest.raises(RunError, match="ZeroDivisionError"):
        in_fork(lambda: 1 / 0)
    with pytest.raises(RunError, match="status 3"):
        in_fork(lambda: os._exit(3))


@pytest.mark.slow
def test_rays_memory_monitor_is_named():
    import ray

    assert "memory monitor killed it" in cluster._why_lost(ray.exceptions.OutOfMemoryError("low"))


def test_each_process_stays_with_the_programs_that_it_has_compiled(tmp_path, monkeypatch):
    (program := tmp_path / "python").write_text(
        f"#!{sys.executable}\n"
        "import os\nfrom multiprocessing.connection import Connection\n"
        "pipe = Connection(0)\n"
        "while order := pipe.recv():\n"
        "    print(f'pid={os.getpid()}', file=open(order['log'], 'a'), flush=True)\n"
        "    pipe.send(0)\n"
    )
    program.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(program))
    recipes = [dataclasses.replace(RECIPE, game=game) for game in "ABCD"]
    waiting, pids = lay_out(recipes, range(3), tmp_path), {game: set() for game in "ABCD"}
    with contextlib.closing(Local(Resources(2, 20 * GB, 0))) as machine:
        while waiting:
            started = {}
            for _ in range(2):
                machine.sort(waiting)
                cell = waiting.pop(0)
                started[cell] = machine.start(Job(cell, tmp_path, tmp_path), Resources(1, GB, 0))
            for cell in reversed(started):  # so the longest idle process is the wrong one
                assert ended(started[cell]).code == 0
                pids[cell.recipe.game].add(cell.log.read_text().split("pid=")[1])
    assert [len(each) for each in pids.values()] == [1, 1, 1, 1]
    assert len(set.union(*pids.values())) == 2
