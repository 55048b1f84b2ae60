"""ptxas's report on a kernel, which needs no GPU."""

import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from tileir.runtime import ptxas


@dataclass(frozen=True)
class Report:
    registers: int
    spilled_bytes: int
    stack_bytes: int
    serialised: bool
    text: str


def find_ptxas():
    return ptxas.find_ptxas() or pytest.skip("no ptxas: install the `test` extra")


def assemble(ptx):
    with tempfile.TemporaryDirectory() as folder:
        (source := Path(folder, "kernel.ptx")).write_text(ptx)
        chip = re.search(r"\.target (\w+)", ptx)[1]
        command = [find_ptxas(), "-v", f"-arch={chip}", source, "-o", Path(folder, "kernel.cubin")]
        done = subprocess.run(command, capture_output=True, text=True)
    text = done.stdout + done.stderr
    assert done.returncode == 0, text

    def most(pattern):
        return max(map(int, re.findall(pattern, text)))

    spills = most(r"(\d+) bytes spill (?:stores|loads)")
    return Report(most(r"Used (\d+) registers"), spills, most(r"(\d+) bytes stack"), "Performance Loss" in text, text)
