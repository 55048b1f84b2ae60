"""The number of warps for a kernel without dots."""

from __future__ import annotations

import math

from mlir import ir
from mlir.dialects import func, scf

from tileir import targets
from tileir.algebra.linear import ceil_pow2
from tileir.analysis.indices import Indices
from tileir.analysis.registers import passing_tiles, peak_registers
from tileir.analysis.vectors import closest_axis
from tileir.analysis.workload import is_ragged
from tileir.dialect.folded_ops import LoadOp, MemoryOp
from tileir.dialect.order_ops import SortOp
from tileir.dialect.structure import LOOPS, Slice, ops_of
from tileir.dialect.tile_ops import PermuteOp, ReduceOp
from tileir.dialect.types import dtype_of, shape_of
from tileir.dialect.verifier import walk
from tileir.passes.memory.fill_sectors import fills_sectors
from tileir.passes.placement.partial_totals import running_total

_LEAST_ELEMENTS, _MOST_ELEMENTS = 4, 32
"""Of the largest tile, in a thread."""
_MOST_PASSING = 256
"""Of a tile that is never held. The more a thread takes, the fewer operands it loads for each."""
_COMFORTABLE_REGISTERS = 116
"""For tiles. With its scalars a thread then has at most 128, and an SM holds 16 warps."""
_WARP_ROW, _WARP_ROW_IN_A_LOOP = 1024, 256
"""The longest row that one warp reduces alone. A kernel that loops may have few blocks, and so needs the warps."""
_SQUARE = 32
_MANY_ACCESSES, _MANY_ARRAYS = 10, 6
_LISTED_BYTES = 256  # in a thread


def plain_warps(kernel: func.FuncOp) -> int:
    """Few enough that rows need no barriers and threads move whole vectors, and enough that registers allow company."""
    sizes = {value: math.prod(shape_of(value.type)) for op in walk(kernel) for value in op.results}
    largest, passing = max(sizes.values(), default=1), passing_tiles(kernel)
    largest_held = max((size for value, size in sizes.items() if value not in passing), default=1)

    def warps_for(per_thread: int, elements: int = largest) -> int:
        return ceil_pow2(-(-elements // (per_thread * targets.WARP)))

    if _transposes(kernel) and not fills_sectors(kernel):
        return min(warps_for(2 * _MOST_ELEMENTS), targets.MAX_WARPS // 2)
    if itemsize := _listed_itemsize(kernel, largest):  # each warp repeats the work of starting and ending a list
        return min(warps_for(_LISTED_BYTES // max(itemsize, 2)), targets.MAX_WARPS // 2)
    usual, registers = min(warps_for(_LEAST_ELEMENTS), _warps_for_rows(kernel, largest)), _COMFORTABLE_REGISTERS
    accesses = ops_of(kernel, MemoryOp)
    if len(accesses) >= _MANY_ACCESSES and len({op.array for op in accesses}) >= _MANY_ARRAYS:
        # Each warp works out all their addresses and bounds.
        fewer = min(usual, max(warps_for(_MOST_ELEMENTS // 2), 2))
        usual = fewer if peak_registers(kernel, fewer) <= _COMFORTABLE_REGISTERS // 2 else usual
    if ops_of(kernel, SortOp):  # its pace is that of its steps, which cost least with many keys in each thread
        usual, registers = 1, 2 * _COMFORTABLE_REGISTERS
    enough = max(min(warps_for(_MOST_ELEMENTS), 2 * targets.WARPGROUP_WARPS), warps_for(_MOST_PASSING))
    warps = min(max(usual, enough, warps_for(_MOST_ELEMENTS, largest_held)), targets.MAX_WARPS)
    most = min(warps_for(2 * _LEAST_ELEMENTS), targets.MAX_WARPS // 2)
    while warps < most and peak_registers(kernel, warps) > registers:
        warps *= 2
    return warps


def _warps_for_rows(kernel: func.FuncOp, largest: int) -> int:
    """A warpgroup, or a warp for each row if the largest tiles are a few short rows that are reduced."""
    longest = _WARP_ROW_IN_A_LOOP if ops_of(kernel, LOOPS) else _WARP_ROW
    shapes = (shape_of(op.values[0].type) for op in ops_of(kernel, ReduceOp))
    rows = [largest // shape[-1] for shape in shapes if math.prod(shape) == largest and shape[-1] <= longest]
    return min([*map(ceil_pow2, rows), targets.WARPGROUP_WARPS])


def _transposes(kernel: func.FuncOp) -> bool:
    """Then a thread needs a square of elements, to move whole vectors both ways."""
    indices = Indices(kernel)
    accesses = [op for op in ops_of(kernel, MemoryOp) if indices.is_argument(op.array)]
    is_permuted = any(_is_matrix(op.result_type) and _moves_last_axis(op) for op in ops_of(kernel, PermuteOp))
    return is_permuted or len({closest_axis(op, indices) for op in accesses if _is_matrix(op.lane_type)}) > 1


def _is_matrix(tile: ir.Type) -> bool:
    return sum(extent >= _SQUARE for extent in shape_of(tile)) > 1


def _moves_last_axis(op: PermuteOp) -> bool:
    return op.axes[-1] != len(op.axes) - 1 and any(isinstance(source, LoadOp) for source in Slice([op]).ops)


def _listed_itemsize(kernel: func.FuncOp, largest: int) -> int:
    """Of the largest tile, if it is all that a ragged loop gathers and adds up, as for a bag of embeddings. Else 0."""
    loops = [loop for loop in ops_of(kernel, scf.ForOp) if is_ragged(loop)]
    loads = [op for loop in loops for op in ops_of(loop, LoadOp) if math.prod(shape_of(op.result_type)) == largest]
    sums = [running_total(op) for loop in loops for op in ops_of(loop, ReduceOp)]
    if len(loads) != 1 or not sums or None in sums:
        return 0
    indices = Indices(kernel)
    is_gather = any(indices[coord].reads_a_tile for coord in loads[0].coords)
    return is_gather * dtype_of(loads[0].result_type).itemsize
