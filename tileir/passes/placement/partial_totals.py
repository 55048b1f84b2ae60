"""Lets each thread work out its own part of a total: of products by fused multiply-adds, and of all a loop's trips."""

from __future__ import annotations

import math

from mlir import ir
from mlir.dialects import arith, scf

from tileir import dialect as tile
from tileir.dialect.arithmetic_ops import SumProductsOp
from tileir.dialect.builders import broadcast, clone_with
from tileir.dialect.combining import combine_op
from tileir.dialect.folded_ops import PlaceOp
from tileir.dialect.structure import after, before, only_moves_unit_axes, users
from tileir.dialect.tile_ops import ReduceOp
from tileir.dialect.types import dtype_of, element_of, placed_layout, placed_type, tile_type

_IDENTITIES = {"arith.addf": -0.0, "arith.addi": 0, "arith.maximumf": -math.inf, "arith.minimumf": math.inf}


def running_total(op: ReduceOp) -> int | None:
    """The number of the carried value that a loop joins this result to, if the loop has no other use for either."""
    loop, value = op.parent.opview, op.results[0]
    if op.kind is None or combine_op(op) not in _IDENTITIES or not isinstance(loop, scf.ForOp):
        return None
    if op.kind != "add" and dtype_of(value.type).bits < 16:  # not all of these have infinities
        return None
    while len(readers := users(value)) == 1 and only_moves_unit_axes(readers[0]):
        value = readers[0].result
    if len(readers) != 1 or (joining := readers[0]).operation.name != combine_op(op):
        return None
    uses = list(joining.result.uses)
    if len(uses) != 1 or not isinstance(end := uses[0].owner, scf.YieldOp) or end.parent.opview != loop:
        return None
    return uses[0].operand_number if users(loop.inner_iter_args[uses[0].operand_number]) == [joining] else None


def in_threads_first(op: ReduceOp, fast_math: bool) -> ReduceOp:
    """The reduction of placed tiles in which threads then meet. It follows the loop, if `op` is a running total."""
    layout = placed_layout(op.values[0].type)
    if layout.thread_mask(op.axis) >= layout.shape[op.axis]:  # some threads have only padding
        return op
    if layout.thread_mask(op.axis) and (number := running_total(op)) is not None:
        return _deferred(op, number, fast_math)
    if factors := _factors(op):
        with before(op):
            nothing = _no_parts(op)
            op.operands[0] = SumProductsOp(nothing.type, *factors, nothing, op.axis, fast_math).result
    return op


def _factors(op: ReduceOp) -> tuple[ir.Value, ir.Value] | None:
    """Of a sum of products. A product with other uses stays whole, so that all of them see the same values."""
    product = op.values[0].owner
    is_fusable = isinstance(product, arith.MulFOp) and dtype_of(product.result.type).bits >= 32
    return (product.lhs, product.rhs) if op.kind == "add" and is_fusable and len(users(product.result)) == 1 else None


def _no_parts(op: ReduceOp) -> ir.Value:
    """What each thread starts from."""
    spread, element = placed_layout(op.values[0].type).reduced_in_threads(op.axis), element_of(op.result.type)
    nothing = broadcast(arith.constant(element, _IDENTITIES[combine_op(op)]), spread.shape)
    return PlaceOp(placed_type(tile_type(spread.shape, element), spread), nothing).result


def _deferred(op: ReduceOp, number: int, fast_math: bool) -> ReduceOp:
    loop = op.parent.opview
    first, running, last = loop.initArgs[number], loop.inner_iter_args[number], loop.results[number]
    (joining,), readers, whole = users(running), [(use.owner, use.operand_number) for use in last.uses], last.type
    with before(loop), op.location:
        loop.operands[3 + number] = nothing = _no_parts(op)
    kind = nothing.type
    for value in running, last:
        value.set_type(kind)
    with before(joining):
        if factors := _factors(op):
            joined = SumProductsOp(kind, *factors, running, op.axis, fast_math)
        else:
            parts = ReduceOp([kind], list(op.values), op.axis, op.kind, in_threads=True).result
            joined = clone_with(joining, [running, parts], [kind])
        joining.result.replace_all_uses_with(joined.result)
    with after(loop), op.location:
        meeting = ReduceOp([op.result.type], [last], op.axis, op.kind)
        total = meeting.result if meeting.result.type == whole else tile.reshape(whole, meeting.result)
        total = clone_with(joining, [first, total], [whole]).result
    joining.erase()
    for user, place in readers:
        user.operands[place] = total
    return meeting
