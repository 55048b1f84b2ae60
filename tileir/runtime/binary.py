"""Specialised tile IR to code for one kind of device, by way of the disk cache."""

from __future__ import annotations

import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

from tileir.launch_plan import LaunchPlan
from tileir.runtime import disk_cache
from tileir.runtime.ptxas import check_user_ptx

DeviceKind = Literal["cpu", "checker", "cuda"]
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


class Binary(NamedTuple):
    code: bytes
    """PTX for a GPU, and LLVM-dialect bytecode for the CPU."""
    plan: LaunchPlan


def build(tile_ir: str, kind: DeviceKind) -> Binary:
    key = disk_cache.make_key(kind, platform.machine(), tile_ir)
    if (entry := disk_cache.load(key)) is not None:
        plan_json, _, code = entry.partition(b"\n")
        return Binary(code, LaunchPlan.from_json(plan_json.decode()))
    with _rare_collections():
        binary = _compile(tile_ir, kind)
    disk_cache.store(key, binary.plan.to_json().encode() + b"\n" + binary.code)
    return binary


@contextmanager
def _rare_collections() -> Iterator[None]:
    """The compiler's new objects would set off a full collection, which walks all of PyTorch's and frees none."""
    young, *older = gc.get_threshold()
    gc.set_threshold(young and max(young, _OBJECTS_BETWEEN_COLLECTIONS), *older)  # 0 turns collections off
    try:
        yield
    finally:
        gc.set_threshold(young, *older)


def _compile(tile_ir: str, kind: DeviceKind) -> Binary:
    from tileir import pipeline

    if kind != "cuda":
        return Binary(*pipeline.compile_host(tile_ir, checked=kind == "checker"))
    ptx, plan = pipeline.compile_gpu(tile_ir)
    check_user_ptx(ptx)
    return Binary(ptx.encode(), plan)
