"""The stress run's kernels on small grids, under the checker on the CPU, and its command."""

import importlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

TOOLS = Path(__file__).parents[2] / "tools"


@pytest.fixture
def cases(monkeypatch):
    monkeypatch.syspath_prepend(TOOLS)
    return importlib.import_module("stressing.cases")


@pytest.mark.parametrize("seed", range(8))
def test_stress_kernel(checker, device, cases, tmp_path, seed):
    case, arrays = cases.Case(seed, small=True), cases.NumpyArrays()
    arguments, output = case.arguments(arrays)
    device.run(case.launcher(tmp_path), *arguments)
    np.testing.assert_array_equal(output.astype(np.float32), case.expected(arrays).astype(np.float32))


def test_a_kernel_out_of_time_does_not_stop_the_rest():
    pytest.importorskip("torch")
    command = [sys.executable, TOOLS / "stress.py", "--device", "cpu", "--kernels", "2", "--timeout", "0"]
    done = subprocess.run(command, capture_output=True, text=True)
    first, second, summary = done.stdout.splitlines()
    assert first.startswith("seed 0: hang") and second.startswith("seed 1: hang")
    assert summary.startswith("0 of 2 kernels passed, 2 hang") and done.returncode == 1
