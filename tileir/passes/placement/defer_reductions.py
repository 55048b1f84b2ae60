"""Lets each thread keep its own part of a total that a loop builds up, so that threads meet once, after the loop."""

from __future__ import annotations

import math

from mlir.dialects import arith, scf

from tileir import dialect as tile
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


def deferred(op: ReduceOp) -> ReduceOp:
    """The reduction of placed tiles that now follows the loop, or `op` if it must stay."""
    loop, layout, number = op.parent.opview, placed_layout(op.values[0].type), running_total(op)
    # One thread may have it all, or some only padding.
    if number is None or not 0 < layout.thread_mask(op.axis) < layout.shape[op.axis]:
        return op
    spread = layout.reduced_in_threads(op.axis)
    kind = placed_type(tile_type(spread.shape, element_of(op.result.type)), spread)
    first, running, last = loop.initArgs[number], loop.inner_iter_args[number], loop.results[number]
    (joining,), readers, whole = users(running), [(use.owner, use.operand_number) for use in last.uses], last.type
    with before(loop), op.location:
        nothing = arith.constant(element_of(kind), _IDENTITIES[combine_op(op)])
        loop.operands[3 + number] = PlaceOp(kind, broadcast(nothing, spread.shape)).result
    for value in running, last:
        value.set_type(kind)
    with before(joining):
        parts = ReduceOp([kind], list(op.values), op.axis, op.kind, in_threads=True).result
        joining.result.replace_all_uses_with(clone_with(joining, [running, parts], [kind]).result)
    with after(loop), op.location:
        meeting = ReduceOp([op.result.type], [last], op.axis, op.kind)
        total = meeting.result if meeting.result.type == whole else tile.reshape(whole, meeting.result)
        total = clone_with(joining, [first, total], [whole]).result
    joining.erase()
    for user, place in readers:
        user.operands[place] = total
    return meeting
