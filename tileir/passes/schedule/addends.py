"""Tiles that meet a dot's result element by element, as a residual does, or the old C of `C += A @ B`.

Each gap between the dots starts the loads of some columns, into the registers that a deferred store has just freed.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from mlir import ir
from mlir.dialects import arith, scf

from tileir import dialect as tile
from tileir.algebra.linear import round_up
from tileir.analysis.indices import Indices
from tileir.dialect.builders import index
from tileir.dialect.folded_ops import AtomicRmwOp, LoadOp, StoreOp, TmaStoreOp
from tileir.dialect.pipe_ops import TileIdOp
from tileir.dialect.structure import Slice, after, before, is_elementwise, ops_of, walks_tiles
from tileir.dialect.types import bool_type, element_of, shape_of, tile_type
from tileir.passes.pieces import Piece, can_remake
from tileir.passes.schedule.stretches import unneeded_until_after
from tileir.passes.schedule.tile_end import TileEnd

_NEIGHBOURS = 2  # that a thread holds of a row. Longer vectors would be shuffled, which waits for them
_LEAST_COLUMNS = 16


def addends_of(end: TileEnd, dots: scf.ForOp, indices: Indices) -> list[LoadOp]:
    """Those of the last store's result that can be loaded anywhere between the dots."""
    branches = end.blocks[: end.blocks.index(dots.operation.block)]
    if not all(_works_either_way(block.owner) for block in branches):
        return []  # LLVM would widen them before the branch that stores, and add them in it, which spills
    made = [end.chunks[0].result.owner]
    for op in made:  # which grows
        if is_elementwise(op):
            made += [owner for owner in dict.fromkeys(value.owner for value in op.operands) if owner not in made]
    loads = [op for op in made if isinstance(op, LoadOp) and _can_move(op, end, dots, indices)]
    unneeded = unneeded_until_after(dots, loads)
    return [op for op in loads if op in unneeded or dots.is_before_in_block(op)]


def _works_either_way(choice: scf.IfOp) -> bool:
    return all(len(region.blocks) and len(region.blocks[0].operations) > 1 for region in choice.regions)


def _can_move(load: LoadOp, end: TileEnd, dots: scf.ForOp, indices: Indices) -> bool:
    if load.operation.block != dots.operation.block or not indices.is_argument(load.array):
        return False
    if load.shifted or load.patches or len({axis for coord in load.coords for axis in indices[coord].axes}) < 2:
        return False
    tiles = end.sources(load.operands, None, indices).ops
    if not all(can_remake(op, indices) for op in (*tiles, *_made_after(dots, [load]))):
        return False
    if any(isinstance(op, LoadOp) and shape_of(op.result_type) == shape_of(load.result_type) for op in tiles):
        return False  # each gap would wait for its positions
    writes: list[ir.OpView] = ops_of(dots.parent.opview, (StoreOp, AtomicRmwOp, TmaStoreOp))
    first = [chunk.copy for chunk in end.chunks if chunk.result == end.chunks[0].result][-1]
    earlier = [op.array for op in writes[: writes.index(first)] if indices.is_argument(op.array)]
    return all(indices.facts(array).alias_group != indices.facts(load.array).alias_group for array in earlier)


def _made_after(dots: scf.ForOp, loads: Sequence[LoadOp]) -> list[ir.OpView]:
    """The ops that follow the dots and that the loads' operands need, in order."""
    needed, ops = Slice([]).with_values(value for load in loads for value in load.operands), list(dots.operation.block)
    return [op for op in ops[ops.index(dots) + 1 :] if op in needed.ops]


def load_in_gaps(loads: Sequence[LoadOp], stretches: Sequence[scf.ForOp], dots: scf.ForOp, tiles: scf.ForOp) -> None:
    """The loads follow `dots`, the last stretch. Their parts are joined where they stand."""
    places = [*stretches[1:], dots]
    with before(places[0]):
        # From a number that is new here, or LLVM would lift the work on the ids to where the tensor cores wait for it.
        number = TileIdOp(tiles.induction_variable, pinned=True).result if walks_tiles(tiles) else None
    for op in _made_after(dots, loads):
        op.move_before(places[0])
        for place, value in enumerate(op.operands):
            if number is not None and value == tiles.induction_variable:
                op.operands[place] = number
    for load in loads:
        load.vector = min(load.vector, _NEIGHBOURS)
        columns, parts = shape_of(load.result_type)[1], []
        width = round_up(-(-columns // len(places)), _LEAST_COLUMNS)
        for start, place in zip(range(0, columns, width), places):
            with ir.InsertionPoint(place), load.location:
                parts.append(Piece(index(start), min(width, columns - start)).of(load.result, 1))
        with after(load):
            whole = _unpacked_here(functools.reduce(_side_by_side, parts))
        load.result.replace_all_uses_with(whole)


def _unpacked_here(value: ir.Value) -> ir.Value:
    """Halves are taken out of their words where a load or a branch gives them, and LLVM widens them there too."""
    choice = scf.IfOp(arith.constant(bool_type(), 1), [value.type], has_else=True)
    for block in (choice.then_block, choice.else_block):
        with ir.InsertionPoint(block):
            scf.YieldOp([value])
    return choice.result


def _side_by_side(left: ir.Value, right: ir.Value) -> ir.Value:
    (rows, first), (_, second) = shape_of(left.type), shape_of(right.type)
    return tile.concatenate(tile_type((rows, first + second), element_of(left.type)), left, right, 1)
