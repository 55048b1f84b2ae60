from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mlir import ir
from mlir.dialects import arith, func, math, scf

from tileir import dialect as tile
from tileir import targets
from tileir.algebra.expr import axes_of, maximum
from tileir.analysis import arena
from tileir.analysis.indices import Indices
from tileir.dialect import functions
from tileir.dialect.arithmetic_ops import ExpOp
from tileir.dialect.builders import clone_with, index, inside
from tileir.dialect.declaration import Effect
from tileir.dialect.folded_ops import AsyncCopyOp, LoadOp, StoreOp, TmaLoadOp, TmaStoreOp, WarpStoreWaitOp
from tileir.dialect.pipe_ops import LagOp, StageOp, TileIdOp
from tileir.dialect.remarks import give_up
from tileir.dialect.structure import (
    Slice,
    after,
    before,
    block_of,
    effect_of,
    erase_dead_ops,
    has_signed_index,
    ops_of,
    walks_tiles,
    zero,
)
from tileir.dialect.tile_ops import SliceOp
from tileir.dialect.types import bool_type, element_of, is_tile, shape_of, tile_type
from tileir.dialect.verifier import walk
from tileir.dialect.wgmma_ops import AccumulatedOp, AccumulatorOp, MmaOp, NewAccumulatorOp
from tileir.passes.base import Pass
from tileir.passes.index_builder import Builder
from tileir.passes.memory.accesses import store_shared
from tileir.passes.pieces import Remade, can_remake

_NO_ROOM = "no registers are left to hold the result under the next tile's dots; use a narrower tile"
_MIXED = "it cannot wait for the next tile's dots; make it element by element, at a position that follows from the ids"
_ALSO_READ = "the kernel also reads that array; write the result to another one"
_OTHER_REGISTERS = 40
_PIECE_COLUMNS, _SLOW_PIECE_COLUMNS = 32, 16  # a piece should take no longer than the ring can run ahead
_SLOW_OPS = (ExpOp, arith.DivFOp, math.ErfOp, math.TanhOp, math.SinOp, math.CosOp, math.LogOp, math.ExpOp)


class _Chunk(NamedTuple):
    """Some columns of a result, on their way through shared memory."""

    wait: WarpStoreWaitOp
    staging: StoreOp
    copy: TmaStoreOp

    @property
    def columns(self) -> SliceOp:
        return self.staging.value.owner

    def pieces(self, most_columns: int) -> range:
        """The first column of each part that is made in one go."""
        first, width = self.columns.starts[1], shape_of(self.columns.result_type)[1]
        return range(first, first + width, min(width, most_columns))


@dataclass(frozen=True)
class DeferStores(Pass, name="tile-defer-stores"):
    """Keep a tile's last accumulators in spare registers, and finish and store them under the next tile's dots.

    Otherwise the tensor cores idle while the result is made, and while all blocks wait to write theirs at once.
    """

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        schedule, accumulators = functions.schedule_of(kernel), ops_of(kernel, NewAccumulatorOp)
        if len(accumulators) != 1 or schedule.blocks_per_sm > 1 or functions.hand_schedule_of(kernel):
            return
        tiles = accumulators[0].parent.opview  # a persistent block's loop, or one of the user's
        if not schedule.producer_warps or not _is_plain_loop(tiles):
            return
        indices = Indices(kernel)
        dots = next((loop for loop in tiles.body if _keeps_multiplying(loop, indices)), None)
        reads = [op for op in tiles.body if isinstance(op, AccumulatedOp)]
        if dots is None or not reads or reads[-1].is_before_in_block(dots):
            return
        acc = reads[-1].result
        room = schedule.consumer_registers - _OTHER_REGISTERS - _registers(acc, schedule.warps)
        chunks: list[_Chunk] = []
        for chunk in _last_chunks(tiles):
            room -= _registers(chunk.staging.value, schedule.warps)
            if obstacle := _NO_ROOM if room < 0 else _obstacle(chunk, acc, tiles, indices):
                if not chunks:
                    give_up(chunk.copy, f"the tensor cores idle during this store, as {obstacle}")
                break
            chunks.insert(0, chunk)
        if chunks:
            _defer(chunks, acc, tiles, dots, indices)
            erase_dead_ops(kernel)


def _obstacle(chunk: _Chunk, acc: ir.Value, tiles: scf.ForOp, indices: Indices) -> str:
    if _is_read(chunk.copy.array, indices):
        return _ALSO_READ
    return "" if _is_elementwise_result(chunk, acc, tiles, indices) else _MIXED


def _registers(acc: ir.Value, warps: int) -> int:
    rows, columns = shape_of(acc.type)
    return rows * columns // (warps * targets.WARP)


def _is_plain_loop(op: ir.OpView) -> bool:
    return isinstance(op, scf.ForOp) and not len(op.results) and has_signed_index(op)


def _keeps_multiplying(loop: ir.OpView, indices: Indices) -> bool:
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


def _ids(tiles: scf.ForOp) -> list[ir.Value]:
    """What tells one trip's tile from another's."""
    if walks_tiles(tiles):
        return [op.result for op in tiles.body if isinstance(op, TileIdOp)]
    return [tiles.induction_variable]


def _is_read(array: ir.Value, indices: Indices) -> bool:
    """Then the store must stay in its own tile, behind the reads."""
    read = (
        op.array for op in ops_of(indices.kernel, (LoadOp, AsyncCopyOp, TmaLoadOp)) if indices.is_argument(op.array)
    )
    return any(indices.facts(other).alias_group == indices.facts(array).alias_group for other in read)


def _last_chunks(tiles: scf.ForOp) -> list[_Chunk]:
    """Those after which a tile does nothing else, from the last one back."""
    effects, chunks = [op for op in tiles.body if effect_of(op) == Effect.WRITE or len(op.regions)], []
    while len(effects) >= 3 and all(map(isinstance, effects[-3:], (WarpStoreWaitOp, StoreOp, TmaStoreOp))):
        chunk, effects = _Chunk(*effects[-3:]), effects[:-3]
        if not (arena.is_by_warps(chunk.copy.buffer) and isinstance(chunk.columns, SliceOp)):
            break
        chunks.append(chunk)
    return chunks


def _sources(chunk: _Chunk, acc: ir.Value, tiles: scf.ForOp) -> list[ir.OpView | ir.Block]:
    """What makes the chunk and its place from the accumulators, the tile's ids and scalars that all tiles share."""
    pending, seen, sources = [chunk.columns.value, *chunk.copy.origin], {acc, *_ids(tiles)}, []
    while pending:
        if (value := pending.pop()) not in seen and (block_of(value) == tiles.body or is_tile(value.type)):
            seen.add(value)
            sources.append(op := value.owner)
            pending += [] if isinstance(op, ir.Block) else op.operands
    return sources


def _is_elementwise_result(chunk: _Chunk, acc: ir.Value, tiles: scf.ForOp, indices: Indices) -> bool:
    """Whether each element of the chunk can be made later from its own sum."""
    sources, shape = _sources(chunk, acc, tiles), shape_of(acc.type)
    if shape_of(chunk.columns.value.type) != shape or not all(can_remake(op, indices) for op in sources):
        return False
    return all(shape_of(op.result.type) == shape for op in sources if acc in op.operands)


def _defer(chunks: list[_Chunk], acc: ir.Value, tiles: scf.ForOp, dots: scf.ForOp, indices: Indices) -> None:
    """The loop over tiles comes to carry whether it holds a tile, its accumulator piece by piece, and its ids."""
    is_slow = any(isinstance(op, _SLOW_OPS) for op in _sources(chunks[0], acc, tiles))
    width, ids = _SLOW_PIECE_COLUMNS if is_slow else _PIECE_COLUMNS, _ids(tiles)
    pieces = [(chunk, start) for chunk in chunks for start in chunk.pieces(width)]
    kinds = [tile_type((shape_of(acc.type)[0], chunk.pieces(width).step), element_of(acc.type)) for chunk, _ in pieces]

    def store(which: int, held: Sequence[ir.Value]) -> None:
        chunk, start = pieces[which]
        starts = chunk.pieces(width)
        with chunk.copy.location:
            earlier = [TileIdOp(id).result if walks_tiles(tiles) else id for id in held[len(pieces) :]]
            piece = Remade(tiles.body, dict(zip(ids, earlier)) | {acc: held[which]}, start, starts.step)
            value = piece.of(chunk.columns.value, 1)
            if start == starts[0]:
                WarpStoreWaitOp(pending=chunk.wait.pending)
            rows, columns = axes_of(shape_of(value.type))
            store_shared(indices, chunk.copy.buffer, value, [rows, columns + (start - starts[0])])
            if start == starts[-1]:
                clone_with(chunk.copy, [piece.of(operand, None) for operand in chunk.copy.operands], [])

    with before(tiles):
        loop = scf.ForOp(*tiles.operands, [zero(kind) for kind in (bool_type(), *kinds, *(id.type for id in ids))])
    with after(loop), inside(scf.IfOp(loop.results[0]).then_block):
        for which in range(len(pieces)):
            store(which, list(loop.results)[1:])

    is_holding, *held = loop.inner_iter_args
    unneeded = _unneeded_until_after(dots)
    late_ids = [id for id in ids if id.owner in unneeded and not _takes_a_branch(id)]
    stretches = _cut(dots, len(pieces) + 2, is_holding, len(late_ids), indices)
    with ir.InsertionPoint(stretches.body), dots.location:
        with inside(scf.IfOp(_is_before_trip(stretches, len(pieces))).then_block):
            _in_each_trip(stretches, range(len(pieces)), lambda which: store(which, held))
        _work_out(late_ids, _is_trip(stretches, len(pieces)), stretches)
    with ir.InsertionPoint(loop.body), tiles.location:
        kept = [tile.slice(kind, acc, (0, start), (1, 1)) for kind, (_, start) in zip(kinds, pieces)]
        scf.YieldOp([arith.constant(bool_type(), 1), *kept, *ids])
    for op in itertools.chain(*chunks):
        op.erase()
    for id, found in zip(late_ids, stretches.results):
        id.owner.value = found
    for op in unneeded:
        op.move_after(stretches)
    for op in list(tiles.body)[:-1]:
        op.move_before(kept[0].owner)
    tiles.induction_variable.replace_all_uses_with(loop.induction_variable)
    _start_early(list(loop.body)[list(loop.body).index(stretches) + 1 : -1], indices)


def _takes_a_branch(id: ir.Value) -> bool:
    return any(isinstance(op, scf.IfOp) and len(op.results) for op in Slice([id.owner]).ops)


def _unneeded_until_after(loop: scf.ForOp) -> list[ir.OpView]:
    """The ops before `loop` in its block that could as well follow it, from the last one back."""
    ops, unneeded = list(loop.operation.block), []
    needed: set[ir.OpView | ir.Block] = set()
    for op in reversed(ops[: ops.index(loop) + 1]):
        if op in needed or effect_of(op) != Effect.NONE or len(op.regions):
            needed.update(value.owner for inner in (op, *walk(op)) for value in inner.operands)
        else:
            unneeded.append(op)
    return unneeded


def _cut(loop: scf.ForOp, count: int, is_holding: ir.Value, carried_indices: int, indices: Indices) -> scf.ForOp:
    """Put the loop in a new one, each of whose `count` trips runs one stretch of it. The new body is left open.

    A warp is let go only as its last dot starts, so it takes another warpgroup to keep the tensor cores busy.
    One that lags has its gaps half a stretch from the other's. A block with nothing to store skips to the last two.
    """
    first, end, step = (indices[value] for value in loop.operands)
    trips = maximum(end - first, 0) // (step * count)
    with before(loop):
        skipped = Builder(indices).integer((1 - indices[is_holding]) * (count - 2))
        stretches = scf.ForOp(skipped, index(count), index(1), [index(0)] * carried_indices)
    with ir.InsertionPoint(stretches.body), loop.location:
        build = Builder(indices)
        done = trips * indices[stretches.induction_variable] - trips // 2 * indices[LagOp().result]
        own, following = (build.integer(first + trip * step) for trip in (done, done + trips))
        is_first = arith.cmpi(arith.CmpIPredicate.eq, stretches.induction_variable, skipped)
        start = arith.select(is_first, loop.operands[0], own)
        stop = arith.select(_is_trip(stretches, count - 1), loop.operands[1], following)
    loop.operands[0], loop.operands[1] = start, stop
    loop.move_after(stop.owner)
    return stretches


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


def _work_out(ids: list[ir.Value], condition: ir.Value, loop: scf.ForOp) -> None:
    """End the loop's body. It carries the ids out from the trip in which `condition` holds."""
    choice = scf.IfOp(condition, [id.type for id in ids], has_else=True)
    with ir.InsertionPoint(choice.then_block):
        # From a number that is new here, or LLVM would lift the work out of the loop.
        number = loop.parent.opview.induction_variable
        again = Remade(loop.operation.block, {number: TileIdOp(number, pinned=True).result})
        scf.YieldOp([again.of(id, None) for id in ids])
    with ir.InsertionPoint(choice.else_block):
        scf.YieldOp(list(loop.inner_iter_args))
    scf.YieldOp(list(choice.results))


def _start_early(ops: list[ir.OpView], indices: Indices) -> None:
    """Move what needs no accumulators, such as the load of a bias, ahead of the wait for the last dot."""
    wait, *later = ops[next(number for number, op in enumerate(ops) if isinstance(op, AccumulatedOp)) :]
    behind = {wait}
    for op in later:
        is_free = effect_of(op) == Effect.NONE or (isinstance(op, LoadOp) and indices.is_constant_memory(op.array))
        if is_free and not len(op.regions) and not any(value.owner in behind for value in op.operands):
            op.move_before(wait)
        else:
            behind.add(op)
