"""tileir needs nothing that a driver for CUDA 12.0 lacks. The `check_` functions run in a child, on the fake driver."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest

import tileir as ti
from tileir.runtime import cuda

from support.paths import ROOT
from support.tunable import accumulate, grid

PACKAGE = ROOT / "tileir"
OLDEST = 12000


def test_on_the_oldest_driver(run_checks, monkeypatch):
    monkeypatch.setenv("FAKE_DRIVER_VERSION", str(OLDEST))
    child = run_checks()
    assert child.returncode == 0, child.stdout + child.stderr


def names_in(pattern, files):
    return {name for path in PACKAGE.rglob(files) for name in re.findall(pattern, path.read_text())}


def check_tuning(fake):
    x, total = (ti.to_device(np.zeros(512, np.float32)) for _ in range(2))
    tuned = ti.autotune({"block": [64, 256, 128]})(accumulate)
    assert tuned.best(grid(512), x, total) == {"block": 256}  # the fake's time goes by the number of blocks


def check_the_bindings_find_every_call(fake):
    from cuda.bindings._internal.driver import _inspect_function_pointers

    cuda.gpu(0)
    pointers = _inspect_function_pointers()

    def is_found(name):
        return any(pointers.get(f"__{name}{suffix}") for suffix in ("", "_v2"))

    called = names_in(r"(?<!_library\(\))[.\"](cu[A-Z]\w+)[(\",]", "*.py")
    assert {"cuInit", "cuEventDestroy", "cuMemcpyHtoD"} <= called
    assert not [name for name in called if not is_found(name)]
    assert not pointers["__cuEventElapsedTime_v2"]  # which came with CUDA 12.8


@pytest.mark.usefixtures("fake_driver")
def test_every_symbol_that_is_found_by_name_is_old_enough():
    header = next(path for entry in sys.path for path in Path(entry).glob("nvidia/*/include/cudaTypedefs.h"))
    typedefs = header.read_text()
    symbols = names_in(r'"(cu[A-Z]\w+)"', "cuda_driver.cpp") | names_in(r"_library\(\)\.(\w+)", "*.py")
    assert {"cuLaunchKernelEx", "cuEventElapsedTime"} <= symbols
    for symbol in symbols:
        name, _, revision = symbol.partition("_v")
        versions = sorted({int(version) for version in re.findall(rf"PFN_{name}_v(\d+)\)", typedefs)})
        assert versions[int(revision or 1) - 1] <= OLDEST, symbol
