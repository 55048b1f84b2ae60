"""Raises a `while` that only counts to a `for`, whose index later passes can bound and whose trips they can count.

    k = 0
    while k < n:          ->      for k in range(0, n, 64):
        use(k)                        use(k)
        k += 64                   k = cdiv(max(n, 0), 64) * 64

Tracing tests the condition before the loop and at the end of each trip, and the loop carries the answer.
"""

from __future__ import annotations

from typing import NamedTuple

from mlir import ir
from mlir.dialects import arith, func, scf

from tileir.algebra.expr import Expr, less, maximum
from tileir.analysis.indices import Indices
from tileir.analysis.trips import is_fixed, values_made_in
from tileir.dialect.structure import before, ops_of, terminator
from tileir.dialect.types import index_type
from tileir.passes.index_builder import Builder

_LARGEST = 2**60  # nothing wraps that is made of a few such numbers
_ORDERS = {
    arith.CmpIPredicate.slt: (1, 0),
    arith.CmpIPredicate.sle: (1, 1),
    arith.CmpIPredicate.sgt: (-1, 0),
    arith.CmpIPredicate.sge: (-1, 1),
}
"""Each comparison as `sign * left < sign * right + slack`."""


class _Count(NamedTuple):
    """`sign` times the carried value in this `slot` runs through `range(first, end, step)`."""

    slot: int
    sign: int
    first: Expr
    end: Expr
    step: Expr


def raise_counted_loops(kernel: func.FuncOp) -> bool:
    """Gives whether there were any. Outer loops go first, since an inner one may start from their index."""
    raised = False
    for loop in ops_of(kernel, scf.WhileOp):
        if count := _count_of(loop, indices := Indices(kernel)):
            _raise(loop, count, indices)
            raised = True
    return raised


def _count_of(loop: scf.WhileOp, indices: Indices) -> _Count | None:
    head, body = (region.blocks[0] for region in loop.regions)
    slots, handed = list(head.arguments), list(terminator(head).operands)
    if len(head.operations) > 1 or not all(value in slots for value in handed):
        return None
    goes_on, *forwarded = map(slots.index, handed)
    following = terminator(body).operands
    test = following[goes_on].owner
    if not isinstance(test, arith.CmpIOp) or test.lhs.type != index_type() or test.predicate.value not in _ORDERS:
        return None
    order, slack = _ORDERS[test.predicate.value]
    left, right, changing = order * indices[test.lhs], order * indices[test.rhs], values_made_in(loop)
    for slot, counter in zip(forwarded, body.arguments):
        if counter.type != index_type():
            continue
        now, later = indices[counter], indices[following[slot]]
        for sign in (1, -1):
            first, step = sign * indices[loop.operands[slot]], sign * (later - now)
            end = right + slack - (left - sign * later)
            if not (is_fixed(end, changing) and is_fixed(step, changing) and step.within(1, _LARGEST)):
                continue
            # The two sides are compared once they have wrapped, so one must stand still and the other be small.
            still = [side for side in (left, right) if is_fixed(side, changing)]
            is_small = bool(still) and all(number.within(-_LARGEST, _LARGEST) for number in (first, end, *still))
            if is_small and indices[loop.operands[goes_on]] == less(first, end):
                return _Count(slot, sign, first, end, step)
    return None


def _raise(loop: scf.WhileOp, count: _Count, indices: Indices) -> None:
    """The new loop still carries the counter and the condition, which nothing reads any more."""
    head, body = (region.blocks[0] for region in loop.regions)
    forwarded = [list(head.arguments).index(value) for value in list(terminator(head).operands)[1:]]
    slot, sign, first, end, step = count
    with before(loop):
        build = Builder(indices)
        trips = (maximum(end - first, 0) + step - 1) // step
        last = build.integer(sign * (first + trips * step))
        counted = scf.ForOp(*map(build.integer, (first, end, step)), list(loop.operands))
    with ir.InsertionPoint(counted.body), loop.location:
        counter = Builder(indices).integer(sign * indices[counted.induction_variable])
    for argument, result, source in zip(body.arguments, loop.results, forwarded):
        argument.replace_all_uses_with(counter if source == slot else counted.inner_iter_args[source])
        result.replace_all_uses_with(last if source == slot else counted.results[source])
    for op in list(body):
        counted.body.append(op)
    loop.erase()
