"""Host time: of a warm launch, and of a kernel's first call in a new process."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from matmul import matmul

import tileir as ti
from benchmarks.contest import DEVICE, SMOKE, Contender, Contest, Rows, random
from benchmarks.results import Result

_CACHES = ("TILEIR_CACHE_DIR", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH")
_TOLERANCE = 3e-3


@ti.kernel
def add(a: ti.View, b: ti.View, c: ti.ViewMut) -> None:
    c.write_checked((0, 0), a.read_checked((0, 0), (64, 64)) + b.read_checked((0, 0), (64, 64)))


def _launch(which: str) -> Contest:
    a, b, c, other = (random(64, 64) for _ in range(4))
    contenders: dict[str, Contender] = {
        "add": lambda _: add[1](a, b, c),
        "matmul": lambda _: matmul[1, 1](a, b, c),
        "op": lambda _: ti.ops.matmul(a, b, out=c),
    }
    expected = a.float() + b.float() if which == "add" else a.float() @ b.float()
    if which == "op":
        name, peer, goal = "torch.matmul", lambda _: torch.matmul(a, b, out=other), None
    else:
        name, peer, goal = "torch.add", lambda _: torch.add(a, b, out=other), 1.0
    return Contest(contenders[which], name, peer, c, expected, _TOLERANCE, goal, clock="host")


def launch_rows() -> Rows:
    yield "host time of a launch on three tensors", functools.partial(_launch, "add")
    yield "host time of a launch with three tensor maps", functools.partial(_launch, "matmul")
    yield "host time of ti.ops.matmul", functools.partial(_launch, "op")


@functools.cache
def _first_calls() -> dict[tuple[str, bool], tuple[float, float]]:
    """Seconds and error, by contender and by whether its caches were warm.

    Importing torch takes longer than what is timed, so the processes start together. They then go one at a time.
    """
    script = Path(__file__).with_name("first_call.py")
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        children = {}
        for warm in (False, True):
            for name in ("tileir", "triton"):
                caches = {variable: os.path.join(folder, name, variable) for variable in _CACHES}
                command = [sys.executable, str(script), "tileir" if SMOKE else name, DEVICE]
                pipe = subprocess.PIPE
                child = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=os.environ | caches)
                children[name, warm] = stack.enter_context(child)
                stack.callback(child.kill)
        for child in children.values():
            assert child.stdout is not None
            child.stdout.readline()
        found = {}
        for key, child in children.items():
            output = child.communicate("go\n")[0]
            if child.returncode:
                raise RuntimeError(f"the process that times {key[0]} exited with {child.returncode}")
            found[key] = tuple(json.loads(output.splitlines()[-1]))
        return found


def _first_call(work: str, warm: bool, goal: float) -> Result:
    (ours, error), (theirs, peer_error) = (_first_calls()[name, warm] for name in ("tileir", "triton"))
    if not (error <= _TOLERANCE and peer_error <= _TOLERANCE):
        return Result(work, f"wrong: tileir by {error:.1e}, and Triton by {peer_error:.1e}")
    return Result(work, peer_name="Triton", seconds=ours, peer_seconds=theirs, goal=goal, error=error)


def first_call_rows() -> Rows:
    for caches, warm, goal in (("empty caches", False, 1 / 1.5), ("warm disk caches", True, 1 / 0.2)):
        work = f"first call of the sample matmul, {caches}"
        yield work, functools.partial(_first_call, work, warm, goal)
