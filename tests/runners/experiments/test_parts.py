"""The parts of a sweep that need neither TensorFlow nor a running Ray."""

import dataclasses
import io
import os
import subprocess
import sys
from pathlib import Path

import pytest
from rich.console import Console

from agents.errors import ConfigError, RunError
from runners.experiments import board, forecast, resources, table, task
from runners.experiments.cells import State, lay_out, take_stock
from runners.experiments.forking import in_fork
from runners.experiments.recipe import Recipe
from runners.experiments.request import Choice, Request, axes, gin_files
from runners.experiments.resources import Resources

GB = 10**9
RECIPE = Recipe(
    config="a.gin", game="Pong", choices=(), arguments=[], seed=7, config_text="", settings={},
    defaults=set(), modules={}, originals={}, iterations=10, steps=1000, threads=1, workers=1,
    overlap=False, replay_bytes=(2 * GB, 5 * GB), local_gpus=0, notes=[], warnings=[],
)  # fmt: skip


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
        take_stock(cell)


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
    assert forecast.total_seconds(forecast.seconds_left(under_way)) == 550
    assert table.summary(under_way) == "1 of 5 done, 2 running, 2 waiting, about 9 min left"
    assert table.summary(cells(2)) == "0 of 2 done, 2 waiting"


def test_the_table_shows_running_cells_first_and_names_as_text(under_way):
    under_way[1].host = "[red]node"
    console = Console(file=io.StringIO(), width=80)
    console.print(table.render(under_way, height=7))
    _, first, _, _, more, _ = console.file.getvalue().splitlines()
    assert first.split() == ["a/Pong/seed1", "running", "50%", "50", "s", "[red]node"]
    assert more == "and 2 more"


def test_a_terminal_gets_the_live_table(under_way, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stdout", screen := Terminal())
    monitor = table.Monitor(under_way)
    monitor.update()
    under_way[1].state, under_way[1].error = State.FAILED, "It broke.\nAt length."
    monitor.close()
    assert all(text in screen.getvalue() for text in ("25%", "\x1b[", "seed1: failed. It broke."))


def job(shared, folder):
    return task.Job(shared, 0, folder / "seed0", folder / "seed0.log", 0, folder, [], {}, {}, {})


def test_a_node_without_the_shared_folder_says_so_and_writes_nothing(tmp_path):
    outcome = task.attempt(job(board.Board(tmp_path / "out/.sweep-1"), tmp_path / "out"))
    assert outcome.status == task.MISTAKE and "cannot see" in outcome.error
    assert not list(tmp_path.iterdir())


def test_a_task_that_starts_after_the_stop_does_not_train(tmp_path):
    with board.opened(tmp_path) as shared:
        shared.stop()
        assert task.attempt(job(shared, tmp_path)).status == 143
    assert not list(tmp_path.iterdir())


def test_a_cells_own_message_is_its_error(tmp_path):
    with board.opened(tmp_path) as shared:
        mistaken = job(shared, tmp_path)
        mistaken.environment["PYTHONPATH"] = str(Path(__file__).parents[3])
        status, error = task.attempt(mistaken)
    assert status == 2 and error.startswith("the following arguments are required: --gin_files")


def test_a_check_that_crashes_is_reported():
    with pytest.raises(RunError, match="ZeroDivisionError"):
        in_fork(lambda: 1 / 0)
    with pytest.raises(RunError, match="status 3"):
        in_fork(lambda: os._exit(3))


def test_rays_memory_monitor_is_off_or_named(monkeypatch):
    import ray

    from runners.experiments import cluster, scheduler

    def killed(_):
        raise ray.exceptions.OutOfMemoryError("node is low on memory")

    assert cluster.private_environment()["RAY_memory_monitor_refresh_ms"] == "0"
    monkeypatch.setattr(ray, "get", killed)
    assert "memory monitor killed it" in scheduler._outcome(None).error
