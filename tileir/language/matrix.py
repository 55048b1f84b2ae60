"""The matrix product."""

from __future__ import annotations

from typing import Any

from tileir import dialect, dtypes
from tileir.dtypes import accumulator_dtype
from tileir.errors import CompileError
from tileir.language import tile as tiles
from tileir.language.promotion import Strength
from tileir.language.tracing import build


def _matrix(value: Any, name: str) -> tiles.Tile:
    tile = tiles.as_tile(value.read_checked() if hasattr(value, "read_checked") else value, "dot")
    if tile.ndim != 2:
        raise CompileError(f"dot: `{name}` must have two axes, and its shape is {tile.shape}")
    return tile


def dot(a: Any, b: Any, acc: Any = None, *, tf32: bool = False, fast_accum: bool = False) -> tiles.Tile:
    """`a @ b + acc`, summed in f32, in i32 for integers, or in 64 bits for 64-bit operands.

    `a` and `b` are tiles, or views of static shape such as shared buffers. f32 keeps full precision unless `tf32`.
    fp8 is promoted to f32 every 128 of K unless `fast_accum`.
    """
    a, b = _matrix(a, "a"), _matrix(b, "b")
    if a.dtype != b.dtype:
        raise CompileError(
            f"dot: the operands must have one type, got {a.dtype} and {b.dtype}. Convert one with astype."
        )
    if a.dtype == dtypes.bool:
        raise CompileError("dot: the operands must be numbers, got bool. Convert them with astype.")
    if a.shape[1] != b.shape[0]:
        raise CompileError(f"dot: cannot multiply {a.shape} by {b.shape}: {a.shape[1]} columns meet {b.shape[0]} rows")
    shape, dtype = tiles.tile_shape((a.shape[0], b.shape[1]), "dot"), accumulator_dtype(a.dtype)
    acc = tiles.as_value(0 if acc is None else acc, "dot")
    if tiles.typed(acc).strength > Strength.WEAK and (acc.dtype, acc.shape) != (dtype, shape):
        raise CompileError(
            f"dot: for {a.dtype} operands `acc` must be a tile of {dtype} with shape {shape}, not {tiles.describe(acc)}"
        )
    start = tiles.operand(acc, dtype, shape)
    flags = {
        "unsigned": a.dtype.kind == "unsigned",
        "tf32": bool(tf32) and a.dtype == dtypes.f32,
        "fast_accum": bool(fast_accum) and a.dtype.is_float and a.dtype.bits == 8,
    }
    return tiles.Tile(build(dialect.dot, start.type, a._use(), b._use(), start, **flags), dtype, shape)
