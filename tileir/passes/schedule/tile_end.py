"""How a trip of a loop over tiles ends: the chunks of the result that it stores last, and what makes them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable
from typing import NamedTuple

from mlir import ir
from mlir.dialects import scf

from tileir.analysis import arena
from tileir.analysis.indices import Indices
from tileir.dialect.declaration import Effect
from tileir.dialect.folded_ops import AtomicRmwOp, ReportOp, StoreOp, TmaStoreOp, WarpStoreWaitOp
from tileir.dialect.mailbox_ops import PostOp
from tileir.dialect.structure import (
    LOOPS,
    ancestors,
    block_of,
    effect_of,
    effects_in,
    innermost_loop,
    splits_roles,
    walks_tiles,
)
from tileir.dialect.tile_ops import DivisionOp, ExtractOp, SliceOp
from tileir.dialect.types import ViewType, is_tile, is_view, shape_of
from tileir.passes.pieces import can_remake


class Chunk(NamedTuple):
    """Some columns of a result, on their way through shared memory."""

    wait: WarpStoreWaitOp
    staging: StoreOp
    copy: TmaStoreOp

    @property
    def columns(self) -> SliceOp:
        return self.staging.value.owner

    @property
    def result(self) -> ir.Value:
        return self.columns.value

    def pieces(self, most_columns: int) -> range:
        """The first column of each part that is made in one go."""
        first, width = self.columns.starts[1], shape_of(self.columns.result_type)[1]
        return range(first, first + width, min(width, most_columns))


class Sources(NamedTuple):
    ops: list[ir.OpView | ir.Block]
    scalars: list[ir.Value]
    """Those of this trip that only it knows: its ids and quotients, and what its reads and control flow gave."""


class TileEnd(NamedTuple):
    tiles: ir.OpView
    blocks: list[ir.Block]
    """From the store's, through the branches around it, to the body of `tiles`. Then on to that of the last loop that
    does nothing else, as one over groups does."""
    chunks: list[Chunk]
    """Those after which a trip does nothing else, from the last one back."""

    @property
    def outermost(self) -> ir.OpView:
        return self.blocks[-1].owner

    def sources(self, roots: Iterable[ir.Value], given: ir.Value | None, indices: Indices) -> Sources:
        """What makes `roots` from the tile `given`, and from scalars that all trips share."""
        pending, seen, found = list(roots), {given}, Sources([], [])
        while pending:
            if (value := pending.pop()) in seen or not (is_tile(value.type) or block_of(value) in self.blocks):
                continue
            seen.add(value)
            op, is_scalar = value.owner, not (is_tile(value.type) or is_view(value.type))
            if is_scalar and (isinstance(op, ExtractOp) or _is_slow(op, indices) or not can_remake(op, indices)):
                found.scalars.append(value)
            else:
                found.ops.append(op)
                pending += [] if isinstance(op, ir.Block) else op.operands
        return found


def _is_slow(op: ir.OpView | ir.Block, indices: Indices) -> bool:
    return isinstance(op, DivisionOp) and indices[op.rhs].constant is None


def tile_end(tiles: ir.OpView, store: TmaStoreOp) -> TileEnd | None:
    """If `store` is the last thing that a trip does, in whichever branch."""
    chain = [store, *itertools.takewhile(lambda op: not splits_roles(op), ancestors(store))]
    depth = chain.index(tiles)
    if innermost_loop(store) != tiles or not all(_ends_its_block(op) for op in chain[:depth]):
        return None
    for place, (inner, outer) in enumerate(itertools.pairwise(chain[depth:]), start=depth + 1):
        if walks_tiles(outer) or not _ends_its_block(inner) or len(_effects(inner.operation.block)) > 1:
            break
        depth = place if isinstance(outer, LOOPS) else depth
    blocks = [op.operation.block for op in chain[:depth]]
    return TileEnd(tiles, blocks, _last_chunks(blocks[0]))


def _ends_its_block(op: ir.OpView) -> bool:
    """The test of a `while` must not come between its trips, or hold `op`."""
    if isinstance(loop := op.parent.opview, scf.WhileOp) and _effects(loop.regions[0].blocks[0]):
        return False
    return _effects(op.operation.block)[-1] == op


def _effects(block: ir.Block) -> list[ir.OpView]:
    """The ops that a deferred store may not pass."""
    effects = ((op, effects_in(op) if len(op.regions) else [op] * (effect_of(op) == Effect.WRITE)) for op in block)
    return [op for op, inner in effects if not all(map(_keeps_count, inner))]


def _keeps_count(op: ir.OpView) -> bool:
    """It sets the launch's status, or hands one number on. No TMA store is chosen whose memory it might touch."""
    if isinstance(op, (StoreOp, AtomicRmwOp)):
        is_relaxed = isinstance(op, StoreOp) or op.order == "relaxed"
        return is_relaxed and ViewType.of(op.array).layout is None and math.prod(shape_of(op.value.type)) == 1
    return isinstance(op, ReportOp) or (isinstance(op, PostOp) and op.value is not None)


def _last_chunks(block: ir.Block) -> list[Chunk]:
    effects, chunks = _effects(block), []
    while len(effects) >= 3 and all(map(isinstance, effects[-3:], (WarpStoreWaitOp, StoreOp, TmaStoreOp))):
        chunk, effects = Chunk(*effects[-3:]), effects[:-3]
        if not (arena.is_by_warps(chunk.copy.buffer) and isinstance(chunk.columns, SliceOp)):
            break
        chunks.append(chunk)
    return chunks
