"""Starts the commands that train many runs, in a working folder with a tiny config."""

import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parents[1]
PATIENCE = 600

# Imports TensorFlow once, and runs each command in a fork. The cells still start afresh.
LAUNCHER = """
import importlib, json, os, signal, sys, threading, time, traceback
from runners.config import registry

def end_with(parent):
    while os.getppid() == parent:
        time.sleep(1)
    os.killpg(0, signal.SIGKILL)

registry.load()
for line in sys.stdin:
    order = json.loads(line)
    if os.fork():
        continue
    os.setsid()
    threading.Thread(target=end_with, args=(os.getppid(),), daemon=True).start()
    os.chdir(order["cwd"])
    os.environ.update(order["env"])
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for descriptor, name in enumerate(["out", "err"], 1):
        os.dup2(os.open(f"{order['files']}.{name}", os.O_WRONLY), descriptor)
    with open(order["files"] + ".pid", "w") as file:
        file.write(str(os.getpid()))
    try:
        status = importlib.import_module(order["module"]).main(order["arguments"])
    except SystemExit as exit:
        status = exit.code
    except BaseException:
        traceback.print_exc()
        status = 99
    sys.stdout.flush()
    with open(order["files"] + ".status", "w") as file:
        file.write(str(status))
    os._exit(0)
"""

TINY = """
include 'gin_configs/cartpole.gin'
Runner.num_iterations = 3
Runner.training_steps = 300
Runner.evaluation_steps = 20
Runner.loop = 'python'
DQNAgent.min_replay_history = 100
DQNAgent.target_update_period = 200
"""

# Crawls in the second iteration while the file `hold` exists, so a test can act in mid-run.
GATE = """
import os, pathlib, sys, time
import gin, gymnasium

STEPS = {}  # not an attribute, which would be handed on to the evaluation's game

class Gate(gymnasium.Wrapper):
    def step(self, action):
        STEPS[id(self)] = STEPS.get(id(self), 0) + 1
        if STEPS[id(self)] > 320 and os.path.exists("hold"):
            pathlib.Path(f"held-{os.getpid()}").touch()
            time.sleep(1)
        return self.env.step(action)

@gin.configurable
def gated(broken=False):
    if broken and sys.argv[0].endswith("child.py"):  # in a cell, and not in the check
        raise ValueError("the [bold]pole[/bold] snapped")
    return Gate(gymnasium.make("CartPole-v1"))
"""


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return result


class Command:
    def __init__(self, files):
        self.files = files

    def read(self, name):
        return Path(f"{self.files}.{name}").read_text()

    @property
    def process(self):
        return psutil.Process(int(until(lambda: self.read("pid"))))

    def finish(self, expected):
        status = int(until(lambda: self.read("status")))
        assert status == expected, self.read("out") + self.read("err")
        return self.read("out"), self.read("err")


@pytest.fixture(scope="session")
def launcher():
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-c", LAUNCHER]
    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True, env=environment) as process:
        yield process


@pytest.fixture
def work(tmp_path):
    """A working folder. The user's module lies beside the gin file, in a folder below it."""
    folder = tmp_path / "my $work; 'é'"
    (folder / "own").mkdir(parents=True)
    (folder / "tiny.gin").write_text(TINY)
    (folder / "own/gate.py").write_text(GATE)
    (folder / "own/mine.gin").write_text(
        "import gate\ninclude '../tiny.gin'\nRunner.create_environment_fn = @gated\n"
    )
    return folder


@pytest.fixture
def start(launcher, tmp_path, work):
    commands = []

    def start(*arguments, module="runners.sweep", env=None):
        files = str(tmp_path / f"command{len(commands)}")
        for name in ("out", "err", "pid", "status"):
            Path(f"{files}.{name}").touch()
        order = {"module": module, "arguments": arguments, "cwd": str(work), "files": files}
        print(json.dumps(order | {"env": env or {}}), file=launcher.stdin, flush=True)
        commands.append(Command(files))
        return commands[-1]

    yield start
    for command in commands:
        if not command.read("status"):
            with contextlib.suppress(psutil.NoSuchProcess):
                command.process.kill()
