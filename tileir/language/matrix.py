"""The matrix product."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any, Literal

from tileir import dtypes, targets
from tileir.dtypes import accumulator_dtype
from tileir.errors import CompileError
from tileir.language import arithmetic, rearrange
from tileir.language import tile as tiles
from tileir.language.lazy import dialect
from tileir.language.promotion import Strength
from tileir.language.tracing import build

_TF32_DROPPED_BITS = 13
_ROUNDS_TO_INFINITY = (2 - 2**-11) * 2.0**127


def _matrices(value: Any, name: str) -> tiles.Tile:
    tile = tiles.as_tile(value.read_checked() if hasattr(value, "read_checked") else value, "dot")
    if tile.ndim < 2:
        raise CompileError(f"dot: `{name}` must have two axes or more, and its shape is {tile.shape}")
    return tile


def dot(a: Any, b: Any, acc: Any = None, *, tf32: bool | Literal["x3"] = False, fast_accum: bool = False) -> tiles.Tile:
    """`a @ b + acc`, summed in f32, in i32 for integers, or in 64 bits for 64-bit operands.

    `a` and `b` are tiles, or views of static shape such as shared buffers. Axes before the last two are batch axes,
    and broadcast. f32 keeps full precision unless `tf32`; `"x3"` keeps nearly all of it, by three tf32 dots. fp8 is
    promoted to f32 every 128 of K unless `fast_accum`.
    """
    a, b = _matrices(a, "a"), _matrices(b, "b")
    if a.dtype != b.dtype:
        raise CompileError(
            f"dot: the operands must have one type, got {a.dtype} and {b.dtype}. Convert one with astype."
        )
    if a.dtype == dtypes.bool:
        raise CompileError("dot: the operands must be numbers, got bool. Convert them with astype.")
    if a.shape[-1] != b.shape[-2]:
        raise CompileError(
            f"dot: cannot multiply {a.shape} by {b.shape}: {a.shape[-1]} columns meet {b.shape[-2]} rows"
        )
    if isinstance(tf32, str) and tf32 != "x3":
        raise CompileError(f'dot: `tf32` is {tf32!r}, and must be False, True or "x3"')
    batch = tiles.broadcast_shapes("dot's batch axes", a.shape[:-2], b.shape[:-2])
    shape, dtype = tiles.tile_shape((*batch, a.shape[-2], b.shape[-1]), "dot"), accumulator_dtype(a.dtype)
    acc = tiles.as_value(0 if acc is None else acc, "dot")
    if tiles.typed(acc).strength > Strength.WEAK and (acc.dtype, acc.shape) != (dtype, shape):
        raise CompileError(
            f"dot: for {a.dtype} operands `acc` must be a tile of {dtype} with shape {shape}, not {tiles.describe(acc)}"
        )
    flags = {
        "unsigned": a.dtype.kind == "unsigned",
        "tf32": bool(tf32) and a.dtype == dtypes.f32,
        "fast_accum": bool(fast_accum) and a.dtype.is_float and a.dtype.bits == 8,
    }

    def plain(a: tiles.Tile, b: tiles.Tile, acc: tiles.Value) -> tiles.Tile:
        start = tiles.operand(acc, dtype, shape := (a.shape[0], b.shape[1]))
        return tiles.Tile(build(dialect.dot, start.type, a._use(), b._use(), start, **flags), dtype, shape)

    def in_three(a: tiles.Tile, b: tiles.Tile, acc: tiles.Value) -> tiles.Tile:
        a_high, b_high = _nearest_tf32(a), _nearest_tf32(b)
        small = plain(a_high, b - b_high, plain(a - a_high, b_high, 0))
        # An infinity makes the small terms NaN, and the large one alone has the right answer.
        small = arithmetic.where(abs(small) < math.inf, small, 0)
        return plain(a_high, b_high, small) + acc  # added apart, since tensor cores round their sums toward zero

    multiply = in_three if flags["tf32"] and tf32 == "x3" else plain
    return _batched(multiply, a, b, acc, shape) if batch else multiply(a, b, acc)


def _nearest_tf32(tile: tiles.Tile) -> tiles.Tile:
    unit = 1 << _TF32_DROPPED_BITS
    bits = tile.bitcast(dtypes.i32)
    rounded = arithmetic.where(abs(tile) < _ROUNDS_TO_INFINITY, bits + unit // 2, bits) & -unit
    return arithmetic.where(tile != tile, math.nan, rounded.bitcast(dtypes.f32))


def _batched(
    multiply: Callable[[tiles.Tile, tiles.Tile, tiles.Value], tiles.Tile],
    a: tiles.Tile,
    b: tiles.Tile,
    acc: tiles.Value,
    shape: tiles.Shape,
) -> tiles.Tile:
    """A dot for each matrix, or one tall dot if they all share `b`."""
    if math.prod(b.shape[:-2]) == 1:
        start = acc.reshape(-1, shape[-1]) if isinstance(acc, tiles.Tile) and acc.shape else acc
        return multiply(a.reshape(-1, a.shape[-1]), b.reshape(b.shape[-2:]), start).reshape(shape)
    if (count := math.prod(shape[:-2])) > targets.MAX_DOT_BATCH:
        raise CompileError(
            f"dot: the batch axes {shape[:-2]} hold {count} matrices, and the limit is {targets.MAX_DOT_BATCH}. "
            "Loop over smaller batches, or give each block fewer."
        )

    def matrix(tile: tiles.Tile, place: tuple[int, ...]) -> tiles.Tile:
        own = place[len(shape) - tile.ndim :]
        return tile[tuple(at % extent for at, extent in zip(own, tile.shape))]

    results = []
    for place in itertools.product(*map(range, shape[:-2])):
        start = matrix(acc, place) if isinstance(acc, tiles.Tile) and acc.shape else acc
        results.append(multiply(matrix(a, place), matrix(b, place), start))
    return rearrange.stack(results).reshape(shape)
