"""Runs the rest of a kernel in a copy that knows its divisors to be positive.

If `d` is a positive multiple of 16, then `o // d` is the same throughout an aligned run of 16, and `o % d` is such a
run too. Neither holds otherwise: a negative divisor ends its rows one element later, and 0 leaves no remainder.

    if d > 0:
        x[o // max(d, 16), o % max(d, 16)]
    else:
        x[o // d, o % d]
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from mlir import ir
from mlir.dialects import arith, func, scf

from tileir.algebra.expr import Expr, less, maximum, minimum, product
from tileir.analysis.indices import Indices
from tileir.analysis.reach import that_place_accesses
from tileir.analysis.trips import values_made_in
from tileir.analysis.vectors import uniform_run
from tileir.dialect import functions
from tileir.dialect.builders import broadcast
from tileir.dialect.declaration import Effect
from tileir.dialect.structure import ancestor_in, before, effect_of, erase_dead_ops, ops_of, scalar_under
from tileir.dialect.tile_ops import DivisionOp, DotOp
from tileir.dialect.types import element_of, index_type, is_tile, shape_of
from tileir.dialect.verifier import walk
from tileir.dialect.wgmma_ops import MmaOp
from tileir.passes.base import Pass
from tileir.passes.hoisting import Hoisting
from tileir.passes.index_builder import Builder

_LEAST_RUN = 4


@dataclass(frozen=True)
class SplitDivisors(Pass, name="tile-split-divisors"):
    """Give a kernel whose positions are divided by a multiple of the vector a copy for divisors that are positive."""

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        divisions = that_place_accesses([op for op in ops_of(kernel, DivisionOp) if _may_gain(op)])
        if not divisions or not _can_be_copied(kernel):
            return
        indices = Indices(kernel)
        if not (divisions := [op for op in divisions if _gains(op, indices)]):
            return
        ops = list(kernel.entry_block)
        rest = ops[ops.index(ancestor_in(kernel.entry_block, divisions[0])) : -1]
        later = {value for op in rest for value in (*op.results, *values_made_in(op))}
        hoisting = Hoisting(later.__contains__)
        known = [op for op in divisions if hoisting.add(op.rhs)]
        if known and hoisting.ops.keys().isdisjoint(divisions):
            hoisting.move_before(rest[0])
            _split([op for op in rest if op not in hoisting.ops], known, indices)
            erase_dead_ops(kernel)


def _may_gain(op: DivisionOp) -> bool:
    if op.positive or op.unsigned or not is_tile(op.result.type) or element_of(op.result.type) != index_type():
        return False
    return not isinstance(scalar_under(op.rhs).owner, arith.ConstantOp)


def _can_be_copied(kernel: func.FuncOp) -> bool:
    """Two copies of a dot or a buffer would each take their own shared memory."""
    if functions.hand_schedule_of(kernel) or ops_of(kernel, (DotOp, MmaOp)):
        return False
    return not any(effect_of(op) == Effect.ALLOCATE for op in walk(kernel))


def _if_positive(divisor: Expr) -> Expr:
    return maximum(divisor, divisor.divisor & -divisor.divisor)


def _gains(op: DivisionOp, indices: Indices) -> bool:
    dividend, divisor = indices[op.lhs], indices[op.rhs]
    low, high = divisor.wrapped_bounds
    if not low <= 0 < high or divisor.axes or divisor.reads_a_tile or divisor.divisor % _LEAST_RUN:
        return False
    quotient = dividend // _if_positive(divisor)
    return any(uniform_run(quotient, axis, _LEAST_RUN) == _LEAST_RUN for axis in dividend.axes)


def _split(rest: list[ir.OpView], divisions: list[DivisionOp], indices: Indices) -> None:
    divisors = [indices[op.rhs] for op in divisions]

    def divide_by(known: Callable[[Expr], Expr]) -> None:
        for op, divisor in zip(divisions, divisors):
            with before(op):
                op.operands[1] = broadcast(Builder(indices).integer(known(divisor)), shape_of(op.result.type))

    with before(rest[0]):
        condition = Builder(indices).condition(product(less(0, divisor) for divisor in divisors))
        choice = scf.IfOp(condition, [], has_else=True)
        ends = [scf.YieldOp([], ip=ir.InsertionPoint(block)) for block in (choice.then_block, choice.else_block)]
    for op in rest:
        op.move_before(ends[0])
    if len(set(divisors)) == 1:  # the other copy is all but dead, and this spares it code and registers
        divide_by(lambda divisor: minimum(divisor, 0))
    copy = choice.operation.clone(ir.InsertionPoint(choice)).opview
    for op in list(copy.then_block)[:-1]:
        op.move_before(ends[1])
    copy.erase()
    divide_by(_if_positive)
