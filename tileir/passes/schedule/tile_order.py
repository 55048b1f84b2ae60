"""Orders in which blocks take the places of the grid. Each gives block ids at the current insertion point."""

from __future__ import annotations

from mlir import ir
from mlir.dialects import arith, scf

from tileir.algebra.expr import Expr, divide, less, maximum, minimum, product
from tileir.analysis.indices import Indices
from tileir.dialect import functions
from tileir.dialect.pipe_ops import TileIdOp
from tileir.dialect.types import index_type
from tileir.passes.index_builder import Builder

_TWO_WAVES = 256  # of blocks that each fill an SM, on a large card


def tile_id(value: Expr, indices: Indices) -> ir.Value:
    return TileIdOp(Builder(indices).integer(value)).result


def in_bands(tile: Expr, band: int, indices: Indices, axis: int = 0) -> list[ir.Value]:
    """`band` places along one of the first two axes at a time, across the whole other, so that operands stay in L2."""
    z, in_plane = _split(tile, indices.grid(0) * indices.grid(1))
    if functions.schedule_of(indices.kernel).pairs_any_grid:  # an idle trip has the number just past the last tile
        z = minimum(z, indices.grid(2) - 1)
    along, across = _cell(in_plane, indices.grid(axis), indices.grid(1 - axis), Expr.of(band), indices)
    x, y = (across, along) if axis else (along, across)
    return [tile_id(id, indices) for id in (x, y, z)]


def longest_first(x: Expr, y: Expr, slope: int, indices: Indices) -> list[ir.Value]:
    """Within bands of about two waves, so that short blocks end the grid, and what a band reads stays in L2."""
    blocks = _TWO_WAVES * functions.schedule_of(indices.kernel).blocks_per_sm
    columns, rows = indices.grid(0), indices.grid(1)
    height = _split(columns + (blocks - 1), columns)[0]
    from_end = tile_id(columns * rows - 1 - x - columns * y, indices)  # so that the last band is a full one
    row, column = _cell(indices[from_end], rows, columns, height, indices)
    return [tile_id(id, indices) for id in (column if slope > 0 else columns - 1 - column, rows - 1 - row)]


def evened_out(tile: Expr, blocks: Expr, slope: int, indices: Indices) -> list[ir.Value]:
    """For persistent blocks whose work rises or falls along the first axis, so that all get about as much.

    Waves come by turns from the grid's start and from its end, so a block's long tile is followed by a short one.
    The two to four waves that remain in the middle are sorted, longest first, and dealt out back and forth.
    """
    total = product(map(indices.grid, range(3)))
    last_wave, wave = (_named(_split(number, blocks)[0], indices) for number in (total - 1, tile))
    block = _named(tile - wave * blocks, indices)
    at_each_end = _named(maximum((last_wave + 1) // 2 - 2, 0) * blocks, indices)
    choice = scf.IfOp(Builder(indices).condition(less(tile, 2 * at_each_end)), [index_type()], has_else=True)
    with ir.InsertionPoint(choice.then_block):
        from_start = wave // 2 * blocks + block
        scf.YieldOp([_where(less(0, wave % 2), total - 1 - from_start, from_start, indices)])
    with ir.InsertionPoint(choice.else_block):
        rank = tile - 2 * at_each_end + (last_wave - wave) % 2 * (blocks - 1 - 2 * block)
        scf.YieldOp([_by_length(_named(rank, indices), at_each_end, total - 2 * at_each_end, slope, indices)])
    row, x = _split(_named(indices[choice.result], indices), indices.grid(0))
    z, y = _split(row, indices.grid(1))
    return [tile_id(id, indices) for id in (x, y, z)]


def _by_length(rank: Expr, first: Expr, count: Expr, slope: int, indices: Indices) -> ir.Value:
    """Of `count` tiles from `first` on: those that make no whole row's worth, and then the rest, longest first."""
    columns = indices.grid(0)
    rows, extra = (_named(part, indices) for part in _split(_named(count, indices), columns))
    place, row = _split(_named(rank - extra, indices), maximum(rows, 1))
    column = columns - 1 - place if slope > 0 else place
    in_row = _split(_named(column + columns - _split(first, columns)[1], indices), columns)[1]
    return _where(less(rank, extra), first + rows * columns + rank, first + row * columns + in_row, indices)


def _named(value: Expr, indices: Indices) -> Expr:
    """A number of tiles, as a value whose range is known, and which later expressions do not spell out again."""
    return indices[TileIdOp(Builder(indices).integer(value), pinned=True).result]


def _where(condition: Expr, a: Expr, b: Expr, indices: Indices) -> ir.Value:
    build = Builder(indices)
    return arith.select(build.condition(condition), build.integer(a), build.integer(b))


def _split(value: Expr, by: Expr) -> tuple[Expr, Expr]:
    return divide(value, by, False, positive=True), divide(value, by, True, positive=True)


def _cell(number: Expr, rows: Expr, columns: Expr, height: Expr, indices: Indices) -> tuple[Expr, Expr]:
    """The row and the column, where cells are numbered down each column of one band of rows after another."""
    build, (band, in_band) = Builder(indices), _split(number, columns * height)
    # Both band heights are known at launch, so neither division is a slow one.
    full_bands, last_height = _split(rows, height)
    is_full = build.condition(less(band, full_bands))
    full, last = _split(in_band, height), _split(in_band, last_height)
    column, row = (build.expr(arith.select(is_full, build.integer(a), build.integer(b))) for a, b in zip(full, last))
    return band * height + row, column
