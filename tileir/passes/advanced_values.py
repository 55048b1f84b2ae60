"""Gives a closed form to an integer that a `for` carries only to advance it, so that later passes can read it.

    for k in range(0, n, 64):              for k in range(0, n, 64):
        use(p)                     ->          use(p + k * stride)
        p += 64 * stride                   p += cdiv(max(n, 0), 64) * 64 * stride

Sums and products wrap alike in either form. Only the number of trips must be a true integer.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from mlir import ir
from mlir.dialects import arith, func, scf

from tileir import dialect as tile
from tileir.algebra.expr import INT64_MAX, Expr
from tileir.analysis.indices import Indices
from tileir.dialect.builders import broadcast, index
from tileir.dialect.structure import ancestors, before, block_of, has_signed_index, ops_of, terminator, zero
from tileir.dialect.tile_ops import AssumeOp
from tileir.dialect.types import element_of, index_type, is_tile, layout_of, shape_of
from tileir.passes.hoisting import Hoisting
from tileir.passes.low_bits import LowBits, resized


class _Advance(NamedTuple):
    """What each trip does to the carried value in this `slot`."""

    slot: int
    amounts: list[tuple[ir.Value, bool]]
    """Each with whether it is added, or else subtracted."""
    hoisting: Hoisting
    """Of the loop's ops that the amounts need."""


def close_advanced_values(kernel: func.FuncOp) -> bool:
    """Gives whether there were any."""
    indices = None
    for loop in _as_they_end(kernel):
        for slot in range(len(loop.results)):
            if advance := _advance_of(loop, slot):
                _close(loop, advance, indices := indices or Indices(kernel))
    return indices is not None


def _as_they_end(kernel: func.FuncOp) -> Iterator[scf.ForOp]:
    """A loop's whole advance may be the amount of one that ends later, and `Indices` must not read it before then."""
    begun: list[scf.ForOp] = []
    for loop in ops_of(kernel, scf.ForOp):
        while begun and begun[-1] not in ancestors(loop):
            yield begun.pop()
        begun.append(loop)
    yield from reversed(begun)


def _advance_of(loop: scf.ForOp, slot: int) -> _Advance | None:
    carried = loop.body.arguments[slot + 1]
    element = element_of(carried.type)
    if not isinstance(element, ir.IntegerType) or not 1 < element.width <= 64 or not has_signed_index(loop):
        return None
    if is_tile(carried.type) and layout_of(carried.type):
        return None
    hoisting = Hoisting(lambda value: block_of(value) == loop.body)
    amounts, is_kept, pending = [], False, [(terminator(loop.body).operands[slot], True)]
    while pending:
        value, is_added = pending.pop()
        if value == carried and is_added and not is_kept:
            is_kept = True
        elif hoisting.add(value):
            amounts.append((value, is_added))
        elif isinstance(op := value.owner, (arith.AddIOp, arith.SubIOp)):
            pending += [(op.lhs, is_added), (op.rhs, is_added == isinstance(op, arith.AddIOp))]
        elif isinstance(op, AssumeOp):
            pending.append((op.value, is_added))
        else:
            return None
    return _Advance(slot, amounts, hoisting) if is_kept and amounts else None


def _close(loop: scf.ForOp, advance: _Advance, indices: Indices) -> None:
    """The loop still carries the value, which nothing reads any more."""
    first, end, step, start = (loop.operands[i] for i in (0, 1, 2, advance.slot + 3))
    advance.hoisting.move_before(loop)

    def advanced(count: ir.Value, amount: ir.Value) -> ir.Value:
        return arith.addi(start, arith.muli(broadcast(resized(count, start.type), shape_of(start.type)), amount))

    # Two ends of unlike signs may be further apart than an i64 can say.
    is_far = indices[end].wrapped_bounds[1] - indices[first].wrapped_bounds[0] > INT64_MAX
    with before(loop):
        amount = zero(start.type)
        for value, is_added in advance.amounts:
            amount = (arith.addi if is_added else arith.subi)(amount, value)
        last = advanced(_trips(first, end, step, is_far), amount)
        low_bits = LowBits(indices)
        rate = _quotient(low_bits[amount], indices[step]) if indices[step] != 1 else None
        if rate is not None:
            amount = resized(low_bits.build(rate, shape_of(start.type)), start.type)
    with ir.InsertionPoint.at_block_begin(loop.body), loop.location:
        gone = arith.subi(loop.induction_variable, first)
        now = advanced(gone if rate is not None else _divided(gone, step, is_far), amount)
    loop.body.arguments[advance.slot + 1].replace_all_uses_with(now)
    loop.results[advance.slot].replace_all_uses_with(last)


def _trips(first: ir.Value, end: ir.Value, step: ir.Value, is_far: bool) -> ir.Value:
    span = arith.subi(arith.maxsi(end, first), first)
    trips = arith.addi(_divided(arith.subi(span, index(1)), step, is_far), index(1))
    return arith.select(arith.cmpi(arith.CmpIPredicate.slt, first, end), trips, index(0)) if is_far else trips


def _divided(distance: ir.Value, step: ir.Value, unsigned: bool) -> ir.Value:
    is_one = isinstance(step.owner, arith.ConstantOp) and step.owner.value.value == 1
    return distance if is_one else tile.floor_div(index_type(), distance, step, unsigned=unsigned)


def _quotient(amount: Expr, step: Expr) -> Expr | None:
    """What `step` must be multiplied by to give `amount`, if it is a factor of every term."""
    if len(step.terms) != 1:
        return None
    ((factors, scale),) = step.terms.items()
    rate = Expr({tuple(a for a in m if a not in factors): c // scale for m, c in amount.terms.items()})
    return rate if rate * step == amount else None
