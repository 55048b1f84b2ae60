"""A block's place in the grid, and facts about indices."""

from __future__ import annotations

import math
from typing import Any

from tileir import dtypes
from tileir.errors import CompileError
from tileir.language import tracing
from tileir.language.lazy import dialect
from tileir.language.tile import Tile, as_value, convert, describe, index_scalar, operand, static_int, typed


def _of_grid(builder: Any, what: str, axis: int) -> Tile:
    if static_int(axis, f"{what}: the axis") not in range(3):
        raise CompileError(f"{what}: the axis must be 0, 1 or 2, got {axis}")
    trace = tracing.current()
    # The op belongs to the kernel: an elementwise function captures its result.
    trace.regions.append(next(region for region in reversed(trace.regions) if region.function is None))
    try:
        return index_scalar(tracing.build(builder, int(axis)))
    finally:
        trace.regions.pop()


def block_id(axis: int = 0) -> Tile:
    """This block's index on one axis of the launch's grid."""
    return _of_grid(dialect.block_id, "block_id", axis)


def grid_size(axis: int = 0) -> Tile:
    """The extent of the launch's grid on one axis."""
    return _of_grid(dialect.grid_size, "grid_size", axis)


def assume(x: Any, *, multiple_of: int) -> Any:
    """Promises that the integer scalar `x` is a multiple of `multiple_of`, and gives it back with that fact."""
    value, factor = as_value(x, "assume"), static_int(multiple_of, "assume: `multiple_of`")
    if not 0 < factor < 2**63:
        raise CompileError(f"assume: `multiple_of` must be a positive 64-bit integer, got {factor}")
    if not typed(value).dtype.is_integer or (isinstance(value, Tile) and value.shape):
        raise CompileError(f"assume takes an integer scalar, not {describe(value)}")
    if not isinstance(value, Tile):
        if value % factor:
            raise CompileError(f"assume: {value} is not a multiple of {factor}")
        return value
    tracing.require_kernel_level("assume")
    assumed = Tile(tracing.build(dialect.assume, operand(value, dtypes.i64), factor), dtypes.i64, (), value._strength)
    assumed._divisor = math.lcm(value._divisor, factor)
    if tracing.current().region.parent is None:
        value._divisor = assumed._divisor
    return convert(assumed, value.dtype)
