"""Lets the two blocks of a cluster walk any tiles together, where every tile takes the same stages.

Each producer works out its partner's positions beside its own, and a stage's loads are shared only if they agree. The
barriers count alike either way, so both blocks must take every stage. One that has run out of tiles before its partner
therefore makes an idle trip: its producer fetches some other tile, and its other warps only hand the stages back.

With five tiles on four blocks:

    block         0   1      2   3
    first trip    0   1      2   3
    second trip   4   idle
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from mlir import ir
from mlir.dialects import arith, scf

from tileir.algebra.expr import divide, maximum
from tileir.analysis.indices import Indices
from tileir.analysis.influence import deciders, influenced_by
from tileir.dialect.builders import clone_with, index
from tileir.dialect.checker_ops import NoteBlockOp
from tileir.dialect.declaration import Effect
from tileir.dialect.folded_ops import AsyncCopyOp, LoadOp, TmaLoadOp
from tileir.dialect.pipe_ops import AcquireOp, ReceiveOp, ReleaseOp
from tileir.dialect.structure import (
    LOOPS,
    Slice,
    after,
    ancestors,
    before,
    block_of,
    effect_of,
    has_signed_index,
    in_producer,
    is_zero,
    ops_of,
    splits_roles,
    users,
    walks_tiles,
)
from tileir.dialect.tile_ops import BlockIdOp
from tileir.passes.index_builder import Builder

PAIR = 2
_STEPS_OF_PIPES = (AcquireOp, ReceiveOp, ReleaseOp)


def differing_between_blocks(roles: scf.IfOp) -> set[ir.Value]:
    return influenced_by(op.result for op in ops_of(roles.parent.opview, BlockIdOp))


def starts_at_block_id(op: ir.OpView) -> bool:
    return isinstance(op, scf.ForOp) and isinstance(first := op.operands[0].owner, BlockIdOp) and first.axis == 0


def counts_own_tiles(op: ir.OpView, differing: set[ir.Value]) -> bool:
    """Whether it counts from 0 to a number that differs between blocks, as a `range` with a run-time step does."""
    if not isinstance(op, scf.ForOp) or not splits_roles(op.parent.opview):
        return False
    return is_zero(op.operands[0]) and op.operands[1] in differing and bool(ops_of(op, LOOPS))


def _deals_out_tiles(op: ir.OpView) -> bool:
    """Whether it is the user's `for t in range(ti.block_id(0), tiles, step)`, and carries nothing."""
    return starts_at_block_id(op) and splits_roles(op.parent.opview) and has_signed_index(op) and not len(op.results)


def can_pair(roles: scf.IfOp, shared: Sequence[TmaLoadOp], indices: Indices) -> bool:
    """Whether any two tiles take the same stages, and any producer may fetch any tile and place its `shared` loads."""
    differing = differing_between_blocks(roles)
    control = {op for step in ops_of(roles, _STEPS_OF_PIPES) for op in ancestors(step)}
    dealers = {op for op in control if _deals_out_tiles(op)}
    deciding = (value for op in control for value in (op.operands[1:3] if op in dealers else deciders(op)))
    if not differing.isdisjoint(deciding) or any(load.array in differing for load in shared):
        return False
    reads = filter(in_producer, ops_of(roles, (LoadOp, AsyncCopyOp, TmaLoadOp)))
    if not all(indices.is_constant_memory(read.array) for read in reads):
        return False
    # An idle trip takes another block's tile, for which nothing that was proved from this block's id would hold.
    ids = [op for op in ops_of(roles, BlockIdOp) if op.axis == 0 and in_producer(op)] if dealers else []
    if not all(user in dealers or isinstance(user, NoteBlockOp) for op in ids for user in users(op.result)):
        return False
    sources = Slice([]).with_values(value for load in shared for value in load.origin).values & differing
    numbers = {loop.induction_variable for loop in dealers}
    return not any(isinstance(value.owner, ir.Block) or len(value.owner.regions) for value in sources - numbers)


def pair_up(roles: scf.IfOp, indices: Indices) -> None:
    """Both roles walk the grid by now, and `can_pair` has held. Tiles `2n` and `2n + 1` are partners.

    The number just past the last tile must give the ids of some tile, for an idle trip.
    """
    partner = _Partner()
    for block in (roles.then_block, roles.else_block):
        walk = next(filter(walks_tiles, block))
        _, tiles, blocks = walk.operands
        with before(walk):  # an odd number of blocks runs without clusters, and an idle trip could add a wave there
            end = arith.addi(tiles, arith.andi(tiles, arith.andi(arith.addi(blocks, index(1)), index(1))))
        for loop, has_effects in _lengthened(walk, end, block == roles.else_block, indices):
            with before(loop.body.operations[0]):
                partner.values[loop.induction_variable] = arith.xori(loop.induction_variable, index(1))
            for inner in [op for op in loop.body if isinstance(op, scf.ForOp) and ops_of(op, _STEPS_OF_PIPES)]:
                if partner.of(inner.operands[0]) != inner.operands[0]:
                    _keep_users_loop_in_step(inner, partner, has_effects, indices)
    for lap in ops_of(roles, AcquireOp):
        _share_if_equal(lap, partner)


class _Partner:
    """What the other block of the cluster has in place of each value."""

    def __init__(self) -> None:
        self.values: dict[ir.Value, ir.Value] = {}

    def of(self, value: ir.Value) -> ir.Value:
        op = value.owner
        if value not in self.values and not isinstance(op, ir.Block) and not len(op.regions):
            operands = [self.of(operand) for operand in op.operands]
            with after(op):  # and so outside every loop that the original is outside
                twin = op if operands == list(op.operands) else clone_with(op, operands, op.results.types)
            self.values.update(zip(op.results, twin.results))
        return self.values.get(value, value)


def _keep_users_loop_in_step(loop: scf.ForOp, partner: _Partner, has_effects: bool, indices: Indices) -> None:
    """The partner's tiles are always `lag` before this block's. An idle trip takes the last tile of all."""
    first, end = loop.operands[0], loop.operands[1]
    with before(loop):
        lag, last = arith.subi(first, partner.of(first)), arith.subi(end, index(1))
        later_end = arith.addi(end, arith.maxsi(lag, index(0)))
    _lengthened(loop, later_end, has_effects, indices)
    if not has_effects:
        with before(loop.body.operations[0]):
            number = loop.induction_variable
            own = arith.minsi(number, last)
            number.replace_all_uses_except(own, own.owner.operation)
            partner.values[own] = arith.maxsi(arith.minsi(arith.subi(number, lag), last), index(0))


def _lengthened(loop: scf.ForOp, end: ir.Value, has_effects: bool, indices: Indices) -> list[tuple[scf.ForOp, bool]]:
    """The loops that together go on to `end`, and whether each has effects. One with none makes idle trips itself."""
    idle = _only_stages_after(loop, indices) if has_effects else loop
    idle.operands[1] = end
    return [(loop, True), (idle, False)] if has_effects else [(loop, False)]


def _only_stages_after(loop: scf.ForOp, indices: Indices) -> scf.ForOp:
    """A copy that goes on where `loop` ends, and only receives stages and hands them back."""
    with after(loop):
        copy = loop.operation.clone().opview
    Slice(ops_of(copy, _STEPS_OF_PIPES)).prune(copy.body)
    first, end, step = (Builder(indices).expr(value) for value in loop.operands)
    with before(copy):
        trips = divide(maximum(end, first) - first + step - 1, step, remainder=False, positive=True)
        copy.operands[0] = Builder(indices).integer(first + trips * step)
    return copy


def _share_if_equal(lap: AcquireOp, partner: _Partner) -> None:
    loads = [load for load in users(lap.result) if isinstance(load, TmaLoadOp) and load.multicast]
    coords = [coord for load in sorted(loads, key=list(lap.operation.block).index) for coord in load.origin]
    if not (differing := [coord for coord in dict.fromkeys(coords) if partner.of(coord) != coord]):
        return
    _move_before(lap, [*differing, *map(partner.of, differing)])
    with before(lap):
        equal = [arith.cmpi(arith.CmpIPredicate.eq, coord, partner.of(coord)) for coord in differing]
        paired = AcquireOp(lap.pipe, functools.reduce(arith.andi, equal))
    lap.result.replace_all_uses_with(paired.result)
    lap.erase()
    if isinstance(loop := paired.parent.opview, scf.ForOp):
        _lift_out(loop, paired.shared)


def _move_before(lap: AcquireOp, positions: list[ir.Value]) -> None:
    """They come from scalars and constant memory, and so need not wait for their stage."""
    ops, needed = list(lap.operation.block), Slice([]).with_values(positions).ops
    for op in ops[ops.index(lap) :]:
        if op in needed:
            op.move_before(lap)


def _lift_out(loop: scf.ForOp, value: ir.Value) -> None:
    """What of `value` is the same in every trip. LLVM would leave a division that it cannot show to be safe."""
    needed = Slice([]).with_values([value]).ops
    for op in [op for op in loop.body if op in needed]:
        if effect_of(op) == Effect.NONE and not len(op.regions) and loop.body not in map(block_of, op.operands):
            op.move_before(loop)
