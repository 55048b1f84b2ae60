"""The benchmark's command, on the CPU."""

import subprocess
import sys
from xml.etree import ElementTree

import pytest

from support.paths import ROOT

pytest.importorskip("torch")
COMMAND = [sys.executable, ROOT / "tools" / "benchmark.py", "--smoke"]


def test_a_table_and_a_chart(tmp_path):
    subprocess.run([*COMMAND, "copy", "-k", "pad", "--out", tmp_path], check=True)
    rows = [line for line in (tmp_path / "benchmark.md").read_text().splitlines() if line.startswith("| pad")]
    assert len(rows) == 2 and all(row.endswith("| 0.0e+00 |") for row in rows)
    labels = [node.text for node in ElementTree.parse(tmp_path / "benchmark.svg").iter()]
    assert "pad 16384² by 1 (device copy)" in labels


def test_a_lost_row_does_not_stop_the_rest():
    done = subprocess.run([*COMMAND, "copy", "-k", "pad", "--timeout", "0"], capture_output=True, text=True)
    assert done.stdout.count("FAILED") == 2 and "2 of 2 rows failed" in done.stderr and done.returncode
