"""The sweep command from outside, with real TensorFlow, real Ray and TensorBoard's own reader."""

import contextlib
import ipaddress
import os
import re
import secrets
import signal
import socket
import subprocess
import sys

import psutil
import pytest
from tensorboard import context
from tensorboard.backend.event_processing import data_provider, plugin_event_multiplexer
from tensorboard.plugins import base_plugin
from tensorboard.plugins.hparams import api_pb2, backend_context, list_session_groups

from runners.storage.folder import RunFolder, is_locked
from tests.launching import GATE, ROOT, TINY, until
from tests.processes import outcome

MARK = "GIMLET_TEST_SECOND_NODE"
"""A variable that every process of the second node inherits."""


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def held(command, work, count):
    """Waits for `count` training processes to reach the gate."""

    def arrived():
        assert not command.read("status"), command.read("out") + command.read("err")
        return len(list(work.glob("held-*"))) == count

    until(arrived)
    return [psutil.Process(int(path.name[5:])) for path in work.glob("held-*")]


def saved_step(folder):
    return RunFolder(folder).checkpoints.read(["progress"], print)["progress"]["step"]


@contextlib.contextmanager
def ray_node(environment, *flags):
    """A node on loopback. Yields the address of its head, and its process."""
    command = [sys.executable, "-m", "runners.experiments.node", "--host=127.0.0.1"]
    command += [f"--memory={4 * 10**9}", *flags]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | environment
    ) as process:
        try:
            yield process.stdout.readline().strip(), psutil.Process(process.pid)
        finally:
            process.terminate()


def ray_variables(**others):
    token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    return {"PYTHONPATH": str(ROOT), **token, **others}


def hparams_rows(folder):
    """What TensorBoard's HParams view shows."""
    events = plugin_event_multiplexer.EventMultiplexer().AddRunsFromDirectory(str(folder))
    events.Reload()
    provider = data_provider.MultiplexerDataProvider(events, str(folder))
    backend = backend_context.Context(base_plugin.TBContext(data_provider=provider))
    request = api_pb2.ListSessionGroupsRequest(
        allowed_statuses=api_pb2.Status.values(), slice_size=100
    )
    handler = list_session_groups.Handler(context.RequestContext(), backend, "", request)
    return handler.run().session_groups


def test_a_dry_run_lists_each_vary_only_where_it_is_used_and_writes_nothing(start, work):
    before = sorted(work.rglob("*"))
    out, _ = start(
        "--configs=tiny.gin,own/mine.gin+variants/fb.gin", "--seeds=0-1,1", "--dry_run",
        "--vary=FBAgent.k=[10,30]", "--vary=gated.broken=[False]", "--base_dir=out",
    ).finish(0)  # fmt: skip
    arms = [
        "tiny/CartPole-v0",
        *(f"mine+fb,FBAgent.k={k},gated.broken=False/gated" for k in (10, 30)),
    ]
    assert [line.split() for line in out.splitlines()[1:-1]] == [
        [f"{arm}/seed{seed}", "waiting", "1", "1.0", "GB"] for seed in (0, 1) for arm in arms
    ]
    assert sorted(work.rglob("*")) == before


def test_a_vary_may_depend_on_another_and_may_be_a_macro(start):
    out, _ = start(
        "--configs=tiny.gin", "--games=Acrobot-v1", "--dry_run", "--base_dir=out",
        "--vary=create_agent.agent=[@DQNAgent,@FBAgent]", "--vary=FBAgent.k=[5]",
        "--gin_bindings=DQNAgent.gamma=%g", "--vary=g=[0.5]",
    ).finish(0)  # fmt: skip
    assert [line.split()[0] for line in out.splitlines()[1:-1]] == [
        "tiny,create_agent.agent=DQNAgent,g=0.5/Acrobot-v1/seed123",
        "tiny,create_agent.agent=FBAgent,FBAgent.k=5,g=0.5/Acrobot-v1/seed123",
    ]


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--vary=FBAgent.k=[10]", "none of the configs uses FBAgent.k"),
        ("--vary=FBAgnet.k=[10]", "Did you mean FBAgent?"),
        ("--vary=DQNAgent.gamma=['high']", "--vary DQNAgent.gamma='high': "),
        ("--vary=DQNAgent.loss=[@hubber]", "--vary DQNAgent.loss=@hubber: there is no"),
        ("--games=CartPol-v1", "tiny.gin on CartPol-v1: --games: There is no game"),
        ("--configs=tiny.gin+tiyn.gin", "--configs: there is no gin file 'tiyn.gin'"),
        ("--gb_per_cell=900000", "needs at least 900000.0 GB"),
        ("--base_dir=tiny.gin/out", "tiny.gin is not a folder"),
        ("--ray_address=ray://127.0.0.1:1", "is not HOST:PORT"),
        ("--seeds=3-1", "'3-1' is not a seed or a range"),
    ],
)
def test_a_mistake_is_refused_before_any_cell_starts(start, work, flag, message):
    _, err = start("--configs=tiny.gin", "--base_dir=out", flag).finish(2)
    assert message in err and len(err.splitlines()) == 1
    assert not (work / "out").exists()


def test_a_config_is_checked_without_the_modules_of_the_one_before(start, work):
    (work / "forgot.gin").write_text(TINY + "Runner.create_environment_fn = @gated")
    _, err = start("--configs=own/mine.gin,forgot.gin", "--base_dir=out").finish(2)
    assert err.startswith("error: forgot.gin: ") and "there is no configurable gated" in err


def test_an_address_where_nothing_listens_is_refused(start):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"--ray_address=127.0.0.1:{ours.getsockname()[1]}"
        _, err = start("--configs=tiny.gin", "--base_dir=out", address).finish(2)
    assert "nothing answers at" in err


@pytest.mark.slow
def test_a_cell_that_keeps_failing_is_reported_and_the_others_finish(start, work):
    flags = ["--configs=own/mine.gin", "--base_dir=out"]
    sweep = start(*flags, "--seeds=0", "--vary=gated.broken=[True,False]", "--retries=1")
    out, err = sweep.finish(1)
    bad, good = (work / f"out/mine,gated.broken={value}/gated" for value in (True, False))
    assert "1 of 2 cells failed" in err and "ValueError: the [bold]pole[/bold] snapped" in err
    assert "1 of 2 done, 1 failed" in out and "Traceback" not in err
    assert (bad / "seed0.log").read_text().count("$ gimlet train") == 2
    assert saved_step(good / "seed0") == 900

    (row,) = hparams_rows(work / "out")
    shown = {name: value.string_value for name, value in row.hparams.items()}
    assert shown == {"config": "mine", "game": "gated", "gated.broken": "False"}
    steps = {value.name.tag: value.training_step for value in row.metric_values}
    assert steps["Eval/AverageReturns"] == 900


@pytest.mark.slow
def test_a_sweep_does_only_what_is_missing_opens_no_socket_and_leaves_nothing(start, work):
    flags, good = ["--configs=own/mine.gin", "--base_dir=out"], work / "out/mine/gated"
    start(
        "--gin_files=own/mine.gin", "--gin_bindings=Runner.threads=1", "--seed=0",
        f"--base_dir={good}/seed0", module="runners.train",
    ).finish(0)  # fmt: skip
    assert "already finished" in start(*flags, "--seeds=0").finish(0)[0]
    _, err = start(*flags, "--seeds=0", "--gin_bindings=DQNAgent.gamma=0.5").finish(2)
    assert "DQNAgent.gamma: 0.99 -> 0.5" in err
    (work / "own/gate.py").write_text(GATE + "EDITED = True")
    assert "modules.gate.py" in start(*flags, "--seeds=0").finish(2)[1]
    (work / "own/gate.py").write_text(GATE)

    (work / "hold").touch()
    sweep = start(*flags, "--seeds=0,1")
    held(sweep, work, 1)
    family = sweep.process.children(recursive=True)
    assert not any(process.net_connections() for process in [sweep.process, *family])
    os.killpg(sweep.process.pid, signal.SIGTERM)
    assert "1 to run, of 2" in sweep.finish(143)[0]
    assert 320 < saved_step(good / "seed1") < 900
    assert not list(filter(is_alive, family))
    assert not (good / "seed0.log").exists()


@pytest.mark.slow
def test_a_cluster_stays_on_its_address_and_each_cell_sees_only_its_gpu(start, work):
    # As a batch system hands them out. Ray takes its word.
    environment = ray_variables(CUDA_VISIBLE_DEVICES="5,7")
    with ray_node(environment, "--cores=2", "--gpus=2") as (address, node):
        (work / "hold").touch()
        flags = ["--configs=own/mine.gin", "--seeds=0,1", "--base_dir=out"]
        sweep = start(*flags, f"--ray_address={address}", env=environment)
        seen = [child.environ()["CUDA_VISIBLE_DEVICES"] for child in held(sweep, work, 2)]
        family = [sweep.process, *node.children(recursive=True)]
        sockets = [each for process in family for each in process.net_connections()]
        programs = [word for process in family for word in process.cmdline()[1:2]]
        (work / "hold").unlink()
        sweep.finish(0)
    assert sorted(seen) == ["5", "7"]
    hosts = {end.ip.removeprefix("::ffff:") for s in sockets for end in (s.laddr, s.raddr) if end}
    assert hosts and all(ipaddress.ip_address(host).is_loopback for host in hosts)
    assert not any(program.endswith("dashboard.py") for program in programs)
    until(lambda: not any(map(is_alive, family[1:])))


@pytest.fixture
def under_way(start, work):
    """A sweep on two nodes of one core each, with a cell held in mid-run on each node."""
    # A lost node is noticed within seconds. A slow one still has a minute to answer.
    environment = ray_variables(
        RAY_health_check_failure_threshold="3",
        RAY_health_check_period_ms="500",
        RAY_health_check_timeout_ms="60000",
    )
    share = ["--cores=1", "--gpus=0"]
    with ray_node(environment, *share) as (address, _), contextlib.ExitStack() as second:
        second.enter_context(ray_node(environment | {MARK: "1"}, *share, f"--join={address}"))
        (work / "hold").touch()
        sweep = start(
            "--configs=own/mine.gin+variants/fb.gin", "--seeds=0,1", "--base_dir=out",
            f"--ray_address={address}", env=environment,
        )  # fmt: skip
        children = sorted(held(sweep, work, 2), key=lambda child: MARK in child.environ())
        assert [MARK in child.environ() for child in children] == [False, True]
        folders = [work / f"out/mine+fb/gated/seed{seed}" for seed in (0, 1)]
        assert all(map(is_locked, folders))
        yield sweep, children, folders, second


@pytest.mark.slow
def test_ctrl_c_saves_the_cells_on_every_node(under_way):
    sweep, children, folders, _ = under_way
    sweep.process.send_signal(signal.SIGINT)
    assert "0 of 2 done, 2 stopped" in sweep.finish(130)[0]
    assert not list(filter(is_alive, children))
    assert all(320 < saved_step(folder) < 900 for folder in folders)


@pytest.mark.slow
def test_a_killed_workers_cell_resumes_on_the_other_node_and_equals_its_twin(
    under_way, start, work
):
    sweep, (_, victim), folders, second_node = under_way
    (work / "own/gate.py").unlink()  # from here on, only the copy that travels is left
    victim.parent().kill()
    second_node.close()
    until(lambda: not is_alive(victim))
    (work / "hold").unlink()
    assert "Its Ray worker was lost" in sweep.finish(0)[0]
    logs = [folder.with_suffix(".log").read_text() for folder in folders]
    assert sorted("resuming at step" in log for log in logs) == [False, True]

    (work / "own/gate.py").write_text(GATE)
    for seed, folder in enumerate(folders):
        start(
            "--gin_files=own/mine.gin", "--gin_files=variants/fb.gin", f"--seed={seed}",
            "--gin_bindings=Runner.threads=1", f"--base_dir=twin{seed}", module="runners.train",
        ).finish(0)  # fmt: skip
        for name in ("episodes.csv", "config.gin", "modules/gate.py"):
            assert (folder / name).read_bytes() == (work / f"twin{seed}" / name).read_bytes()
    assert len({(folder / "episodes.csv").read_bytes() for folder in folders}) == 2
    (row,) = hparams_rows(work / "out")
    assert len(row.sessions) == 2


@pytest.mark.slow
def test_checking_a_grid_prints_none_of_tensorflows_lines(tmp_path):
    flags = ["--configs=tuned/cartpole.gin", f"--base_dir={tmp_path}", "--dry_run"]
    command = [sys.executable, "-m", "runners.sweep", *flags]
    result = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.slow
def test_a_longer_sweep_gives_all_seeds_one_schedule(start, work):
    (work / "tiny.gin").write_text(TINY + "DQNAgent.epsilon_decay_period = '50%'")
    flags = ["--configs=tiny.gin", "--base_dir=out"]
    start(*flags, "--seeds=0", "--gin_bindings=Runner.num_iterations=1").finish(0)
    assert "Bind Runner.schedule_iterations = 1" in start(*flags, "--seeds=0,1").finish(2)[1]
    start(*flags, "--seeds=0").finish(0)
    assert saved_step(work / "out/tiny/CartPole-v0/seed0") == 900


@pytest.mark.slow
def test_a_cell_does_not_train_on_data_that_changed_after_the_check(start, work):
    (work / "map.txt").write_text("old")
    flags = ["--configs=own/mine.gin", "--gin_bindings=Runner.data_files=['map.txt']"]
    (work / "hold").touch()
    sweep = start(*flags, "--seeds=0,1", "--workers=1", "--base_dir=out")
    held(sweep, work, 1)
    (work / "map.txt").write_text("new")
    (work / "hold").unlink()
    assert "map.txt is not here what it was" in sweep.finish(1)[1]
    assert [path.name for path in work.glob("out/mine/gated/*/")] == ["seed0"]
    assert "data.map.txt" in start(*flags, "--seeds=0", "--base_dir=out").finish(2)[1]


def test_cells_share_a_process_and_each_is_the_run_that_train_gives(start, work):
    (work / "counting.py").write_text(
        "import os, gin, agents\nprint('process', os.getpid())\nBUILT = []\n"
        "@gin.configurable\nclass Counting(agents.DQNAgent):\n"
        "    def __init__(self, *args, **kwargs):\n"
        "        super().__init__(*args, **kwargs)\n"
        "        BUILT.append(1)\n        self.gamma /= len(BUILT)\n"
    )
    (work / "a.gin").write_text(f"import counting\n{TINY}create_agent.agent = @Counting\n")
    start("--configs=a.gin", "--seeds=0,1", "--workers=1", "--base_dir=out").finish(0)
    logs = [(work / f"out/a/CartPole-v0/seed{seed}.log").read_text() for seed in (0, 1)]
    assert len({re.search(r"process \d+", log)[0] for log in logs}) == 1
    alone = ("--gin_files=a.gin", "--seed=1", "--gin_bindings=Runner.threads=1", "--base_dir=alone")
    start(*alone, module="runners.train").finish(0)
    assert outcome(work / "alone") == outcome(work / "out/a/CartPole-v0/seed1")
