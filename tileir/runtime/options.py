"""Checks what `Kernel.options` is given."""

from __future__ import annotations

import dataclasses
import numbers
from collections.abc import Container
from typing import Any

from tileir import targets
from tileir.errors import LaunchError
from tileir.facts import Options

_WARPS = tuple(1 << power for power in range(targets.MAX_WARPS.bit_length()))


def updated(
    options: Options, warps: object, stages: object, cluster: object, target_name: object, fast_math: object
) -> Options:
    """`options` with each value that is not `None` checked and put in."""
    changes: dict[str, Any] = {}
    if warps is not None:
        changes["warps"] = _choice("warps", warps, _WARPS, f"a power of two up to {targets.MAX_WARPS}")
    if stages is not None:
        changes["stages"] = _choice("stages", stages, range(1, targets.MAX_STAGES + 1), f"1 to {targets.MAX_STAGES}")
    if cluster is not None:
        changes["cluster"] = _choice("cluster", cluster, targets.CLUSTER_SIZES, f"one of {targets.CLUSTER_SIZES}")
    if target_name is not None:
        if not isinstance(target_name, str) or target_name not in targets.TARGETS:
            raise LaunchError(f"target is {target_name!r}, and must be one of: {', '.join(targets.TARGETS)}")
        changes["target"] = target_name
    if fast_math is not None:
        if not isinstance(fast_math, bool):
            raise LaunchError(f"fast_math is {fast_math!r}, and must be True or False")
        changes["fast_math"] = fast_math
    return dataclasses.replace(options, **changes)


def stream_handle(stream: Any) -> int:
    """The driver's handle of a torch, CuPy or cuda.core stream. An int is taken to be one already."""
    if hasattr(stream, "cuda_stream"):
        handle = stream.cuda_stream
    elif hasattr(stream, "ptr"):
        handle = stream.ptr
    elif hasattr(stream, "__cuda_stream__"):
        handle = stream.__cuda_stream__()[1]
    else:
        handle = stream
    if type(handle) is not int or not 0 <= handle < 2**64:
        raise LaunchError(f"stream is {stream!r}, and must be a CUDA stream or its handle as an int")
    return handle


def _choice(name: str, value: object, allowed: Container[int], rule: str) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) not in allowed:
        raise LaunchError(f"{name} is {value!r}, and must be {rule}")
    return int(value)
