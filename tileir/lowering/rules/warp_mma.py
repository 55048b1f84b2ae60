"""Dots by mma.sync, whose fragments come from shared memory by ldmatrix."""

from __future__ import annotations

import functools
from collections.abc import Callable

from mlir import ir
from mlir.dialects import llvm, vector

from tileir import dtypes, targets
from tileir.algebra.expr import minimum
from tileir.algebra.linear import LinearMap
from tileir.algebra.register_layout import LANE_BITS
from tileir.dialect.buffers import layout_of_buffer
from tileir.dialect.types import ViewType, element_of, is_tile
from tileir.dialect.warp_ops import MmaSyncOp, WarpMmaOp
from tileir.lowering.addresses import shared_address
from tileir.lowering.nvgpu_ops import ldmatrix
from tileir.lowering.rules.mma import element_name
from tileir.lowering.scalars import constant, integer, pack, words_of
from tileir.lowering.thread import Registers, Thread, rule

Fragments = Callable[[int, int], list[ir.Value]]
"""Four words of the block that is 16 across and one instruction deep, from its corner in the first warp."""
Matrices = tuple[tuple[int, int], ...]
_BLOCK, _MATRIX = 16, 8
_F64_DEPTH = targets.MMA_K_BYTES // dtypes.f64.itemsize
# The corners, across and along K, of a block's four 8x8 matrices, in the order in which mma.sync takes them.
_A_MATRICES = ((0, 0), (1, 0), (0, 1), (1, 1))
_B_MATRICES = ((0, 0), (0, 1), (1, 0), (1, 1))


def _from_buffer(
    thread: Thread, buffer: ir.Value, k_axis: int, from_thread: LinearMap, matrices: Matrices
) -> Fragments:
    layout, extent = layout_of_buffer(buffer), ViewType.of(buffer).static_shape[1 - k_axis]
    transposed = layout.inner != k_axis
    # Lane `8m + r` points at row `r` of matrix `m`.
    rows, no_rows, half = (1, 2, 4), (0, 0, 0), targets.VECTOR_BYTES // layout.itemsize
    across_lanes = (*(no_rows if transposed else rows), *(_MATRIX * matrices[m][0] for m in (1, 2)))
    # Lanes past the last row hold copies of the first rows.
    across_lanes = tuple(step * (step < extent) for step in across_lanes)
    k_lanes = (*(rows if transposed else no_rows), *(half * matrices[m][1] for m in (1, 2)))
    own_across = thread.thread_part(LinearMap(across_lanes + from_thread.images[LANE_BITS:]))
    own_k = thread.thread_part(LinearMap(k_lanes))

    def load(across: int, k: int) -> list[ir.Value]:
        # Sums that are padding may take any row, so the buffer needs none for them.
        coords = [minimum(own_across + across, extent - (_MATRIX if transposed else 1)), own_k + k]
        address = shared_address(thread, buffer, layout.offset(coords[:: 1 if k_axis else -1]))
        return ldmatrix(address, len(matrices), transposed)

    return load


def _f64_from_buffer(thread: Thread, op: WarpMmaOp, buffer: ir.Value, k_axis: int, from_thread: LinearMap) -> Fragments:
    """ldmatrix would cut an f64 in two. Lane `4g + t` loads element `t` along K, of rows `g` and `g + 8` across it.

    Any order along K gives the same sum, so two instructions take turns at eight elements. That spreads the banks.
    """
    layout, extent = layout_of_buffer(buffer), ViewType.of(buffer).static_shape[1 - k_axis]
    stride = 2 if op.depth % (2 * _F64_DEPTH) == 0 else 1
    across_lanes = tuple(step * (step < extent) for step in (0, 0, 1, 2, 4))
    own_across = thread.thread_part(LinearMap(across_lanes + from_thread.images[LANE_BITS:]))
    own_k = thread.thread_part(LinearMap((stride, 2 * stride)))

    def load(across: int, k: int) -> list[ir.Value]:
        turn, words = k // _F64_DEPTH % stride, []
        for start in (across, across + _MATRIX):
            coords = [minimum(own_across + start, extent - 1), own_k + (k - turn * _F64_DEPTH + turn)]
            address = shared_address(thread, buffer, layout.offset(coords[:: 1 if k_axis else -1]))
            words += words_of(llvm.load(ir.VectorType.get([2], integer(32)), address, alignment=layout.itemsize))
        return words

    return load


def _from_registers(thread: Thread, op: WarpMmaOp) -> Fragments:
    registers, padding = thread.registers(op.a, thread.layout(op.a, op)), constant(integer(16), 0)

    def gather(row: int, k: int) -> list[ir.Value]:
        corners = [(row + _MATRIX * down, k + _MATRIX * right) for down, right in _A_MATRICES]
        return [pack([registers.get((r, c + i), padding) for i in range(2)]) for r, c in corners]

    return gather


def _vector(items: list[ir.Value]) -> ir.Value:
    return vector.from_elements(ir.VectorType.get([len(items)], items[0].type), items)


@rule(WarpMmaOp)
def _warp_mma(thread: Thread, op: WarpMmaOp) -> None:
    layout, dtype = thread.layout(op.result, op), ViewType.of(op.b).dtype
    element = element_name(dtype, op.unsigned)
    by_rows, by_columns = layout.thread_maps
    in_halves = dtype == dtypes.f64 and not thread.target.has_tall_f64_mma

    def fragments(operand: ir.Value, k_axis: int, from_thread: LinearMap, matrices: Matrices) -> Fragments:
        if is_tile(operand.type):
            return _from_registers(thread, op)
        if dtype == dtypes.f64:
            return _f64_from_buffer(thread, op, operand, k_axis, from_thread)
        return _from_buffer(thread, operand, k_axis, from_thread, matrices)

    a = functools.cache(fragments(op.a, op.k_axes[0], by_rows, _A_MATRICES))
    b = functools.cache(fragments(op.b, op.k_axes[1], by_columns, _B_MATRICES))

    registers, padding = thread.registers(op.acc, layout), constant(element_of(op.result_type), 0)
    elements = {
        (row, column): [(row + i // 2 * _MATRIX, column + i % 2) for i in range(4)]
        for row, column in layout.offsets
        if row % targets.MMA_M == column % targets.MMA_N == 0
    }
    acc = {corner: _vector([registers.get(cell, padding) for cell in own]) for corner, own in elements.items()}
    for k in range(0, op.depth, targets.MMA_K_BYTES // dtype.itemsize):
        # Column by column, so that only one block of `b` takes registers at a time.
        for row, column in sorted(elements, key=lambda corner: corner[::-1]):
            first = column % _BLOCK // targets.MMA_N * 2
            factors = _vector(a(row, k)), _vector(b(column - column % _BLOCK, k)[first : first + 2])
            acc[row, column] = MmaSyncOp(acc[row, column].type, acc[row, column], *factors, element, in_halves).result
    made: Registers = {cell: word for corner, own in elements.items() for cell, word in zip(own, words_of(acc[corner]))}
    thread.values[op.result] = {offset: made[offset] for offset in layout.offsets}
