"""The Slurm jobs' own logic. Every program that they call is a stand-in."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

JOBS = Path(__file__).parents[3] / "examples" / "slurm"
STAND_INS = {
    "gimlet": """
        trap 'sleep 0.3; echo saved >> calls; exit 143' TERM
        printf '%s\\n' "$@" > arguments.partial; mv arguments.partial arguments
        while [ ! -e finish ]; do sleep 0.05; done""",
    "scontrol": 'if [ "$1" = show ]; then printf "one\\ntwo\\n"; else echo "$*" >> calls; fi',
    "srun": 'echo "$*" >> steps',
    "python": 'until [ "$(cat steps | wc -l)" -ge "$3" ]; do sleep 0.05; done',
}
SLURM = {
    "SLURM_JOB_ID": "10042",
    "SLURM_JOB_NODELIST": "one,two",
    "SLURM_CPUS_PER_TASK": "16",
    "SLURM_MEM_PER_NODE": "3072",
}


@pytest.fixture
def submit(tmp_path):
    for name, body in STAND_INS.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{body}\n")
        (tmp_path / name).chmod(0o755)
    environment = SLURM | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}

    def start(job, **slurm):
        command = ["bash", JOBS / f"{job}.sbatch", "--gin_bindings=A.b = '$x *'"]
        process = subprocess.Popen(
            command, cwd=tmp_path, env={k: v for k, v in (environment | slurm).items() if v}
        )
        deadline = time.monotonic() + 120
        while not (tmp_path / "arguments").exists():
            assert process.poll() is None and time.monotonic() < deadline
            time.sleep(0.02)
        return process

    yield start
    (tmp_path / "finish").touch()


@pytest.mark.parametrize("job", ["train", "sweep"])
@pytest.mark.parametrize(
    ("number", "calls"), [(signal.SIGUSR1, "saved\nrequeue 10042\n"), (signal.SIGTERM, "saved\n")]
)
def test_a_job_saves_and_requeues_only_for_the_time_limit(submit, tmp_path, job, number, calls):
    process = submit(job)
    process.send_signal(number)
    assert process.wait(120) == 143
    assert (tmp_path / "calls").read_text() == calls


@pytest.mark.parametrize("job", ["train", "sweep"])
def test_a_job_passes_its_arguments_on_and_ends_with_its_run(submit, tmp_path, job):
    process = submit(job)
    (tmp_path / "finish").touch()
    assert process.wait(120) == 0
    arguments = (tmp_path / "arguments").read_text().splitlines()
    assert (arguments[0], arguments[-1]) == (job, "--gin_bindings=A.b = '$x *'")
    assert not (tmp_path / "calls").exists()


def test_the_sweep_job_starts_ray_on_each_node_with_the_jobs_share(submit, tmp_path):
    process = submit("sweep")
    (tmp_path / "finish").touch()
    process.wait(120)
    head, other = (tmp_path / "steps").read_text().splitlines()
    assert (
        "--nodelist=one " in head and "runners.experiments.node " in head and "--port=20042" in head
    )
    assert "--nodelist=two " in other and "--join=one:20042" in other
    assert f"--cores=16 --gpus=0 --memory={2**30} " in other
    assert "--ray_address=one:20042" in (tmp_path / "arguments").read_text()


@pytest.mark.parametrize(("per_cpu", "memory"), [("256", f" --memory={2**31}"), (None, "")])
def test_the_sweep_job_needs_no_memory_for_each_node(submit, tmp_path, per_cpu, memory):
    process = submit("sweep", SLURM_MEM_PER_NODE=None, SLURM_MEM_PER_CPU=per_cpu)
    (tmp_path / "finish").touch()
    process.wait(120)
    assert f"--gpus=0{memory} --port" in (tmp_path / "steps").read_text()
