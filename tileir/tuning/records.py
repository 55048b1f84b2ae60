"""Tuning results in the disk cache, whose checksums turn a damaged one into a miss."""

from __future__ import annotations

import json
import platform
from collections.abc import Container, Sequence

from tileir.runtime import _native, cuda, disk_cache

FORMAT_VERSION = 1


def card_name(device: int | None) -> str:
    if device is None:
        return f"{platform.machine()} CPU with {_native.host_threads()} threads"
    gpu = cuda.gpu(device)
    name = cuda._call("cuDeviceGetName", 256, gpu._device).partition(b"\0")[0].decode(errors="replace")
    return f"{name} with {gpu.sm_count} SMs"


def make_key(card: str, problem: object, tile_irs: Sequence[str]) -> str:
    """The traced IR covers the kernel's code, its constants, its options and the facts of its arguments."""
    return disk_cache.make_key("autotune", card, repr(problem), *tile_irs)


def load(key: str, candidates: Container[int]) -> int | None:
    """The index of the best configuration."""
    try:
        record = json.loads(disk_cache.load(key) or b"")
        is_valid = record["version"] == FORMAT_VERSION and type(record["best"]) is int and record["best"] in candidates
    except (ValueError, KeyError, TypeError):
        return None
    return record["best"] if is_valid else None


def store(key: str, card: str, best: int, seconds: dict[int, float]) -> None:
    record = {"version": FORMAT_VERSION, "card": card, "best": best, "seconds": seconds}
    disk_cache.store(key, json.dumps(record).encode())
