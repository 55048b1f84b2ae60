"""Each dot's instruction and padding."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mlir import ir
from mlir.dialects import func, scf

from tileir import dtypes, targets
from tileir.algebra.linear import round_up
from tileir.analysis.explaining.origins import Origins, WrittenDot
from tileir.dialect import functions
from tileir.dialect.remarks import TRANSPOSED, Remark
from tileir.dialect.structure import ops_of
from tileir.dialect.types import ViewType, is_tile, placed_layout
from tileir.dialect.warp_ops import WarpMmaOp
from tileir.dialect.wgmma_ops import MmaOp
from tileir.explanation import Dot, Loss


class _Form(NamedTuple):
    """How tensor cores compute a dot."""

    instruction: str
    shape: tuple[int, int, int]
    """Rows, columns and depth, with their padding."""
    work: int
    """The multiplications of all warps. Where there are more warps than parts, some repeat the others' work."""


def explain_dots(kernel: func.FuncOp, origins: Origins, remarks: Sequence[Remark]) -> Iterator[Dot | Loss]:
    made = defaultdict(list)
    ops: list[ir.OpView] = ops_of(kernel, (MmaOp, WarpMmaOp, scf.ForOp))
    for op in ops:
        made[origins.at(op.location)].append(op)
    schedule, chip = functions.schedule_of(kernel), functions.target_of(kernel)
    for dot in origins.all(WrittenDot):
        if not made[dot]:  # it was dead, or the same as another
            continue
        operands = f"{dot.dtype}[{dot.rows}, {dot.depth}] @ {dot.dtype}[{dot.depth}, {dot.columns}]"
        if wgmmas := [op for op in made[dot] if isinstance(op, MmaOp)]:
            form = _by_wgmma(wgmmas, schedule)
        elif mma := next((op for op in made[dot] if isinstance(op, WarpMmaOp)), None):
            form = _by_warp_mma(mma, dot, schedule.warps)
            if chip.has_wgmma and schedule.warps < targets.WARPGROUP_WARPS and dot.rows >= targets.WGMMA_M:
                yield Loss(dot.where, f"dot: wgmma needs 4 warps, and the block has {schedule.warps}; use warps=4")
        else:
            yield Dot(dot.where, operands, "FMAs" if dot.dtype.is_float else "multiplications", "none")
            yield Loss(dot.where, f"dot: {_why_not_tensor_cores(dot)}")
            continue
        choices = [said.message for said in remarks if not said.is_loss and origins.at(said.location) is dot]
        rows, columns, depth = form.shape
        shape = (columns, rows, depth) if TRANSPOSED in choices else form.shape
        yield Dot(dot.where, operands, ", ".join([form.instruction, *choices]), _padding(dot, shape, form.work))


def _by_wgmma(ops: list[MmaOp], schedule: functions.Schedule) -> _Form:
    """A dot may be cut along K or N into several ops, and the loop that holds it may have been copied."""
    op, dtype = ops[0], ViewType.of(ops[0].b).dtype
    layout = placed_layout(op.accumulator.owner.value.type)
    step = targets.wgmma_column_step(dtype.is_integer)
    own_rows = targets.WGMMA_M * len({row // targets.WGMMA_M for row, _ in layout.offsets})
    own_columns = round_up(layout.offsets[-1][1] + 1, step)
    depth = sum(end - start for start, end in {piece.k for piece in ops})
    pieces = len({piece.first_column for piece in ops})
    columns = round_up(layout.shape[1], step) * pieces
    n, k = min(own_columns, schedule.widest_wgmma), targets.WGMMA_K_BYTES // dtype.itemsize
    name = f"wgmma m{targets.WGMMA_M}n{n}k{k}"
    name += ", from registers" * is_tile(op.a.type) + f", K in {op.parts} parts" * (op.parts > 1)
    shape = round_up(layout.shape[0] // op.parts, targets.WGMMA_M), columns, depth * op.parts
    return _Form(name, shape, schedule.warps // targets.WARPGROUP_WARPS * own_rows * own_columns * pieces * depth)


def _by_warp_mma(op: WarpMmaOp, dot: WrittenDot, warps: int) -> _Form:
    layout, dtype = placed_layout(op.result_type), ViewType.of(op.b).dtype
    name = f"mma.sync m{targets.MMA_M}n{targets.MMA_N}k{targets.MMA_K_BYTES // dtype.itemsize}"
    name += ", from registers" * is_tile(op.a.type) + f", widened to {dtype}" * (dtype.bits > dot.dtype.bits)
    blocks = sum(row % targets.MMA_M == column % targets.MMA_N == 0 for row, column in layout.offsets)
    shape = round_up(layout.shape[0], targets.MMA_M), round_up(layout.shape[1], targets.MMA_N), op.depth
    return _Form(name, shape, warps * blocks * targets.MMA_M * targets.MMA_N * op.depth)


def _padding(dot: WrittenDot, shape: tuple[int, int, int], work: int) -> str:
    (rows, columns, depth), written = shape, (dot.rows, dot.columns, dot.depth)
    if work == math.prod(written):
        return "none"
    cause = "too few parts for the warps" if shape == written else f"to [{rows}, {depth}] @ [{depth}, {columns}]"
    return f"{cause}: {100 * math.prod(written) / work:.3g}% of the work is useful"


def _why_not_tensor_cores(dot: WrittenDot) -> str:
    if dot.dtype == dtypes.f32 and not dot.tf32:
        return 'tensor cores would round f32 operands; pass tf32=True or tf32="x3", or use 16-bit operands'
    if dot.dtype.bits == 64 or (dot.dtype.is_integer and dot.dtype.bits > 8) or dot.dtype == dtypes.e8m0:
        return f"tensor cores are not used for {dot.dtype}; use 8-bit integers, fp8, 16-bit floats or tf32"
    return "padded to the least shape of tensor cores, it would not fit; loop over shorter pieces of its longest axis"
