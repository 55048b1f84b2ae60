from __future__ import annotations

from dataclasses import dataclass

from mlir import ir
from mlir.dialects import arith, func, scf

from tileir import dialect as tile
from tileir.algebra.expr import INT64_MAX
from tileir.analysis.indices import Indices
from tileir.dialect.access_ops import AssertOp, ReadOp, WriteOp
from tileir.dialect.builders import index
from tileir.dialect.checker_ops import WAS_UNCHECKED, NoteBlockOp
from tileir.dialect.structure import RANGE_SPAN, before, has_signed_index, ops_of
from tileir.dialect.verifier import walk
from tileir.passes.base import Pass

_WRAPS = "this range wraps: stop - start, and its last index plus its step, must fit an i64"


@dataclass(frozen=True)
class AddChecks(Pass, name="tile-add-checks"):
    """For the checker: make unchecked accesses and wrapping ranges report, and say which block is running."""

    def run(self, module: ir.Operation) -> None:
        for op in walk(module):
            if isinstance(op, (ReadOp, WriteOp)) and op.mode == "unchecked":
                op.mode = "reporting"
                op.attributes[WAS_UNCHECKED] = ir.UnitAttr.get()
        super().run(module)

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        with ir.InsertionPoint.at_block_begin(kernel.entry_block):
            NoteBlockOp([tile.block_id(axis) for axis in range(3)])
        indices = Indices(kernel)
        for loop in filter(has_signed_index, ops_of(kernel, scf.ForOp)):
            with before(loop):
                _check_last_step(loop, indices)
        spans = [
            op for op in ops_of(kernel, arith.SubIOp) if RANGE_SPAN in op.attributes and not indices[op.result].exact
        ]
        for span in spans:
            with before(span):
                _check_span(span)
            span.erase()


def _check_last_step(loop: scf.ForOp, indices: Indices) -> None:
    first, end, step = list(loop.operands)[:3]
    if indices[end].wrapped_bounds[1] + indices[step].wrapped_bounds[1] - 1 > INT64_MAX:
        before_end = arith.subi(end, index(1))
        last = arith.subi(before_end, arith.remui(arith.subi(before_end, first), arith.maxsi(step, index(1))))
        past_room = arith.subi(index(INT64_MAX), arith.subi(step, index(1)))
        has_room = arith.cmpi(arith.CmpIPredicate.slt, last, past_room)
        AssertOp(arith.ori(arith.cmpi(arith.CmpIPredicate.sge, first, end), has_room), [], (_WRAPS,))
        loop.operands[1] = arith.minsi(end, past_room)  # a failed assertion goes on, and the loop would never end


def _check_span(marked: arith.SubIOp) -> None:
    stop, start = marked.lhs, marked.rhs
    span = arith.subi(stop, start)
    is_negative = arith.cmpi(arith.CmpIPredicate.slt, span, index(0))
    fits = arith.cmpi(arith.CmpIPredicate.eq, is_negative, arith.cmpi(arith.CmpIPredicate.slt, stop, start))
    AssertOp(fits, [], (_WRAPS,))
    marked.result.replace_all_uses_with(arith.select(fits, span, index(0)))  # or the loop could be endless too
