"""Copies between any two views, which also transposes, pads, converts and decodes."""

from __future__ import annotations

import functools
import math
from typing import Any

import tileir as ti
from tileir.frameworks import replay
from tileir.frameworks.operands import Call, Operand, Shape, is_same_array, overlaps
from tileir.ops.tiling import cdiv, covering, unravel

_TILE_ELEMENTS = 4096
_EXTENTS = (1, 4, 16, 64, 256, 1024, 4096)


@replay.kernel
def copy_tiles(src: ti.View, out: ti.ViewMut, *, tile: Shape) -> None:
    counts = [ti.cdiv(extent, step) for extent, step in zip(out.shape, tile)]
    place = *unravel(ti.block_id(1), counts[:-1]), ti.block_id(0)
    pos = tuple(index * step for index, step in zip(place, tile))
    out.write_checked(pos, src.read_checked(pos, tile))


@replay.op
def copy(src: Any, out: Any = None) -> Any:
    """Every element of `src`, converted to `out`'s element type as by `astype`."""
    call = Call("copy")
    source = call.input("src", src)
    target = call.output(out, source.shape, source.dtype)
    copy_elements(call, apart(call, source, target, in_place=True), target)
    return call.result()


def apart(call: Call, read: Operand, out: Operand, *, in_place: bool = False, tma_axis: int | None = None) -> Operand:
    """`read`, or a copy of it if writing `out` could change it. With `in_place`, the op allows them to be one array.

    With a `tma_axis`, the copy runs along that axis, and TMA can serve it.
    """
    if not overlaps(read, out) or (in_place and is_same_array(read.array, out.array)):
        return read
    if math.prod(read.shape) * read.dtype.itemsize > max(read.nbytes, out.nbytes):
        raise call.refusal("an output overlaps the memory under an input view. Write to another array.")
    shape, dtype = read.shape, read.dtype
    kept = call.scratch(shape, dtype) if tma_axis is None else call.padded_scratch(shape, dtype, tma_axis)
    call.copied_bytes += kept.nbytes
    copy_elements(call, read, kept)
    return kept


def copy_elements(call: Call, src: Operand, out: Operand) -> None:
    """The operands have one shape, and do not overlap."""
    if not all(src.shape):
        return
    if src.array is not None and out.array is not None:
        shape, src_strides, out_strides, across = _merged_axes(src.shape, src.array.strides, out.array.strides)
        src, out = src.restrided(shape, src_strides), out.restrided(shape, out_strides)
    else:
        src, out = src.reshaped(src.shape or (1,)), out.reshaped(out.shape or (1,))
        order = sorted(range(len(out.shape)), key=(out.closest_axis + len(out.shape)).__eq__)
        src, out = src.permuted(order), out.permuted(order)
        across = src.closest_axis
    tile, grid = _tiling(src.shape, across)
    call.on_stream(copy_tiles)[grid](src.value, out.value, tile=tile)


@functools.lru_cache(maxsize=1024)
def _merged_axes(shape: Shape, src_strides: Shape, out_strides: Shape) -> tuple[Shape, Shape, Shape, int]:
    """The fewest axes that say the same, in the output's order, and the one along which the source is closest."""
    axes = sorted((axis for axis in zip(shape, src_strides, out_strides) if axis[0] > 1), key=lambda a: -abs(a[2]))
    merged = axes[:1] or [(1, 0, 0)]
    for extent, src_stride, out_stride in axes[1:]:
        if merged[-1][1:] == (extent * src_stride, extent * out_stride):
            extent *= merged.pop()[0]
        merged.append((extent, src_stride, out_stride))
    across = min(range(-1, -len(merged) - 1, -1), key=lambda axis: abs(merged[axis][1]) or math.inf)
    extents, sources, outputs = zip(*merged)
    return extents, sources, outputs, across


@functools.lru_cache(maxsize=1024)
def _tiling(shape: Shape, across: int) -> tuple[Shape, tuple[int, int]]:
    """The tile and the grid, when the output runs along the last axis and the source along `across`."""
    tile = [1] * len(shape)
    row = 1024 if shape[-1] >= 8192 else 256  # unaligned rows share a sector wherever two tiles meet
    first = [(-1, row)] if across == -1 else [(-1, 64), (across, _TILE_ELEMENTS)]
    rest = [(axis, _TILE_ELEMENTS) for axis in (*range(-2, -len(shape) - 1, -1), -1)]  # they take what room is left
    for axis, limit in first + rest:
        room = _TILE_ELEMENTS * tile[axis] // math.prod(tile)
        tile[axis] = min(covering(shape[axis], _EXTENTS), limit, room)
    if len(shape) == 1:  # one variant serves every length
        tile = [_TILE_ELEMENTS]
    *others, along = map(cdiv, shape, tile)
    return tuple(tile), (along, math.prod(others))
