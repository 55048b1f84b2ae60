"""Host time: of a warm launch, and of a kernel's first call in a new process."""

from __future__ import annotations

import contextlib
import functools
import itertools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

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


def _plus(value: ti.Tile, bias: ti.Tile) -> ti.Tile:
    return value + bias


def _launch_on_a_view(kind: str, is_op: bool, is_kept: bool) -> Contest:
    """A view that is built for each call may cost twice the peer's time."""
    a, b, c, bias, other = random(64, 128), random(128, 64), random(64, 64), random(64), random(64, 64)
    pairs, scales = torch.randint(0, 256, (64, 64), device=DEVICE, dtype=torch.uint8), random(64, 1)
    codes = torch.stack([pairs & 15, pairs >> 4], dim=2).reshape(64, 128)

    def with_epilogue() -> tuple[Any, Any]:
        return b, ti.view(c).on_write(_plus, bias)

    def with_int4() -> tuple[Any, Any]:
        return ti.packed(pairs, "u4").decoded(scales, 128, dtype=ti.bf16).T, c

    if kind == "int4":
        build, expected = with_int4, a.float() @ (codes * scales.float()).bfloat16().float().T
    else:
        build, expected = with_epilogue, a.float() @ b.float() + bias.float()
    kept = build()

    def ours(_: int) -> object:
        weights, out = kept if is_kept else build()
        return ti.ops.matmul(a, weights, out=out) if is_op else matmul[1, 1](a, weights, out, bm=64, bn=64)

    peer = lambda _: torch.addmm(bias, a, b, out=other)  # noqa: E731
    return Contest(ours, "torch.addmm", peer, c, expected, _TOLERANCE, 1.0 if is_kept else 0.5, clock="host")


def launch_rows() -> Rows:
    yield "host time of a launch on three tensors", functools.partial(_launch, "add")
    yield "host time of a launch with three tensor maps", functools.partial(_launch, "matmul")
    yield "host time of ti.ops.matmul", functools.partial(_launch, "op")
    for is_op, kind, is_kept in itertools.product((False, True), ("epilogue", "int4"), (True, False)):
        call, age = "ti.ops.matmul" if is_op else "a launch", "kept" if is_kept else "fresh"
        yield (
            f"host time of {call} with a {age} {kind} view",
            functools.partial(_launch_on_a_view, kind, is_op, is_kept),
        )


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
