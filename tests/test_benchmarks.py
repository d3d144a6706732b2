import subprocess
import sys

import pytest

from tests.processes import ROOT


@pytest.mark.slow
def test_the_gpu_benchmark_runs_on_any_machine():
    flags = ["--configs=d3qn.gin", "--workloads=cartpole", "--peers=", "--scale=0.05"]
    command = [sys.executable, ROOT / "benchmarks/gpu.py", *flags]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    cells = [line.strip("| ").split(" | ") for line in result.stdout.splitlines()]
    rows = {row[0]: row[1:] for row in cells}
    assert rows["train `d3qn.gin`"][0].startswith("4500 steps on ")  # 3 iterations of 1,500
    assert rows["kill and resume `d3qn.gin`"][0] == "the same bytes as the unbroken run"
    assert rows["open `d3qn.gin` without a GPU"][0].endswith("step 6000")
    assert [float(cell.replace(",", "")) > 0 for cell in rows["`cartpole`"]] == [True] * 3
