"""The element types that `torch.autocast` asks for."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

import tileir as ti


@ti.torch_op(fake=lambda x, dtype: torch.empty_like(x, dtype=dtype))
def _cast(x: Tensor, dtype: torch.dtype) -> Tensor:
    return ti.ops.copy(x, torch.empty_like(x, dtype=dtype))


def _keep_dtype(ctx: Any, inputs: tuple, output: Tensor) -> None:
    ctx.dtype = inputs[0].dtype


_cast.register_autograd(lambda ctx, grad: (_cast(grad, ctx.dtype), None), setup_context=_keep_dtype)


def _applies_to(x: Tensor) -> bool:
    kind = x.device.type
    return kind in ("cpu", "cuda") and x.dtype != torch.float64 and torch.is_autocast_enabled(kind)


def narrowed(x: Tensor | None) -> Any:
    """An operand of a matmul, in autocast's type."""
    if x is None or not _applies_to(x):
        return x
    dtype = torch.get_autocast_dtype(x.device.type)
    return x if x.dtype == dtype else _cast(x, dtype)


def widened_dtype(x: Tensor) -> torch.dtype:
    """The result's type, for a function that autocast runs in f32. Kernels widen `x` as they read it."""
    return torch.float32 if _applies_to(x) else x.dtype
