"""Where a dot's operands come from and its accumulators go, which decides how warps share it out."""

from __future__ import annotations

from mlir import ir
from mlir.dialects import arith, func, scf

from tileir import dtypes, targets
from tileir.algebra.linear import is_pow2, round_up
from tileir.algebra.shared_layout import SWIZZLES, SharedLayout
from tileir.analysis import arena
from tileir.analysis.indices import Indices
from tileir.analysis.vectors import closest_axis
from tileir.dialect import functions
from tileir.dialect.folded_ops import LoadOp
from tileir.dialect.structure import block_of, is_zero, ops_of, terminator, users
from tileir.dialect.tile_ops import DotOp
from tileir.dialect.types import dtype_of, shape_of
from tileir.passes.memory.epilogue import STAGING_BYTES
from tileir.passes.products.operands import untransposed
from tileir.passes.products.prefetch import loads_behind, prefetched_bytes

FP8 = (dtypes.e4m3, dtypes.e5m2)
ACCUMULATORS_OF_TWO_WARPGROUPS = 192
"""The most that each of their threads can hold."""
_ON_TENSOR_CORES = (dtypes.f16, dtypes.bf16, dtypes.f64, dtypes.i8, *FP8)
_MOST_COLUMNS_TO_SPLIT = 64


def absorb_addition(dot: DotOp) -> None:
    """`acc + dot(a, b)` is `dot(a, b, acc)`, up to the order of rounding."""
    (addition, *others) = users(dot.result) or [None]
    if others or not isinstance(addition, (arith.AddFOp, arith.AddIOp)) or not is_zero(dot.acc):
        return
    (other,) = (value for value in addition.operands if value != dot.result)
    if addition.operation.block == dot.operation.block and (
        block_of(other) != dot.operation.block
        or isinstance(other.owner, ir.Block)
        or other.owner.is_before_in_block(dot)
    ):
        dot.acc = other
        addition.result.replace_all_uses_with(dot.result)


def takes_tensor_cores(dot: DotOp, kernel: func.FuncOp) -> bool:
    """A long, thin dot may fit as it is, and not at the least shape that tensor cores take."""
    (rows, depth), columns, dtype = shape_of(dot.a.type), shape_of(dot.b.type)[1], dtype_of(dot.a.type)
    m, n, k = max(rows, targets.WGMMA_M), max(columns, 16), max(depth, targets.WGMMA_K_BYTES // dtype.itemsize)
    too_large = (m + n) * k * dtype.itemsize > functions.target_of(kernel).shared_bytes // 2
    too_large |= m * n > targets.REGISTERS_PER_SM // 2
    outgrows = too_large and m * n * k >= 4 * rows * columns * depth and min(rows, columns, depth) < 16
    return (dtype in _ON_TENSOR_CORES or (dtype == dtypes.f32 and dot.tf32)) and not outgrows


def takes_wgmma(dot: DotOp, kernel: func.FuncOp, warps: int) -> bool:
    """Under half of wgmma's rows, mma.sync wastes less. It would have to widen fp8 first. wgmma has no f64."""
    if dtype_of(dot.a.type) == dtypes.f64:
        return False
    is_tall = 2 * shape_of(dot.result_type)[0] > targets.WGMMA_M or dtype_of(dot.a.type) in FP8
    return functions.target_of(kernel).has_wgmma and warps >= targets.WARPGROUP_WARPS and is_tall


def is_made_beside(operand: ir.Value, dot: DotOp) -> bool:
    """Whether arithmetic beside the dot makes the operand, which as the first need not pass through memory."""
    source = untransposed(operand, 0)[0]
    return block_of(source) == dot.operation.block and not isinstance(source.owner, LoadOp)


def runs_across_k(operand: ir.Value, k_axis: int, indices: Indices) -> bool:
    """Whether it is read from an array whose rows do not run along the summed axis."""
    source, k_axis = untransposed(operand, k_axis)
    load = source.owner
    return isinstance(load, LoadOp) and indices.is_argument(load.array) and closest_axis(load, indices) != k_axis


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
    suits = whole_panels and carried_accumulator(dot) is not None and is_made_beside(dot.a, dot) and loads_behind(dot.a)
    return parts if suits else 1


def has_room(kernel: func.FuncOp, warps: int, indices: Indices) -> bool:
    """Whether shared memory can spare what parts of K and widened rows take, with the fewest stages allowed."""
    stage, result = 0, STAGING_BYTES
    for dot in ops_of(kernel, DotOp):
        (rows, depth), columns, dtype = shape_of(dot.a.type), shape_of(dot.b.type)[1], dtype_of(dot.a.type)
        loads = loads_behind(dot.a) if is_made_beside(dot.a, dot) else None
        stage += sum(prefetched_bytes(load, indices) for load in loads or [])
        for side in (columns,) if loads else (rows, columns):
            stage += SharedLayout.of((round_up(side, 16), depth), dtype.itemsize, -1).size
        if (parts := k_parts(dot, warps)) > 1:  # their accumulators meet in shared memory
            result = max(result, parts * rows * round_up(columns, 16) * dtype_of(dot.result_type).itemsize)
    return stage * (functions.options_of(kernel).stages or 1) + result <= arena.spare_bytes(kernel)
