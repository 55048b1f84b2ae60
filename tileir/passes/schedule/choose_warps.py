from __future__ import annotations

import math
from dataclasses import dataclass

from mlir.dialects import func

from tileir import targets
from tileir.algebra.linear import ceil_pow2
from tileir.analysis.indices import Indices
from tileir.analysis.registers import SCALAR_REGISTERS, peak_registers
from tileir.dialect import functions
from tileir.dialect.structure import ops_of
from tileir.dialect.tile_ops import DotOp
from tileir.dialect.types import Shape, dtype_of, shape_of
from tileir.dialect.verifier import walk
from tileir.dialect.wgmma_ops import NewAccumulatorOp
from tileir.passes.base import Pass
from tileir.passes.memory.fill_sectors import fills_sectors
from tileir.passes.products.dots import ACCUMULATORS_OF_TWO_WARPGROUPS, has_room, k_parts, takes_tensor_cores
from tileir.passes.schedule.plain_warps import plain_warps

_ACCUMULATORS_PER_THREAD = 128
_REGISTERS_OF_TWO_BLOCKS = 232
_WARPS_THAT_SHARE_K = (16, 8)
_WIDE = 128  # columns


@dataclass(frozen=True)
class ChooseWarps(Pass, name="tile-choose-warps"):
    """Size the block by the kernel's largest dot or tile, unless the `warps` option does."""

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        if functions.schedule_of(kernel).producer_warps:  # roles that were split by hand have their sizes
            return
        asked = functions.options_of(kernel).warps
        functions.update_schedule(kernel, warps=(warps := asked or _default_warps(kernel)))
        if not asked and warps == targets.MAX_WARPS // 2 and fills_sectors(kernel):
            functions.update_schedule(kernel, blocks_per_sm=2)  # ptxas would take a few registers too many for that


def _default_warps(kernel: func.FuncOp) -> int:
    def warps_for(elements: int, per_thread: int) -> int:
        return ceil_pow2(-(-elements // (per_thread * targets.WARP)))

    largest = max((math.prod(shape_of(value.type)) for op in walk(kernel) for value in op.results), default=1)
    by_hand = [shape_of(op.value.type) for op in ops_of(kernel, NewAccumulatorOp)]
    dots = ops_of(kernel, DotOp)
    if dots and functions.target_of(kernel).has_wgmma:
        for warps in _WARPS_THAT_SHARE_K:
            if all(k_parts(dot, warps) > 1 for dot in dots) and has_room(kernel, warps, Indices(kernel)):
                return warps
    if products := by_hand + [shape_of(op.result_type) for op in dots]:
        # A second warpgroup keeps the tensor cores busy while the first waits, if there are rows for it.
        is_tall = [rows > targets.WGMMA_M for rows, _ in products]
        groups = 2 if all(is_tall) or (any(is_tall) and not _suits_one_warpgroup(kernel)) else 1
        if _crowds_one_warpgroup(products, kernel):
            groups = 2
        if len(dots) == 1 and _multiplies_words_by_fma(dots[0], kernel) and _suits_one_warpgroup(kernel):
            groups = 1  # a thread with more sums loads fewer operands for each
        # Beside a producer, 16 warps have under half the registers each that 8 have.
        is_alone = groups == 2 and len(products) == 1 and functions.target_of(kernel).has_wgmma
        wanted = warps_for(largest, ACCUMULATORS_OF_TWO_WARPGROUPS if is_alone else _ACCUMULATORS_PER_THREAD)
        return min(max(groups * targets.WARPGROUP_WARPS, wanted), targets.MAX_WARPS // 2)
    return plain_warps(kernel)


def _multiplies_words_by_fma(dot: DotOp, kernel: func.FuncOp) -> bool:
    return not takes_tensor_cores(dot, kernel) and dtype_of(dot.result_type).itemsize == 4


def _crowds_one_warpgroup(products: list[Shape], kernel: func.FuncOp) -> bool:
    """With three wide sums at once. ptxas would serialise its wgmmas, where two can share out each dot's columns."""
    if sum(columns >= _WIDE for _, columns in products) < 3 or not functions.target_of(kernel).has_wgmma:
        return False
    return peak_registers(kernel, targets.WARPGROUP_WARPS) >= ACCUMULATORS_OF_TWO_WARPGROUPS


def _suits_one_warpgroup(kernel: func.FuncOp) -> bool:
    """With two such blocks to an SM. Two warpgroups of one block would share out a short dot's columns, in step."""
    return peak_registers(kernel, targets.WARPGROUP_WARPS) + SCALAR_REGISTERS <= _REGISTERS_OF_TWO_BLOCKS
