from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from mlir import ir
from mlir.dialects import arith, func, scf, ub

from tileir import dialect as tile
from tileir.algebra.expr import axes_of
from tileir.analysis import arena
from tileir.analysis.indices import Indices
from tileir.analysis.workload import only_multiplies
from tileir.dialect import functions
from tileir.dialect.builders import clone_with, inside
from tileir.dialect.checker_ops import NoteBlockOp
from tileir.dialect.declaration import Effect, source_line
from tileir.dialect.folded_ops import OF_AN_EARLIER_BLOCK, LoadOp, SyncOp, TmaStoreOp, WarpStoreWaitOp
from tileir.dialect.pipe_ops import TileIdOp
from tileir.dialect.remarks import give_up
from tileir.dialect.structure import (
    LOOPS,
    after,
    ancestor_in,
    before,
    effect_of,
    erase_dead_ops,
    innermost_loop,
    ops_of,
    terminator,
    zero,
)
from tileir.dialect.types import bool_type, shape_of
from tileir.dialect.wgmma_ops import AccumulatedOp, NewAccumulatorOp
from tileir.passes.base import Pass
from tileir.passes.memory.accesses import store_shared
from tileir.passes.pieces import Remade
from tileir.passes.schedule.addends import load_in_gaps
from tileir.passes.schedule.carrying import carry_through, hand_on
from tileir.passes.schedule.deferral import Deferral, plan_deferral
from tileir.passes.schedule.stretches import cut_in_a_loop, cut_in_line, unneeded_until_after


@dataclass(frozen=True)
class DeferStores(Pass, name="tile-defer-stores"):
    """Keep a tile's last sums, or its result, in spare registers, and store them under the next tile's dots.

    Otherwise the tensor cores idle while the result is made, and while all blocks wait to write theirs at once.
    """

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        schedule, accumulators = functions.schedule_of(kernel), ops_of(kernel, NewAccumulatorOp)
        if schedule.blocks_per_sm > 1 or functions.hand_schedule_of(kernel):
            return
        if len(accumulators) != 1:
            return _explain_first_trip(kernel, accumulators)
        tiles = innermost_loop(accumulators[0])  # a persistent block's, or one of the user's
        if not schedule.producer_warps or tiles is None:
            return
        if not (stores := [op for op in ops_of(tiles, TmaStoreOp) if arena.is_by_warps(op.buffer)]):
            return
        indices = Indices(kernel)
        plan = plan_deferral(tiles, stores[-1], indices)
        if not isinstance(plan, str):
            _defer(plan, indices)
            erase_dead_ops(kernel)
        elif only_multiplies(kernel):
            give_up(stores[-1], f"the tensor cores idle during this store, as {plan}")


def _explain_first_trip(kernel: func.FuncOp, accumulators: Sequence[NewAccumulatorOp]) -> None:
    """Tracing writes out the first trip of a `while True`, so that its product is there twice."""
    if len(accumulators) != 2 or len(set(map(source_line, accumulators))) > 1 or not only_multiplies(kernel):
        return
    first, loop = map(innermost_loop, accumulators)
    if isinstance(loop, scf.WhileOp) and first != loop and (stores := ops_of(loop, TmaStoreOp)):
        give_up(
            stores[-1],
            "the tensor cores idle during this store, as its product is also made before the `while`. "
            "If that is the first trip of a `while True`, test for the end in the `while` itself",
        )


def _defer(plan: Deferral, indices: Indices) -> None:
    """The loops over tiles come to carry whether they hold a tile, that tile piece by piece, and its scalars."""
    tiles, dots, pieces = plan.end.tiles, plan.dots, plan.pieces
    if plan.needs_fence:
        with before(pieces[0].chunk.wait):
            SyncOp("all")
    kinds = [bool_type(), *(piece.type for piece in pieces), *(scalar.type for scalar in plan.scalars)]
    # Stand-ins for what is held as the dots start, and after the last tile, until the loops come to carry it.
    with before(plan.end.blocks[plan.depth].operations[0]):
        is_holding, *held = entering = [ub.poison(kind) for kind in kinds]
    with after(plan.end.outermost):
        leaving = [ub.poison(kind) for kind in kinds]
        with inside(scf.IfOp(leaving[0]).then_block):
            for number in range(len(pieces)):
                _store(number, leaving[1:], plan, indices)

    def store_in_gap(number: int) -> None:
        _store(number, held, plan, indices)
        for note in plan.notes:
            NoteBlockOp(note.ids)

    if plan.addends:
        # Halves that were widened before the wait for the last dot would take twice the registers.
        for place in (dots, ancestor_in(dots.operation.block, plan.read)):
            for op in unneeded_until_after(place, plan.addends):
                op.move_after(place)
        stretches = cut_in_line(dots, len(pieces), indices)
        for number, stretch in enumerate(stretches):
            with after(stretch), inside(scf.IfOp(is_holding).then_block):
                store_in_gap(number)
        load_in_gaps(plan.addends, stretches, dots, tiles)
    else:
        cut_in_a_loop(dots, tiles, len(pieces), is_holding, store_in_gap, indices)
    ops = list(dots_block := plan.end.blocks[plan.depth])
    _start_early(ops[ops.index(ancestor_in(dots_block, dots)) + 1 : -1], indices)
    _hand_on(plan, entering, leaving)


def _store(number: int, held: Sequence[ir.Value], plan: Deferral, indices: Indices) -> None:
    """One piece of an earlier tile."""
    chunk, source, start, starts = plan.pieces[number]
    with chunk.copy.location:
        given = {
            old: TileIdOp(new).result if isinstance(old.owner, TileIdOp) else new
            for old, new in zip(plan.scalars, held[len(plan.pieces) :])
        }
        piece = Remade(plan.end.blocks, given | {source: held[number]}, start, starts.step)
        for note in plan.notes:
            NoteBlockOp([piece.of(id, None) for id in note.ids])
        value = piece.of(chunk.result, 1)
        if start == starts[0]:
            WarpStoreWaitOp(pending=chunk.wait.pending)
        rows, columns = axes_of(shape_of(value.type))
        store_shared(indices, chunk.copy.buffer, value, [rows, columns + (start - starts[0])])
        if start == starts[-1]:
            copy = clone_with(chunk.copy, [piece.of(operand, None) for operand in chunk.copy.operands], [])
            if plan.is_unordered:
                copy.attributes[OF_AN_EARLIER_BLOCK] = ir.UnitAttr.get()


def _hand_on(plan: Deferral, entering: list[ir.Value], leaving: list[ir.Value]) -> None:
    """End a tile by handing it to the next one, in place of storing it."""
    blocks = plan.end.blocks
    with ir.InsertionPoint(terminator(blocks[0])), plan.end.tiles.location:
        kept = [tile.slice(piece.type, piece.source, (0, piece.start), (1, 1)) for piece in plan.pieces]
        handed = [arith.constant(bool_type(), 1), *kept, *plan.scalars]
    for op in itertools.chain(*dict.fromkeys(piece.chunk for piece in plan.pieces)):
        op.erase()
    with before(plan.end.outermost):
        held = [zero(value.type) for value in handed]
    outer = None
    for depth, block in reversed(list(enumerate(blocks))):
        place = [inner for region in block.owner.regions for inner in region.blocks].index(block)
        # A trip that skips the dots still holds the tile before. One that skips only the store holds none.
        with before(block.owner):
            control = carry_through(block.owner, held if depth >= plan.depth else [zero(x.type) for x in held])
        results = list(control.results)[-len(held) :]
        if outer is None:
            _replace(leaving, results)
        else:
            hand_on(outer, results)
        outer = control.regions[place].blocks[0]
        if isinstance(control, LOOPS):
            held = list(outer.arguments)[-len(held) :]
        if depth == plan.depth:
            _replace(entering, held)
    hand_on(outer, handed)


def _replace(stand_ins: list[ir.Value], values: list[ir.Value]) -> None:
    for stand_in, value in zip(stand_ins, values):
        stand_in.replace_all_uses_with(value)


def _start_early(ops: list[ir.OpView], indices: Indices) -> None:
    """Move what needs no accumulators, such as the load of a bias, ahead of the wait for the last dot."""
    if not (reads := [op for op in ops if isinstance(op, AccumulatedOp)]):
        return
    wait, *later = ops[ops.index(reads[0]) :]
    behind = {wait}
    for op in later:
        is_free = effect_of(op) == Effect.NONE or (isinstance(op, LoadOp) and indices.is_constant_memory(op.array))
        if is_free and not len(op.regions) and not any(value.owner in behind for value in op.operands):
            op.move_before(wait)
        else:
            behind.add(op)
