"""Runs every example on each device. Each checks its own result against NumPy."""

import importlib
import re
import sys

import numpy as np
import pytest

import tileir as ti

from support.chips import CHIP
from support.paths import ROOT

EXAMPLES = ROOT / "examples"
WITH_MAIN = {path.stem for path in EXAMPLES.glob("*.py") if re.search(r"^def main\(", path.read_text(), re.M)}
NEED_PYTORCH = {"gpt2", "llama", "tensor_parallel"}
"""test_gpt2.py, test_llama.py and test_distributed.py run these."""


@pytest.fixture
def load(device, checker, monkeypatch, forget_plugins):
    """Imports an example, which then runs on `device`: on the CPU, under the checker."""
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(ti, "has_gpu", lambda: device.name == "cuda")
    sys.modules.pop("user_op", None)  # so that it declares its op again
    return importlib.import_module


@pytest.mark.parametrize("name", sorted(WITH_MAIN - NEED_PYTORCH))
def test_example(load, capsys, name, request):
    if name == "user_op":
        request.getfixturevalue("compiled_dialect")
    if name.startswith("experimental") and not CHIP.has_wgmma:
        pytest.skip("only Hopper has ti.experimental")
    load(name).main()
    assert "NumPy" in capsys.readouterr().out


@pytest.mark.parametrize("wrong", [1.001, np.nan])
def test_the_examples_check_refuses_a_wrong_result(load, wrong):
    matmul = load("matmul")
    with pytest.raises(SystemExit, match="the error is over"):
        matmul.check("wrong", matmul.on_device(np.full(4, wrong)), np.ones(4))
