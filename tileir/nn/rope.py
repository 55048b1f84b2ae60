"""Rotary position embedding. It is linear in `x`, so its gradient is the same op, transposed."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

import tileir as ti
from tileir.nn.tensors import refusal, require_constant, require_floats
from tileir.ops.tiling import as_rows, cdiv, covering, working_type

_WIDTHS, _TILE_ELEMENTS = (16, 32, 64, 128), 1024


@ti.kernel
def rotate(
    x: ti.View, cos: ti.View, sin: ti.View, out: ti.ViewMut, *, half: int, width: int, repeats: bool, transposed: bool
) -> None:
    """Element `i` of a row turns with element `half + i`. With `repeats`, a table's one half serves for both."""
    tile = _TILE_ELEMENTS // width, width
    pos = ti.block_id(0) * tile[0], ti.block_id(1) * width

    def halves(view: ti.View, second: int) -> list[ti.Tile]:
        parts = (as_rows(view)[:, start : start + half] for start in (0, second))
        return [part.read_checked(pos, tile).astype(working_type(x.dtype)) for part in parts]

    second = 0 if repeats else half
    (x1, x2), (cos1, cos2), (sin1, sin2) = halves(x, half), halves(cos, second), halves(sin, second)
    if transposed:
        sin1, sin2 = -sin2, -sin1
    as_rows(out)[:, 0:half].write_checked(pos, x1 * cos1 - x2 * sin1)
    as_rows(out)[:, half : 2 * half].write_checked(pos, x2 * cos2 + x1 * sin2)


@ti.torch_op(fake=lambda x, cos, sin, transposed: torch.empty_like(x))
def _rope(x: Tensor, cos: Tensor, sin: Tensor, transposed: bool) -> Tensor:
    out, half = torch.empty_like(x), x.shape[-1] // 2
    if out.numel():
        width, tables = covering(half, _WIDTHS), [table.expand(*x.shape[:-1], -1) for table in (cos, sin)]
        grid = cdiv(math.prod(x.shape[:-1]), _TILE_ELEMENTS // width), cdiv(half, width)
        rotate[grid](x, *tables, out, half=half, width=width, repeats=cos.shape[-1] == half, transposed=transposed)
    return out


def _keep_tables(ctx: Any, inputs: tuple, output: Tensor) -> None:
    _, cos, sin, ctx.transposed = inputs
    ctx.save_for_backward(cos, sin)


def _gradients(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return _rope(grad, *ctx.saved_tensors, not ctx.transposed), None, None, None


_rope.register_autograd(_gradients, setup_context=_keep_tables)


def rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """`x * cos + cat(-x2, x1) * sin`, where `x1` and `x2` are the halves of the last axis, in the type of `x`.

    The tables broadcast to `x`. Their last axis may also be half as long, and then serves both halves.
    """
    require_floats("rope", x=x, cos=cos, sin=sin)
    if x.ndim == 0 or x.shape[-1] % 2:
        raise refusal("rope", f"`x` has the shape {tuple(x.shape)}, and needs a last axis of even length")
    if cos.shape != sin.shape or not _fits(cos.shape, x.shape):
        raise refusal(
            "rope",
            f"`cos` and `sin` have the shapes {tuple(cos.shape)} and {tuple(sin.shape)}. They need one shape, that "
            f"broadcasts to {tuple(x.shape)} and ends in {x.shape[-1]} or {x.shape[-1] // 2}",
        )
    require_constant("rope", "cos", cos)
    require_constant("rope", "sin", sin)
    return _rope(x, cos, sin, False)


def _fits(table: torch.Size, x: torch.Size) -> bool:
    if not 0 < len(table) <= len(x) or (table[-1] != x[-1] and 2 * table[-1] != x[-1]):
        return False
    return all(table[-axis] == x[-axis] or table[-axis] == 1 for axis in range(2, len(table) + 1))
