"""How a product is tiled, by a model of its time."""

from __future__ import annotations

import functools
import math
from typing import Literal, NamedTuple

import tileir as ti
from tileir.dtypes import accumulator_dtype
from tileir.frameworks.operands import Shape
from tileir.ops.tiling import SMS_THAT_SATURATE_MEMORY, cdiv, covering

Tf32 = bool | Literal["x3"]
FP8 = (ti.e4m3, ti.e5m2)
ON_TENSOR_CORES = (ti.f16, ti.bf16, ti.i8, *FP8)
_WGMMA_TILES = (*((128, columns) for columns in (256, 224, 192, 160, 128, 96, 64)), (64, 128), (64, 64))
# Tiles, with the share of the peak rate that each is taken to reach.
_TF32_TILES = {(128, 256): 1.0, (128, 128): 0.85, (64, 64): 0.45}
_FMA_TILES = {(128, 128): 1.0, (64, 64): 0.64}
_NARROW_SIDES, _STREAMED_HEIGHTS = (16, 32, 64), (64, 56, 48)
_STREAMED_BYTES = 168 * 1024
"""Of a narrow product's stages. The rest of shared memory serves operands that must be shifted."""
_LEAST_STEPS_PER_SPLIT, _MANY_WAVES = 4, 4
_LEAST_GAIN_FROM_A_CUT, _MOST_CUT_OFF = 0.001, 0.25

# In microseconds, fitted to an H100's times.
_LAUNCH, _SECOND_KERNEL = 2.0, 1.1
_PER_CELL_AND_BYTE, _CELLS_PER_LINE, _PER_RESULT, _PER_PARTIAL = 7.5e-8, 60, 8.3e-5, 1.7e-6
_BYTES_FROM_L2, _BYTES_FROM_MEMORY = 12.7e6, 2.7e6


class Plan(NamedTuple):
    tile: Shape
    swapped: bool
    """The kernel computes the transpose, so the tile's rows run along N."""
    grid: tuple[int, int]
    splits: int
    """The parts into which K is best cut."""
    microseconds: float
    """An estimate, which holds only on the tensor cores."""
    stages: int | None = None
    cluster: int | None = None
    across: bool = False
    """The grid's first axis runs across the tiles, and not down them."""
    fold: int = 1
    """That axis also takes so many tiles of the second, so that a cluster shares both operands."""
    warps: int | None = None


def most_splits(m: int, n: int, k: int, itemsize: int, sum_size: int, step: int, sms_a_tile: int) -> int:
    """Each SM gets one part at most, and the sums take no more room than the operands."""
    room = (m + n) * k * itemsize // (m * n * sum_size)
    return max(min(sms_a_tile, k // (step * _LEAST_STEPS_PER_SPLIT), room), 1)


def _is_narrow(m: int, n: int, dtype: ti.DType, decodes: bool = False) -> bool:
    """Then memory sets the pace."""
    is_tall = n > _NARROW_SIDES[-2] and m > _NARROW_SIDES[-1] and dtype in ON_TENSOR_CORES and not decodes
    return min(m, n) <= _NARROW_SIDES[-1] and not is_tall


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
    b_along_k: bool = False,
) -> Plan:
    """With `decodes`, the wide operand of a narrow product is a decoded view, and warpgroups share out its K."""
    narrow = _is_narrow(m, n, dtype, decodes)
    swapped = m < n if narrow else prefers_swap  # wgmma's first operand has 64 rows or more
    rows, columns = (n, m) if swapped else (m, n)
    bk = 128 // dtype.itemsize if dtype in ON_TENSOR_CORES else 16 if dtype.itemsize == 8 else 32

    def blocks(tile: tuple[int, int]) -> int:
        return batch * cdiv(rows, tile[0]) * cdiv(columns, tile[1])

    def splits_of(tile: tuple[int, int]) -> int:
        sizes = dtype.itemsize, accumulator_dtype(dtype).itemsize
        return 1 if batch > 1 else most_splits(m, n, k, *sizes, bk, sm_count // blocks(tile))

    def microseconds(tile: tuple[int, int], splits: int) -> float:
        """The tensor cores, L2 and memory work at once, and slow each other down where they are about level."""
        count, line, cells = blocks(tile) * splits, k * dtype.itemsize / splits, tile[0] * tile[1]
        waves = cdiv(count, sm_count)
        limits = (
            waves * line * (cells + _CELLS_PER_LINE * sum(tile)) * _PER_CELL_AND_BYTE,
            count * line * sum(tile) / _BYTES_FROM_L2,
            batch * (m + n) * line * splits / _BYTES_FROM_MEMORY,
        )
        adding = (splits > 1) * (_SECOND_KERNEL + splits * m * n * _PER_PARTIAL)
        return _LAUNCH + math.cbrt(sum(limit**3 for limit in limits)) + waves * cells * _PER_RESULT + adding

    stages = None
    if narrow:  # long steps along K keep more of memory in flight
        are_rows_of_weights = swapped and b_along_k and dtype in ON_TENSOR_CORES
        side = 8 if (decodes or are_rows_of_weights) and columns <= 8 else covering(columns, _NARROW_SIDES)
        is_long = side < 64 and k >= 16 * bk
        streams = is_long and dtype in ON_TENSOR_CORES and not decodes  # by many stages instead
        longest = 8 if decodes and k >= 32 * bk else 4
        bm, bn, bk = 64, side, bk * (longest if is_long and not streams else 2 if k > bk else 1)
        splits = splits_of((bm, bn))
        if streams:
            stages = _STREAMED_BYTES // ((bm + max(bn, 16)) * bk * dtype.itemsize)
            if are_rows_of_weights and 2 * blocks((bm, bn)) > sm_count:  # fill the last wave
                bm = min(_STREAMED_HEIGHTS, key=lambda height: cdiv(blocks((height, bn)), sm_count) * (height + bn / 4))
            splits = 1 if blocks((bm, bn)) >= SMS_THAT_SATURATE_MEMORY * sm_count else splits
    elif dtype in ON_TENSOR_CORES:
        promotes = dtype in FP8 and not fast_accum  # which takes a second accumulator
        tiles = [tile for tile in _WGMMA_TILES if not (promotes and tile[1] > 192)]
        if dtype.itemsize == 2 and columns <= 128 and blocks((256, 128)) >= _MANY_WAVES * sm_count:
            tiles.append((256, 128))  # a thin result can spare L2 only by taller tiles
        ways = [(tile, splits) for tile in tiles for splits in (1, splits_of(tile))]
        (bm, bn), splits = min(ways, key=lambda way: microseconds(*way))
    else:
        rates = _TF32_TILES if tf32 else {(64, 64): 1.0} if dtype.itemsize == 8 else _FMA_TILES
        # Three dots keep both halves of each operand, for which a wide tile leaves no room.
        tiles = [tile for tile in rates if not (tf32 == "x3" and tile[1] > 128)]
        bm, bn = min(tiles, key=lambda tile: cdiv(blocks(tile), sm_count) * tile[0] * tile[1] / rates[tile])
        splits = splits_of((bm, bn))
    # With an even number of rows of tiles, every pair shares its loads. A row outside is free if it adds no wave.
    down, across, waves = cdiv(rows, bm), cdiv(columns, bn), cdiv(blocks((bm, bn)), sm_count)
    if dtype in ON_TENSOR_CORES and not narrow and waves > 1 and batch * (down + 1) * across <= waves * sm_count:
        down += down % 2
    return Plan((bm, bn, bk), swapped, (down, across), splits, microseconds((bm, bn), splits), stages)


@functools.lru_cache(maxsize=4096)
def choose_cut(
    m: int, n: int, k: int, dtype: ti.DType, fast_accum: bool, prefers_swap: bool, sm_count: int
) -> tuple[int, int] | None:
    """An axis of the result and a place on it, if the rest is better left to a second launch with smaller tiles.

    A last wave of large tiles takes as long as the others, however few SMs it fills.
    """

    def cost(axis: int, extent: int) -> float:
        sides = (m, extent) if axis else (extent, n)
        return choose_plan(1, *sides, k, dtype, fast_accum, prefers_swap, sm_count).microseconds

    if dtype not in ON_TENSOR_CORES or min(m, n) <= _NARROW_SIDES[-1] or not k:
        return None
    best, least = None, cost(0, m) * (1 - _LEAST_GAIN_FROM_A_CUT)
    step = max(side for tile in _WGMMA_TILES for side in tile)  # which also keeps the rows of tiles paired
    for axis, extent in enumerate((m, n)):
        for place in range(step, extent, step)[-8:]:
            is_thin = extent - place <= _MOST_CUT_OFF * extent  # over more, small tiles are slower than the model says
            if is_thin and (total := cost(axis, place) + cost(axis, extent - place)) < least:
                best, least = (axis, place), total
    return best
