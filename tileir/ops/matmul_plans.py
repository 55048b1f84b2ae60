"""How a product is tiled, by a model of its time. A cost counts the elements of tiles that one SM works through."""

from __future__ import annotations

import functools
from typing import Literal, NamedTuple

import tileir as ti
from tileir.frameworks.operands import Shape
from tileir.ops.tiling import cdiv, covering

Tf32 = bool | Literal["x3"]
FP8 = (ti.e4m3, ti.e5m2)
ON_TENSOR_CORES = (ti.f16, ti.bf16, ti.i8, *FP8)
# Tiles, with the share of the peak rate that each is taken to reach.
_WGMMA_TILES = {(128, 256): 1.0, (128, 224): 0.97, (128, 192): 0.94, (128, 128): 0.8, (128, 64): 0.6, (64, 64): 0.45}
_TF32_TILES = {(128, 256): 1.0, (128, 128): 0.85, (64, 64): 0.45}
_FMA_TILES = {(128, 128): 1.0, (64, 64): 0.7}
_NARROW_SIDES = (16, 32, 64)
_LEAST_STEPS_PER_SPLIT = 4
_COST_OF_A_LINE = 2  # a row or a column of an operand, read from memory
_COST_OF_A_LAUNCH = 30e6  # divided by the bytes of a line, since every other cost grows with those
_LEAST_GAIN_FROM_A_CUT = 0.02


class Plan(NamedTuple):
    tile: Shape
    swapped: bool
    """The kernel computes the transpose, so the tile's rows run along N."""
    grid: tuple[int, int]
    splits: int
    """The parts into which K is best cut."""
    cost: float
    streams: bool
    """Memory sets the pace, and each step of K takes 512 bytes of a line."""


@functools.lru_cache(maxsize=4096)
def choose_plan(
    batch: int,
    m: int,
    n: int,
    k: int,
    dtype: ti.DType,
    fast_accum: bool,
    prefers_swap: bool,
    sm_count: int,
    decodes: bool = False,
    tf32: Tf32 = False,
) -> Plan:
    """With `decodes`, the wide operand of a narrow product is a decoded view, and warpgroups share out its K."""
    # wgmma's first operand has 64 rows or more, so a narrow side goes second.
    is_narrow = min(m, n) <= _NARROW_SIDES[-1]
    swapped = m < n if is_narrow else prefers_swap
    rows, columns = (n, m) if swapped else (m, n)
    promotes = dtype in FP8 and not fast_accum  # which takes a second accumulator

    def blocks(tile: tuple[int, int]) -> int:
        return batch * cdiv(rows, tile[0]) * cdiv(columns, tile[1])

    if dtype in ON_TENSOR_CORES:
        bk = 128 // dtype.itemsize
        rates = {tile: rate for tile, rate in _WGMMA_TILES.items() if not (promotes and tile[1] > 192)}
    elif tf32:  # three dots keep both halves of each operand, for which a wide tile leaves no room
        bk, rates = 32, {tile: rate for tile, rate in _TF32_TILES.items() if not (tf32 == "x3" and tile[1] > 128)}
    else:
        bk, rates = 16, {(64, 64): 1.0} if dtype.itemsize == 8 else _FMA_TILES
    if is_narrow:  # memory sets the pace, and long steps along K keep more of it in flight
        side = 8 if decodes and columns <= 8 else covering(columns, _NARROW_SIDES)
        longest = 8 if decodes and k >= 32 * bk else 4
        rates, bk = {(64, side): 1.0}, bk * (longest if side < 64 and k >= 16 * bk else 2 if k > bk else 1)
    costs = {tile: cdiv(blocks(tile), sm_count) * tile[0] * tile[1] / rate for tile, rate in rates.items()}
    bm, bn = min(costs, key=costs.__getitem__)
    cost = max(costs[bm, bn], _COST_OF_A_LINE * batch * (m + n))
    splits = min(sm_count // blocks((bm, bn)), k // (bk * _LEAST_STEPS_PER_SPLIT))
    # Only an even number of rows of tiles runs in clusters. A row that lies outside is free if it adds no wave.
    down, across, waves = cdiv(rows, bm), cdiv(columns, bn), cdiv(blocks((bm, bn)), sm_count)
    if dtype in ON_TENSOR_CORES and not is_narrow and waves > 1 and batch * (down + 1) * across <= waves * sm_count:
        down += down % 2
    streams = dtype in ON_TENSOR_CORES and not decodes and bk * dtype.itemsize == 512
    return Plan((bm, bn, bk), swapped, (down, across), max(splits, 1), cost, streams)


@functools.lru_cache(maxsize=4096)
def choose_cut(
    m: int, n: int, k: int, dtype: ti.DType, fast_accum: bool, prefers_swap: bool, sm_count: int
) -> tuple[int, int] | None:
    """An axis of the result and a place on it, if the rest is better left to a second launch with smaller tiles.

    A last wave of large tiles takes as long as the others, however few SMs it fills.
    """

    def cost(axis: int, extent: int) -> float:
        sides = (m, extent) if axis else (extent, n)
        return choose_plan(1, *sides, k, dtype, fast_accum, prefers_swap, sm_count).cost

    if dtype not in ON_TENSOR_CORES or min(m, n) <= _NARROW_SIDES[-1] or not k:
        return None
    best, least = None, cost(0, m) * (1 - _LEAST_GAIN_FROM_A_CUT) - _COST_OF_A_LAUNCH / (k * dtype.itemsize)
    step = max(side for tile in _WGMMA_TILES for side in tile)  # which also keeps the rows of tiles paired
    for axis, extent in enumerate((m, n)):
        for place in range(step, extent, step)[-8:]:
            if (total := cost(axis, place) + cost(axis, extent - place)) < least:
                best, least = (axis, place), total
    return best
