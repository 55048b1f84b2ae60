"""A matmul for each group of rows, as in a mixture of experts."""

from __future__ import annotations

from typing import Any

import tileir as ti
from tileir.dtypes import accumulator_dtype
from tileir.frameworks import replay
from tileir.frameworks.operands import Call, Shape
from tileir.ops.copy import apart
from tileir.ops.matmul_plans import FP8, ON_TENSOR_CORES
from tileir.ops.repacking import tma_axis
from tileir.ops.segments import assert_segment, checked_ends, find_tile, tile_count
from tileir.ops.tiling import cdiv, common_type, covering


@replay.kernel
def multiply_groups(a: ti.View, b: ti.View, ends: ti.View, out: ti.ViewMut, *, tile: Shape) -> None:
    bm, bn, bk = tile
    assert_segment("grouped_matmul: ends", ends, ti.block_id(0), a.shape[0])  # there are more tiles than groups
    group, start, rows, offset = find_tile(ends, ti.block_id(0), a.shape[0], bm)
    if offset >= rows:
        return
    dtype = common_type(a.dtype, b.dtype)
    i, j = start + offset, ti.block_id(1) * bn
    acc = ti.zeros((bm, bn), accumulator_dtype(dtype))
    for k in range(0, a.shape[1] if group < ends.shape[0] else 0, bk):
        left, right = a.read_checked((i, k), (bm, bk)), b.read_checked((group, k, j), (bk, bn))
        acc = ti.dot(left.astype(dtype), right.astype(dtype), acc)
    out[: start + rows].write_checked((i, j), acc)


def _choose_tile(rows: int, columns: int, groups: int, dtype: ti.DType, sm_count: int, has_wgmma: bool) -> Shape:
    if dtype not in ON_TENSOR_CORES:
        return 64, 64, 16
    bk, mean_rows = 128 // dtype.itemsize, cdiv(rows, max(groups, 1))
    if mean_rows <= 48:  # reading `b` sets the pace, and groups of twice the mean should still do it once
        return covering(2 * mean_rows, (16, 32, 64)), 128, bk
    # fp8 takes a second accumulator, for which a wide tile leaves no room.
    can_be_wide = has_wgmma and dtype not in FP8 and columns > 128
    return 128, 256 if can_be_wide and cdiv(rows, 128) * cdiv(columns, 256) >= sm_count else 128, bk


@replay.op
def grouped_matmul(a: Any, b: Any, ends: Any, *, out: Any = None) -> Any:
    """The rows `ends[g - 1]:ends[g]` of `a` times `b[g]`, for each group `g`. Rows past the last end give zeros."""
    call = Call("grouped_matmul")
    left, right, group_ends = call.input("a", a), call.input("b", b), checked_ends(call, "ends", ends)
    if len(left.shape) != 2 or len(right.shape) != 3 or right.shape[:2] != (*group_ends.shape, left.shape[1]):
        raise call.refusal(
            f"`a`, `b` and `ends` have the shapes {left.shape}, {right.shape} and {group_ends.shape}, "
            "and must be (rows, K), (groups, K, N) and (groups,)"
        )
    rows, (groups, _, columns) = left.shape[0], right.shape
    result = call.output(out, (rows, columns), left.dtype)
    left = apart(call, left, result, tma_axis=tma_axis(left, -1))
    right = apart(call, right, result, tma_axis=tma_axis(right, -2))
    group_ends = apart(call, group_ends, result)
    dtype = common_type(left.dtype, right.dtype)
    tile = _choose_tile(rows, columns, groups, dtype, call.sm_count, call.target.has_wgmma)
    grid = tile_count(rows, groups, tile[0]), cdiv(columns, tile[1])
    call.on_stream(multiply_groups)[grid](left.value, right.value, group_ends.value, result.value, tile=tile)
    return call.result()
