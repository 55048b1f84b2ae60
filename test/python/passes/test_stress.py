"""The stress run's kernels on small grids, under the checker on the CPU, and its command."""

import importlib
import subprocess
import sys

import numpy as np
import pytest

from support.paths import ROOT

TOOLS = ROOT / "tools"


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


def test_one_wrong_cell_in_one_launch_is_reported(cases, monkeypatch, tmp_path):
    pytest.importorskip("torch")
    launch, errors = cases.Case(49, small=True).launcher(tmp_path), iter([0, 64, 0])

    def faulty(*arguments):
        launch(*arguments)
        arguments[-2][5, 3] += next(errors)

    monkeypatch.setattr(cases.Case, "launcher", lambda case, folder: faulty)
    runner = importlib.import_module("stress").Runner("cpu", 3, tmp_path)
    assert runner.run(49) == ("wrong", "cells that differ in each launch: [0, 1, 0]")


def test_a_kernel_out_of_time_does_not_stop_the_rest():
    pytest.importorskip("torch")
    command = [sys.executable, TOOLS / "stress.py", "--device", "cpu", "--kernels", "2", "--timeout", "0"]
    done = subprocess.run(command, capture_output=True, text=True)
    first, second, summary = done.stdout.splitlines()
    assert first.startswith("seed 0: hang") and second.startswith("seed 1: hang")
    assert summary.startswith("0 of 2 kernels passed, 2 hang") and done.returncode == 1
