"""Gives the trips of a loop that meet no boundary a loop of their own, with no bounds tests.

for k in range(0, n, 512):           whole = n // 512 * 512 if they all lie inside, else 0
    use(load(k, mask=...))     ->    for k in range(0, whole, 512):
                                         use(load(k))
                                     for k in range(whole, n, 512):
                                         use(load(k, mask=...))
"""

from __future__ import annotations

from dataclasses import dataclass

from mlir import ir
from mlir.dialects import arith, func, scf

from tileir.algebra.expr import Expr, Var, maximum, product
from tileir.analysis import bounds
from tileir.analysis.indices import Indices
from tileir.analysis.trips import is_fixed, values_made_in
from tileir.analysis.vectors import FEW_RUNS
from tileir.analysis.workload import is_ragged
from tileir.dialect.access_ops import SharedOp
from tileir.dialect.folded_ops import Masked
from tileir.dialect.structure import LOOPS, before, erase_dead_ops, has_signed_index, ops_of
from tileir.dialect.types import index_type, placed_layout
from tileir.dialect.warp_ops import WarpMmaOp
from tileir.dialect.wgmma_ops import MmaOp
from tileir.passes.base import Pass
from tileir.passes.index_builder import Builder
from tileir.passes.views.place_bounds import drop_mask

_LEAST_TESTS = 4


@dataclass(frozen=True)
class PeelEdges(Pass, name="tile-peel-edges"):
    """Run the whole trips of an innermost loop with many bounds tests in a copy that has none."""

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        if ops_of(kernel, (MmaOp, WarpMmaOp)):
            return
        if loops := [loop for loop in ops_of(kernel, scf.ForOp) if _is_worth_peeling(loop)]:
            for loop in loops:
                _peel(loop, Indices(kernel))
            erase_dead_ops(kernel)


def _is_worth_peeling(loop: scf.ForOp) -> bool:
    """A copy takes time to compile. A ragged loop has few trips, and barriers set the pace where warps share data."""
    tested = [op for op in ops_of(loop, Masked) if op.inside is not None]
    if len(tested) < _LEAST_TESTS or not has_signed_index(loop) or ops_of(loop, (*LOOPS, SharedOp)) or is_ragged(loop):
        return False
    return any(len(placed_layout(op.lane_type).offsets) > FEW_RUNS * getattr(op, "vector", 1) for op in tested)


def _peel(loop: scf.ForOp, indices: Indices) -> None:
    first, end, step = (indices[value] for value in loop.operands[:3])
    index, changing = indices[loop.induction_variable].atom, values_made_in(loop)
    if (step.constant or 0) <= 0 or not (end - first).exact or not isinstance(index, Var):
        return
    length = maximum(end - first, 0) // step * step
    spans = {index: (first, first + length - step)}

    def in_all_trips(op: Masked) -> Expr | None:
        holds = None if op.inside is None else bounds.holds_over(indices[op.inside], spans)
        return holds if holds is not None and holds != 0 and is_fixed(holds, changing) else None

    conditions = [*map(in_all_trips, ops_of(loop, Masked))]
    if len(known := [condition for condition in conditions if condition is not None]) < _LEAST_TESTS:
        return
    with before(loop):
        build = Builder(indices)
        are_inside = indices[arith.extui(index_type(), build.condition(product(known)))]
        middle = build.integer(first + are_inside * length)
        interior = loop.operation.clone(ir.InsertionPoint(loop))
    interior.operands[1] = loop.operands[0] = middle
    for number, value in enumerate(interior.results):
        loop.operands[3 + number] = value
    for op, condition in reversed([*zip(ops_of(interior, Masked), conditions)]):
        if condition is not None:
            drop_mask(op)
