from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from mlir import ir
from mlir.dialects import func

from tileir.algebra.expr import Axis, Expr, axes_of, product
from tileir.analysis import bounds
from tileir.analysis.indices import Indices, source_coords
from tileir.analysis.trips import is_fixed, values_made_in
from tileir.dialect import functions
from tileir.dialect.builders import broadcast
from tileir.dialect.folded_ops import LoadOp, StoreOp
from tileir.dialect.structure import CONTROL, LOOPS, TERMINATORS, before, carried, is_elementwise, ops_of
from tileir.dialect.tile_ops import DotOp, RearrangeOp, ReduceOp
from tileir.dialect.types import ViewType, shape_of
from tileir.passes.base import Pass
from tileir.passes.index_builder import Builder

Lines = tuple[ir.Value, int]
"""A tile, and the axis along which its rows or columns are numbered."""


@dataclass(frozen=True)
class UnmaskOperands(Pass, name="tile-unmask-operands"):
    """Let a dot's operand read on past the end of its view, in rows or columns whose results are never stored.

    TMA stops only at the end of an array. So the last tile of each `x[start:end]` would have to go by threads.
    """

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        dots = ops_of(kernel, DotOp) if functions.target_of(kernel).has_tma else []
        operands = dict.fromkeys(value.owner for dot in dots for value in (dot.a, dot.b))
        if not (loads := [op for op in operands if isinstance(op, LoadOp) and op.mask is not None and not op.patches]):
            return
        indices = Indices(kernel)
        masks = {load: mask for load in loads if (mask := _looser_mask(load, indices)) is not None}
        for load, mask in masks.items():
            with before(load):
                load.mask = broadcast(Builder(indices, 2).condition(mask), shape_of(load.result_type))


def _looser_mask(load: LoadOp, indices: Indices) -> Expr | None:
    """If its lanes then differ only in the tests of the array's own bounds."""
    if not indices.is_constant_memory(load.array) or indices.facts(load.array).broken_tma_rule(len(load.coords)):
        return None
    coords, tests = [indices[coord] for coord in load.coords], bounds.tests_of(indices[load.mask])
    in_array = bounds.within(coords, [indices.extent(load.array, axis) for axis in range(ViewType.of(load.array).rank)])
    narrower = [test for test in tests if test not in bounds.tests_of(in_array)]
    if not any(test.axes for test in narrower) or any(expr.reads_a_tile for expr in (*coords, *tests)):
        return None
    needed = [test for test in narrower if not any(_is_never_stored((load.result, n), test, indices) for n in (0, 1))]
    return None if any(test.axes for test in needed) else in_array * product(needed)


def _is_never_stored(first: Lines, test: Expr, indices: Indices) -> bool:
    """Whether the lines that fail `test` have a part only in elements that fail the same test at a store."""
    if any(lane.axis != first[1] for lane in test.axes):
        return False
    pending, seen = [first], set()
    while pending:
        if (lines := pending.pop()) in seen:
            continue
        seen.add(lines)
        value, axis = lines
        for use in value.uses:
            if isinstance(store := use.owner, StoreOp):
                same = test.substitute({lane: Axis(axis, lane.extent).expr for lane in test.axes})
                is_masked = store.mask is not None and same in bounds.tests_of(indices[store.mask])
                if not (is_masked and list(store.operands).count(value) == 1 and store.value == value):
                    return False
            elif made := list(_made_from(use.owner, use.operand_number, axis, test)):
                pending += made
            else:
                return False
    return True


def _made_from(op: ir.OpView, operand: int, axis: int, test: Expr) -> Iterator[Lines]:
    """Nothing, unless each line of that operand has a part in only the same line of some results."""
    control = op.parent.opview if isinstance(op, TERMINATORS) else op
    if isinstance(control, CONTROL):
        if not isinstance(control, LOOPS) or is_fixed(test, values_made_in(control)):
            yield from ((value, axis) for held, feeds in carried(control) if (op, operand) in feeds for value in held)
    elif isinstance(op, DotOp):
        yield from [(op.result, axis)] * (operand in (axis, DotOp.ACC))
    elif isinstance(op, RearrangeOp):
        lanes = axes_of(shape_of(op.result.type))
        source, extent = source_coords(op, lanes)[axis], op.shapes[0][axis]
        yield from [(op.result, n) for n, lane in enumerate(lanes) if lane == source and op.shapes[1][n] == extent]
    elif is_elementwise(op) or (isinstance(op, ReduceOp) and op.axis != axis):
        yield from ((value, axis) for value in op.results)
