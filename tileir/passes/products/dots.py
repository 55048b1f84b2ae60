"""Where a dot's operands come from and its accumulators go, which decides how warps share it out."""

from __future__ import annotations

from mlir import ir
from mlir.dialects import func, scf

from tileir import targets
from tileir.algebra.linear import is_pow2, round_up
from tileir.algebra.shared_layout import SWIZZLES, SharedLayout
from tileir.analysis import arena
from tileir.analysis.indices import Indices
from tileir.dialect import functions
from tileir.dialect.folded_ops import LoadOp
from tileir.dialect.structure import block_of, ops_of, terminator, users
from tileir.dialect.tile_ops import DotOp, PermuteOp
from tileir.dialect.types import dtype_of, shape_of
from tileir.passes.memory.epilogue import STAGING_BYTES
from tileir.passes.products.prefetch import loads_behind, prefetched_bytes

_MOST_COLUMNS_TO_SPLIT = 64


def is_made_here(dot: DotOp) -> bool:
    """Whether arithmetic beside the dot makes its first operand, which then need not pass through memory."""
    source: ir.Value = dot.a
    while isinstance(source.owner, PermuteOp):
        source = source.owner.value
    return block_of(source) == dot.operation.block and not isinstance(source.owner, LoadOp)


def carried_accumulator(dot: DotOp) -> int | None:
    """The loop's carried value that only this dot touches, and that can so stay in the accumulator."""
    loop = dot.parent.opview
    if isinstance(loop, scf.ForOp) and len(users(dot.acc)) == len(users(dot.result)) == 1:
        for number, (entering, leaving) in enumerate(zip(loop.inner_iter_args, terminator(loop.body).operands)):
            if entering == dot.acc and leaving == dot.result:
                return number
    return None


def k_parts(dot: DotOp, warps: int) -> int:
    """Into how many parts warpgroups cut the summed axis, each keeping sums of its own until the loop ends.

    With few columns, making the first operand is most of the work, and its rows alone cannot keep every warp busy.
    """
    (rows, depth), columns = shape_of(dot.a.type), shape_of(dot.b.type)[1]
    parts, rest = divmod(warps * targets.WGMMA_M // targets.WARPGROUP_WARPS, rows)
    if parts < 2 or rest or rows % targets.WGMMA_M or columns > _MOST_COLUMNS_TO_SPLIT:
        return 1
    if not is_pow2(depth):  # stacking the parts would take the operand through shared memory
        return 1
    dtype = dtype_of(dot.a.type)
    whole_panels = dtype.is_float and dtype.itemsize == 2 and depth * dtype.itemsize % (parts * SWIZZLES[0]) == 0
    suits = whole_panels and carried_accumulator(dot) is not None and is_made_here(dot) and loads_behind(dot.a)
    return parts if suits else 1


def has_room(kernel: func.FuncOp, warps: int, indices: Indices) -> bool:
    """Whether shared memory can spare what parts of K and widened rows take, with the fewest stages allowed."""
    stage, result = 0, STAGING_BYTES
    for dot in ops_of(kernel, DotOp):
        (rows, depth), columns, dtype = shape_of(dot.a.type), shape_of(dot.b.type)[1], dtype_of(dot.a.type)
        loads = loads_behind(dot.a) if is_made_here(dot) else None
        stage += sum(prefetched_bytes(load, indices) for load in loads or [])
        for side in (columns,) if loads else (rows, columns):
            stage += SharedLayout.of((round_up(side, 16), depth), dtype.itemsize, -1).size
        if (parts := k_parts(dot, warps)) > 1:  # their accumulators meet in shared memory
            result = max(result, parts * rows * round_up(columns, 16) * dtype_of(dot.result_type).itemsize)
    return stage * (functions.options_of(kernel).stages or 1) + result <= arena.spare_bytes(kernel)
