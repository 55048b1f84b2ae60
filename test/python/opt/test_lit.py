"""Runs the lit suite."""

import re
import subprocess
import sys

import pytest

from tileir import pipeline
from tileir.dialect.declaration import OPS
from tileir.passes.base import PASSES

from support.paths import ROOT

LIT = ROOT / "test" / "lit"
TESTS = sorted(path for path in LIT.glob("*/*") if path.suffix in (".mlir", ".test") and path.parent.name != "Inputs")


@pytest.mark.parametrize("path", TESTS, ids=lambda path: path.relative_to(LIT).as_posix())
def test_lit(path, compiled_dialect):
    command = [sys.executable, "-P", "-c", "from lit.main import main; main()", "-v", "-j1", path]
    run = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert run.returncode == 0 and "PASS: " in run.stdout, run.stdout + run.stderr


def test_every_op_has_a_round_trip():
    round_trips = [path for path in TESTS if path.parent.name == "dialect" and not path.name.startswith("invalid")]
    checked = {name for path in round_trips for name in re.findall(r"CHECK: (tile\.\w+)", path.read_text())}
    assert set(OPS) - checked == set()


def test_every_pass_is_named_by_a_test():
    flags = {flag for path in TESTS for flag in re.findall(r"--([\w-]+)", path.read_text())}
    ours = {name for name, kind in PASSES.items() if kind.__module__.startswith("tileir.")}
    assert pipeline.TilePipeline.name in ours and ours - flags == set()
