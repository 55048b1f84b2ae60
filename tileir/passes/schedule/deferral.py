"""Decides whether a tile's last store can wait for the next tile's dots, and what must be held until then.

Where each element can be made later from its own sum, the sums are held, and the arithmetic waits too. Otherwise, or
if the tile has addends, the result is finished first. No read then moves past the end of its tile.

Only a store that ends its trip is deferred, so it overtakes nothing of its own tile. Nothing orders the next tile's
accesses against it in a persistent block, whose tiles are different blocks of the grid. The user's loop has an order.
"""

from __future__ import annotations

from math import prod
from typing import NamedTuple

from mlir import ir
from mlir.dialects import arith, math, scf

from tileir import targets
from tileir.analysis import arena
from tileir.analysis.indices import Indices
from tileir.analysis.sums import is_only_added_to
from tileir.dialect import functions
from tileir.dialect.arithmetic_ops import ExpOp
from tileir.dialect.checker_ops import NoteBlockOp
from tileir.dialect.declaration import Effect
from tileir.dialect.folded_ops import OWN_TO_ITS_TRIP, AsyncCopyOp, LoadOp, MemoryOp, TmaLoadOp, TmaOp, TmaStoreOp
from tileir.dialect.pipe_ops import TileIdOp
from tileir.dialect.structure import (
    ancestors,
    block_of,
    effect_of,
    in_producer,
    innermost_loop,
    ops_of,
    users,
    walks_tiles,
)
from tileir.dialect.types import dtype_of, element_of, is_tile, shape_of, tile_type
from tileir.dialect.wgmma_ops import AccumulatedOp, MmaOp
from tileir.passes.pieces import can_remake
from tileir.passes.schedule.addends import addends_of
from tileir.passes.schedule.stretches import keeps_multiplying, takes_from_threads, unneeded_until_after
from tileir.passes.schedule.tile_end import Chunk, TileEnd, tile_end

_NO_ROOM = "no registers are left to hold the result under the next tile's dots; use a narrower tile"
_NOT_LAST = "its tile goes on to other work; make it the last thing that a tile does"
_UNCOUNTED_DOTS = (
    "the loop of dots cannot be cut into stretches; use two stages or more, and a `for` with a constant step that "
    "carries only the sum, has no `break`, and runs whenever the store does"
)
_REWRITTEN_OPERAND = "threads rewrite an operand in every trip; store it in the dot's type, aligned and along K"
_ORDERED = "the next trip may depend on it, through an atomic or a read of that array; give each block one tile"
_OTHER_REGISTERS, _REGISTER_BYTES = 40, 4
_PIECE_COLUMNS, _SLOW_PIECE_COLUMNS = 32, 16  # a piece should take no longer than the ring can run ahead
_SLOW_OPS = (ExpOp, arith.DivFOp, math.ErfOp, math.TanhOp, math.SinOp, math.CosOp, math.LogOp, math.ExpOp)


class HeldPiece(NamedTuple):
    """The columns of `source` that one gap makes a part of `chunk` from. They begin at `start`, one of `starts`."""

    chunk: Chunk
    source: ir.Value
    start: int
    starts: range

    @property
    def type(self) -> ir.Type:
        return tile_type((shape_of(self.source.type)[0], self.starts.step), element_of(self.source.type))


class Deferral(NamedTuple):
    end: TileEnd
    dots: scf.ForOp
    read: AccumulatedOp
    """The last of the sums."""
    depth: int
    """The place of the dots' block among those of `end`."""
    pieces: list[HeldPiece]
    scalars: list[ir.Value]
    notes: list[NoteBlockOp]
    """The one that tells the checker whose tile this is, if any."""
    addends: list[LoadOp]
    is_unordered: bool
    """Whether the next tile is another block of the grid, or has other elements of the array."""
    needs_fence: bool
    """Whether TMA could overtake what threads did to the array earlier in the tile. `tile-insert-barriers` sees to that
    only where tiles have an order."""


def plan_deferral(tiles: ir.OpView, store: TmaStoreOp, indices: Indices) -> Deferral | str:
    """Or why there is none, and the cure."""
    if (end := tile_end(tiles, store)) is None or not end.chunks:
        return _NOT_LAST
    dots = next((op for block in end.blocks for op in block if _is_loop_of_dots(op, tiles, indices)), None)
    reads = [op for op in ops_of(tiles, AccumulatedOp) if op.operation.block in end.blocks]
    if dots is None or not reads or not _follows(reads[-1], dots):
        return _REWRITTEN_OPERAND if any(map(takes_from_threads, ops_of(tiles, MmaOp))) else _UNCOUNTED_DOTS
    is_unordered = walks_tiles(tiles) or all(OWN_TO_ITS_TRIP in chunk.copy.attributes for chunk in end.chunks)
    if _is_ordered(end, is_unordered, indices):
        return _ORDERED
    pieces, addends = _what_to_hold(end, dots, reads[-1].result, indices)
    if not pieces:
        return _NO_ROOM
    notes = [op for op in end.blocks[-1] if isinstance(op, NoteBlockOp)]
    scalars = [op.result for op in end.blocks[-1] if isinstance(op, TileIdOp)]
    for chunk, source, *_ in pieces:
        needed = [chunk.result, *chunk.copy.operands, *(id for note in notes for id in note.ids)]
        scalars += [value for value in end.sources(needed, source, indices).scalars if value not in scalars]
    depth = end.blocks.index(dots.operation.block)
    needs_fence = is_unordered and any(_needs_fence(piece.chunk.copy, indices) for piece in pieces)
    return Deferral(end, dots, reads[-1], depth, pieces, scalars, notes, addends, is_unordered, needs_fence)


def _is_loop_of_dots(op: ir.OpView, tiles: ir.OpView, indices: Indices) -> bool:
    return innermost_loop(op) == tiles and keeps_multiplying(op, indices)


def _what_to_hold(
    end: TileEnd, dots: scf.ForOp, acc: ir.Value, indices: Indices
) -> tuple[list[HeldPiece], list[LoadOp]]:
    """The pieces, and the addends that take over their registers."""
    schedule, last = functions.schedule_of(indices.kernel), end.chunks[0]
    spare = (schedule.consumer_registers - _OTHER_REGISTERS) * schedule.warps * targets.WARP * _REGISTER_BYTES
    room, addends = spare - _size(acc), addends_of(end, dots, indices)
    spills = any(_size(load.result) > room for load in addends)  # already, and more if a result were held as well
    if sum(_size(load.result) for load in addends) > room:
        addends = []
    is_slow = any(isinstance(op, _SLOW_OPS) for op in end.sources([last.result], acc, indices).ops)
    taken = _taken_before(dots, acc, addends)
    if _follows_from_sums(last, acc, end, indices) and (is_slow or not addends) and not taken:
        return _sums(end, acc, _SLOW_PIECE_COLUMNS if is_slow else _PIECE_COLUMNS, room, indices), []
    return [] if spills else _finished(end, room - taken), addends


def _follows(op: ir.OpView, dots: scf.ForOp) -> bool:
    block = dots.operation.block
    return any(outer.operation.block == block and dots.is_before_in_block(outer) for outer in (op, *ancestors(op)))


def _size(value: ir.Value) -> int:
    """In bytes of the block's registers. wgmma leaves a thread two neighbours of a row, which can share one."""
    is_single = isinstance(load := value.owner, LoadOp) and (load.axis != 1 or load.vector == 1)
    return prod(shape_of(value.type)) * max(dtype_of(value.type).itemsize, _REGISTER_BYTES // (1 if is_single else 2))


def _taken_before(dots: scf.ForOp, acc: ir.Value, addends: list[LoadOp]) -> int:
    """The bytes for tiles of the sums' shape that are read or built up before the dots.

    One that is used up by then, as the sums' first value is, needs registers only for the part that is on its way.
    """
    ops, unneeded = list(dots.operation.block), unneeded_until_after(dots, addends)
    fixed = [op for op in ops[: ops.index(dots)] if effect_of(op) != Effect.NONE or len(op.regions)]
    tiles = [value for op in fixed if op not in unneeded for value in op.results if is_tile(value.type)]
    return sum(
        _size(value) // (1 if any(user in unneeded or _follows(user, dots) for user in users(value)) else 4)
        for value in tiles
        if shape_of(value.type) == shape_of(acc.type)
    )


def _follows_from_sums(chunk: Chunk, acc: ir.Value, end: TileEnd, indices: Indices) -> bool:
    """Whether each element of the chunk can be made later from its own sum, and need not be made now."""
    if block_of(chunk.result) != end.blocks[0]:  # as when edge tiles take another path
        return False
    ops, shape = end.sources([chunk.result], acc, indices).ops, shape_of(acc.type)
    if shape_of(chunk.result.type) != shape or not all(can_remake(op, indices) for op in ops):
        return False
    return all(shape_of(op.result.type) == shape for op in ops if acc in op.operands)


def _sums(end: TileEnd, acc: ir.Value, width: int, room: int, indices: Indices) -> list[HeldPiece]:
    pieces: list[HeldPiece] = []
    for chunk in end.chunks:
        room -= prod(shape_of(chunk.columns.result_type)) * _REGISTER_BYTES
        if room < 0 or not _follows_from_sums(chunk, acc, end, indices):
            break
        pieces[:0] = [HeldPiece(chunk, acc, start, chunk.pieces(width)) for start in chunk.pieces(width)]
    return pieces


def _finished(end: TileEnd, room: int) -> list[HeldPiece]:
    pieces: list[HeldPiece] = []
    for chunk in end.chunks:
        if (room := room - _size(chunk.columns.result)) < 0:
            break
        starts = chunk.pieces(shape_of(chunk.result.type)[1])
        pieces.insert(0, HeldPiece(chunk, chunk.result, starts[0], starts))
    return pieces


def _on_its_memory(store: TmaStoreOp, indices: Indices) -> list[ir.OpView]:
    """The accesses, in order."""
    ops: list[ir.OpView] = ops_of(indices.kernel, (MemoryOp, AsyncCopyOp, TmaOp))
    group = indices.facts(store.array).alias_group
    return [op for op in ops if indices.is_argument(op.array) and indices.facts(op.array).alias_group == group]


def _is_ordered(end: TileEnd, is_unordered: bool, indices: Indices) -> bool:
    if any(end.tiles in ancestors(op) for op in indices.ordering_atomics):
        return True
    others = (op for chunk in end.chunks for op in _on_its_memory(chunk.copy, indices))
    reads = [op for op in others if isinstance(op, (LoadOp, AsyncCopyOp, TmaLoadOp))]
    if not walks_tiles(end.tiles) and any(map(in_producer, reads)):
        return True
    return not is_unordered and any(end.outermost in ancestors(op) for op in reads)


def _needs_fence(store: TmaStoreOp, indices: Indices) -> bool:
    """A tile that TMA loads has arrived before its dot, and the warps' own stores are this one's other chunks."""
    ops = _on_its_memory(store, indices)
    return not is_only_added_to(store.array, indices) and not all(
        isinstance(op, TmaLoadOp)
        or (isinstance(op, LoadOp) and op.updated)
        or (isinstance(op, TmaStoreOp) and arena.is_by_warps(op.buffer))
        for op in ops[: ops.index(store)]
    )
