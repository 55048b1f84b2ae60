"""Equality of index tiles, as in `ti.arange(n) == label`."""

from __future__ import annotations

from mlir.dialects import arith

from tileir.analysis.indices import at
from tileir.dialect.types import element_of, index_type, is_tile
from tileir.lowering.index_code import fits
from tileir.lowering.scalars import Predicate
from tileir.lowering.thread import Registers, Thread, rule


@rule(arith.CmpIOp)
def _compare(thread: Thread, op: arith.CmpIOp) -> None:
    """A thread's differences vary only by constants, so each test compares one register with an immediate."""
    predicate = Predicate(op.predicate.value)
    is_of_indices = is_tile(op.lhs.type) and element_of(op.lhs.type) == index_type()
    if not is_of_indices or predicate not in (Predicate.eq, Predicate.ne):
        thread.elementwise(op)
        return
    layout, lhs, rhs = thread.layout(op.result, op), thread.indices[op.lhs], thread.indices[op.rhs]
    bits, tests = 32 if fits(lhs, rhs) else 64, Registers()
    for offset in layout.offsets:
        difference = at(lhs - rhs, thread.coords(layout, offset))
        tests[offset] = thread.code.integer(difference - difference.offset, bits).compare(predicate, -difference.offset)
    thread.values[op.result] = tests
