"""Runs `tileir-opt` and `tileir-run` as their users do."""

import os
import subprocess
import sys
from typing import NamedTuple


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


def in_a_process(text, *arguments, **environment):
    command = [sys.executable, "-P", "-m", "tileir.opt", *arguments]
    data = text if isinstance(text, bytes) else text.encode()
    done = subprocess.run(command, input=data, capture_output=True, env=os.environ | environment, timeout=300)
    return Outcome(done.returncode, done.stdout.decode(), done.stderr.decode())


def assert_refused(outcome, place, message):
    assert outcome.code == 1
    assert outcome.err.startswith(f"{place}: error: ") and message in outcome.err
    assert outcome.err.count("\n") == 1
