"""Cuts a loop of dots into stretches, so that its warps can do other work in the gaps.

A warp is let go only as its last dot starts, so it takes another warpgroup to keep the tensor cores busy. One that lags
has its gaps half a stretch from the other's.
"""

from __future__ import annotations

from collections.abc import Callable, Collection

from mlir import ir
from mlir.dialects import arith, scf

from tileir.algebra.expr import Expr, maximum
from tileir.analysis.indices import Indices
from tileir.dialect.builders import index, inside, unroll
from tileir.dialect.declaration import Effect
from tileir.dialect.pipe_ops import LagOp, StageOp, TileIdOp
from tileir.dialect.structure import LOOPS, Slice, before, block_of, effect_of, has_signed_index, ops_of
from tileir.dialect.verifier import walk
from tileir.dialect.wgmma_ops import AccumulatorOp, MmaOp
from tileir.passes.index_builder import Builder
from tileir.passes.pieces import Remade


def _is_plain_loop(op: ir.OpView) -> bool:
    return isinstance(op, scf.ForOp) and not len(op.results) and has_signed_index(op)


def keeps_multiplying(loop: ir.OpView, indices: Indices) -> bool:
    """Whether this loop leaves a dot running between its trips, and can be cut into several."""
    uses = ops_of(loop, AccumulatorOp)
    if not (_is_plain_loop(loop) and uses and all(map(_may_run_on, uses))):
        return False
    first, end, step = (indices[value] for value in loop.operands)
    return (end - first).exact and 0 < (step.constant or 0) < 2**32


def _may_run_on(op: AccumulatorOp) -> bool:
    """Whether it is a dot whose operands the next trip leaves alone."""
    if not isinstance(op, MmaOp):
        return False
    fresh = [operand.owner for operand in (op.a, op.b) if block_of(operand) == op.operation.block]
    return all(isinstance(stage, StageOp) and stage.pipe.owner.stages > 1 for stage in fresh)


def takes_from_threads(dot: MmaOp) -> bool:
    """Whether each trip makes one of its operands, where it could have come in a stage."""
    return any(block_of(x) == dot.operation.block and not isinstance(x.owner, StageOp) for x in (dot.a, dot.b))


def unneeded_until_after(place: ir.OpView, loads: Collection[ir.OpView] = ()) -> list[ir.OpView]:
    """The ops before `place` in its block that could as well follow it, from the last one back. `loads` may move."""
    ops, unneeded = list(place.operation.block), []
    needed: set[ir.OpView | ir.Block] = set()
    for op in reversed(ops[: ops.index(place) + 1]):
        if op in needed or (effect_of(op) != Effect.NONE and op not in loads) or len(op.regions):
            needed.update(value.owner for inner in (op, *walk(op)) for value in inner.operands)
        else:
            unneeded.append(op)
    return unneeded


def cut_in_line(loop: scf.ForOp, gaps: int, indices: Indices) -> list[scf.ForOp]:
    """Put a copy of the loop before each gap, and give them. What one gap makes can then be used after the others."""
    _keep_rolled(loop)
    with before(loop):
        lag, build = indices[LagOp().result], Builder(indices)
        ends = [build.integer(_start_of(Expr.of(gap + 1), gaps + 1, lag, loop, indices)) for gap in range(gaps)]
        stretches = []
        for end in ends:
            stretches.append(stretch := loop.operation.clone().opview)
            stretch.operands[1] = loop.operands[0] = end
    return stretches


def cut_in_a_loop(
    loop: scf.ForOp, tiles: scf.ForOp, gaps: int, has_work: ir.Value, work: Callable[[int], None], indices: Indices
) -> None:
    """Put the loop in a new one, each of whose trips runs one stretch, and then the `work` of one gap.

    A further gap works out the ids that the dots do not need. Without `has_work` a block skips to that one.
    """
    _keep_rolled(loop)
    unneeded = unneeded_until_after(loop)
    late_ids = [op.result for op in reversed(unneeded) if isinstance(op, TileIdOp) and not _takes_a_branch(op)]
    with before(loop):
        skipped = Builder(indices).integer((1 - indices[has_work]) * gaps)
        stretches = scf.ForOp(skipped, index(gaps + 2), index(1), [index(0)] * len(late_ids))
    with ir.InsertionPoint(stretches.body), loop.location:
        build, number, lag = Builder(indices), indices[stretches.induction_variable], indices[LagOp().result]
        own, following = (build.integer(_start_of(n, gaps + 2, lag, loop, indices)) for n in (number, number + 1))
        is_first = arith.cmpi(arith.CmpIPredicate.eq, stretches.induction_variable, skipped)
        start = arith.select(is_first, loop.operands[0], own)
        stop = arith.select(_is_trip(stretches, gaps + 1), loop.operands[1], following)
        loop.operands[0], loop.operands[1] = start, stop
        loop.move_after(stop.owner)
        with inside(scf.IfOp(_is_before_trip(stretches, gaps)).then_block):
            _in_each_trip(stretches, range(gaps), work)
        scf.YieldOp(_worked_out(late_ids, tiles, _is_trip(stretches, gaps), stretches) if late_ids else [])
    for id, found in zip(late_ids, stretches.results):
        id.owner.value = found
    for op in unneeded:
        op.move_after(stretches)


def _keep_rolled(loop: scf.ForOp) -> None:
    """LLVM would copy each stretch's first trip, which gains nothing and makes the compile a quarter longer."""
    unroll(loop, 1)


def _start_of(stretch: Expr, count: int, lag: Expr, loop: scf.ForOp, indices: Indices) -> Expr:
    """For all but the first of `count`. The last one takes the trips that are left over."""
    first, end, step = (indices[value] for value in loop.operands)
    trips = maximum(end - first, 0) // (step * count)
    if ops_of(loop, LOOPS):  # whose few, long trips may not give every stretch one
        return first + (maximum(end - first, 0) // step * (2 * stretch - lag) // (2 * count)) * step
    return first + (trips * stretch - trips // 2 * lag) * step


def _takes_a_branch(id: TileIdOp) -> bool:
    return any(isinstance(op, scf.IfOp) and len(op.results) for op in Slice([id]).ops)


def _is_trip(loop: scf.ForOp, number: int) -> ir.Value:
    return arith.cmpi(arith.CmpIPredicate.eq, loop.induction_variable, index(number))


def _is_before_trip(loop: scf.ForOp, number: int) -> ir.Value:
    return arith.cmpi(arith.CmpIPredicate.slt, loop.induction_variable, index(number))


def _in_each_trip(loop: scf.ForOp, numbers: range, build: Callable[[int], None]) -> None:
    """By halving, as a branch that skips one costs a warp tens of cycles."""
    if len(numbers) == 1:
        build(numbers[0])
        return
    half = len(numbers) // 2
    choice = scf.IfOp(_is_before_trip(loop, numbers[half]), has_else=True)
    for block, part in (choice.then_block, numbers[:half]), (choice.else_block, numbers[half:]):
        with inside(block):
            _in_each_trip(loop, part, build)


def _worked_out(ids: list[ir.Value], tiles: scf.ForOp, condition: ir.Value, loop: scf.ForOp) -> list[ir.Value]:
    """What the loop carries: the ids, from the trip on in which `condition` holds."""
    choice = scf.IfOp(condition, [id.type for id in ids], has_else=True)
    with ir.InsertionPoint(choice.then_block):
        # From a number that is new here, or LLVM would lift the work out of the loop.
        number = tiles.induction_variable
        again = Remade([tiles.body], {number: TileIdOp(number, pinned=True).result})
        scf.YieldOp([again.of(id, None) for id in ids])
    with ir.InsertionPoint(choice.else_block):
        scf.YieldOp(list(loop.inner_iter_args))
    return list(choice.results)
