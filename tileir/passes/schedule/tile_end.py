"""How a trip of a loop over tiles ends: the chunks of the result that it stores last, and what makes them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from mlir import ir
from mlir.dialects import scf

from tileir.analysis import arena
from tileir.analysis.indices import Indices
from tileir.dialect.declaration import Effect
from tileir.dialect.folded_ops import ReportOp, StoreOp, TmaStoreOp, WarpStoreWaitOp
from tileir.dialect.structure import block_of, effect_of
from tileir.dialect.tile_ops import DivisionOp, ExtractOp, SliceOp
from tileir.dialect.types import is_tile, is_view, shape_of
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
    tiles: scf.ForOp
    blocks: list[ir.Block]
    """From the store's, through the branches around it, to the body of `tiles`."""
    chunks: list[Chunk]
    """Those after which a trip does nothing else, from the last one back."""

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


def tile_end(tiles: scf.ForOp, store: TmaStoreOp) -> TileEnd | None:
    """If `store` is the last thing that a trip does, in whichever branch."""
    blocks, last = [store.operation.block], store
    while _effects(blocks[-1])[-1] == last:
        if (last := blocks[-1].owner) == tiles:
            return TileEnd(tiles, blocks, _last_chunks(blocks[0]))
        if not isinstance(last, scf.IfOp) or len(last.results):
            break
        blocks.append(last.operation.block)
    return None


def _effects(block: ir.Block) -> list[ir.OpView]:
    """A report only sets the launch's status, so a store may pass it."""
    return [op for op in block if (effect_of(op) == Effect.WRITE or len(op.regions)) and not isinstance(op, ReportOp)]


def _last_chunks(block: ir.Block) -> list[Chunk]:
    effects, chunks = _effects(block), []
    while len(effects) >= 3 and all(map(isinstance, effects[-3:], (WarpStoreWaitOp, StoreOp, TmaStoreOp))):
        chunk, effects = Chunk(*effects[-3:]), effects[:-3]
        if not (arena.is_by_warps(chunk.copy.buffer) and isinstance(chunk.columns, SliceOp)):
            break
        chunks.append(chunk)
    return chunks
