"""The shapes and element types that attention takes, forward and backward."""

from __future__ import annotations

import numbers
from typing import Any

import tileir as ti
from tileir.frameworks.operands import Call, Operand
from tileir.ops.tiling import common_type

HEAD_DIMS = (32, 64, 96, 128, 192, 256)
"""What a head dimension is padded to."""


def operand_type(q: ti.DType, k: ti.DType, v: ti.DType) -> ti.DType:
    """The weights are rounded to this type too, and fp8 would be too coarse for them."""
    dtype = common_type(common_type(q, k), v)
    return dtype if dtype.itemsize > 1 else ti.bf16


def checked_scale(call: Call, scale: Any, dim: int) -> float:
    if scale is None:
        return float(max(dim, 1) ** -0.5)
    if not isinstance(scale, numbers.Real):
        raise call.refusal(f"`scale` must be a number, not {type(scale).__name__}")
    return float(scale)


def check_inputs(call: Call, q: Operand, k: Operand, v: Operand, shares_batch: bool = True) -> ti.DType:
    """Without `shares_batch`, tokens are packed or paged, and the first axes of `q` and `k` count different things."""
    broken = None
    if not len(q.shape) == len(k.shape) == len(v.shape) == 4:
        broken = "each must be (batch, heads, tokens, dim)"
    elif k.shape[:3] != v.shape[:3]:
        broken = "`k` and `v` must agree in batch, heads and tokens"
    elif q.shape[3] != k.shape[3] or (shares_batch and q.shape[0] != k.shape[0]):
        broken = f"`q` and `k` must agree in {'batch and ' * shares_batch}dim"
    elif q.shape[1] % k.shape[1] if k.shape[1] else q.shape[1]:
        broken = "the heads of `q` must be a multiple of those of `k`"
    elif max(q.shape[3], v.shape[3]) > HEAD_DIMS[-1]:
        broken = f"a head dimension is at most {HEAD_DIMS[-1]}"
    if broken:
        raise call.refusal(f"`q`, `k` and `v` have the shapes {q.shape}, {k.shape} and {v.shape}, and {broken}")
    dtype = operand_type(q.dtype, k.dtype, v.dtype)
    if dtype not in (ti.f16, ti.bf16, ti.f32):
        raise call.refusal(f"it takes floats of up to 32 bits, and got {q.dtype}, {k.dtype} and {v.dtype}")
    return dtype
