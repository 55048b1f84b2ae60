"""Turns configurations into contenders."""

import functools
from collections.abc import Callable
from typing import Any

import tileir as ti
from field.harness import Results, Run


def each(run: Callable[..., Results], outputs: Callable[[], Any], configs: dict[str, dict[str, Any]]) -> dict[str, Run]:
    """Every configuration has outputs of its own, so that none passes on another's result."""
    return {label: functools.partial(run, outputs(), **config) for label, config in configs.items()}


@functools.cache
def tuned(
    kernel: ti.Kernel, warps: int | None = None, stages: int | None = None, fast_math: bool | None = None
) -> ti.Kernel:
    return kernel.options(warps=warps, stages=stages, fast_math=fast_math)
