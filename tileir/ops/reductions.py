"""Sums, maxima and the places of maxima, along any axes."""

from __future__ import annotations

import builtins
import functools
import math
import numbers
from typing import Any

import tileir as ti
from tileir.frameworks import replay
from tileir.frameworks.operands import Call, Operand, Shape
from tileir.ops.copy import apart
from tileir.ops.tiling import cdiv, covering, lowest, working_type

_TILE_ELEMENTS = 4096
_EXTENTS = (4, 16, 64, 256, 1024, 4096)
_BLOCKS_PER_SM = 8
_LEAST_STEPS_PER_SPLIT = 4


def _running_type(name: str, dtype: ti.DType) -> ti.DType:
    if dtype.is_float:
        return working_type(dtype)
    if dtype == ti.u64:
        return dtype
    return ti.i64 if name == "sum" or dtype.itemsize == 8 or dtype == ti.u32 else ti.i32


@replay.kernel
def reduce_rows(
    x: ti.View, places: ti.View, out: ti.ViewMut, out_places: ti.ViewMut, *, name: str, tile: tuple[int, int]
) -> None:
    """Reduces the last of three axes, to one column for each block along the grid's second axis.

    argmax writes `out_places`. In its second pass, `places` says where each element of `x` came from.
    """
    dtype, (height, width) = _running_type(name, x.dtype), tile
    outer, row, split = ti.block_id(2), ti.block_id(0) * height, ti.block_id(1)
    steps = ti.cdiv(x.shape[2], width)
    share = ti.cdiv(steps, ti.grid_size(1))
    nothing = 0 if name == "sum" else lowest(dtype)
    # Each lane keeps its own result, so threads exchange nothing until the end.
    kept, kept_at = ti.full(tile, nothing, dtype), ti.zeros(tile, ti.i32)
    for step in range(ti.minimum(share, steps - split * share)):
        column = (split * share + step) * width
        cells = x.read_checked((outer, row, column), tile).astype(dtype)
        if name == "sum":
            kept += cells
        else:
            cells = ti.where(column + ti.arange(width) < x.shape[2], cells, nothing)
            if name == "argmax":
                is_better = (cells > kept) | ((cells != cells) & (kept == kept))
                kept_at = ti.where(is_better, step.astype(ti.i32), kept_at)  # type: ignore[attr-defined]
            kept = ti.maximum(kept, cells)

    result = (ti.sum if name == "sum" else ti.max)(kept, axis=1, keepdims=True)
    if out is not None:
        out.write_checked((outer, row, split), result)
    if out_places is not None:
        columns = (split * share + kept_at.astype(ti.i64)) * width + ti.arange(width)
        first = ti.min(ti.where((kept == result) | (kept != kept), columns, x.shape[2]), axis=1, keepdims=True)
        if places is not None:
            first = places.read_checked((outer, row + ti.arange(height)[:, None], first))
        out_places.write_checked((outer, row, split), first)


@functools.lru_cache(maxsize=1024)
def choose_plan(shape: Shape, runs_across: bool, sm_count: int) -> tuple[tuple[int, int], int]:
    """The tile, and the blocks that share a row. With `runs_across`, memory runs along the rows' axis."""
    outer, rows, length = shape
    width = covering(length, _EXTENTS)
    if runs_across:
        width = min(width, _TILE_ELEMENTS // covering(rows, _EXTENTS[:4]))
    height = _TILE_ELEMENTS // width
    splits = min(_BLOCKS_PER_SM * sm_count // (outer * cdiv(rows, height)), length // (width * _LEAST_STEPS_PER_SPLIT))
    return (height, width), builtins.max(splits, 1)


def _axes(call: Call, axis: Any, shape: Shape) -> list[int]:
    if axis is None:
        return list(range(len(shape)))
    given = axis if isinstance(axis, (tuple, list)) and call.name != "argmax" else [axis]
    if not all(isinstance(one, numbers.Integral) and -len(shape) <= int(one) < len(shape) for one in given):
        raise call.refusal(f"`x` of shape {shape} has no axis {axis!r}")
    axes = sorted({int(one) % len(shape) for one in given})
    if len(axes) < len(given):
        raise call.refusal(f"the axes {axis} repeat")
    return axes


def _reduce(name: str, x: Any, axis: Any, out: Any) -> Any:
    call = Call(name)
    source = call.input("x", x)
    axes = _axes(call, axis, source.shape)
    kept = [axis for axis in range(len(source.shape)) if axis not in axes]
    length, shape = math.prod(source.shape[axis] for axis in axes), tuple(source.shape[axis] for axis in kept)
    if not length and name != "sum":
        raise call.refusal(f"`x` of shape {source.shape} has no cells along the axes {tuple(axes)}")
    counts = name == "argmax" or (name == "sum" and source.dtype == ti.bool)
    result = call.output(out, shape, ti.i64 if counts else source.dtype)
    if all(shape):
        # Kept axes on the two sides of a reduced one do not merge in memory, so they stay apart.
        rows = math.prod(source.shape[axes[-1] + 1 :] if axes and kept and kept[-1] > axes[-1] else shape)
        outer = math.prod(shape) // rows
        cells = apart(call, source, result).permuted([*kept, *axes]).reshaped((outer, rows, length))
        _reduce_rows(call, cells, result.reshaped((outer, rows, 1)))
    return call.result()


def _reduce_rows(call: Call, x: Operand, out: Operand) -> None:
    finds_places = call.name == "argmax"
    outer, rows, _ = x.shape
    tile, splits = choose_plan(x.shape, x.closest_axis == -2, call.sm_count)
    kernel, places = call.on_stream(reduce_rows), None
    if splits > 1:
        parts = call.scratch((outer, rows, splits), _running_type(call.name, x.dtype))
        places = call.scratch(parts.shape, ti.i64).value if finds_places else None
        kernel[cdiv(rows, tile[0]), splits, outer](x.value, None, parts.value, places, name=call.name, tile=tile)
        x, (tile, _) = parts, choose_plan(parts.shape, False, call.sm_count)
    outputs = (None, out.value) if finds_places else (out.value, None)
    kernel[cdiv(rows, tile[0]), 1, outer](x.value, places, *outputs, name=call.name, tile=tile)


@replay.op
def sum(x: Any, *, axis: Any = None, out: Any = None) -> Any:
    """The sum along one axis, several, or all. Floats add in f32 or f64, and integers in 64 bits."""
    return _reduce("sum", x, axis, out)


@replay.op
def max(x: Any, *, axis: Any = None, out: Any = None) -> Any:
    """The greatest element along one axis, several, or all; NaN if there is one."""
    return _reduce("max", x, axis, out)


@replay.op
def argmax(x: Any, *, axis: int | None = None, out: Any = None) -> Any:
    """The first index of the greatest element, or of a NaN, as i64. Without `axis`, an index into `x` flattened."""
    return _reduce("argmax", x, axis, out)
