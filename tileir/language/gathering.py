"""Operations that take a tile's elements as indices."""

from __future__ import annotations

from typing import Any

from tileir import dtypes
from tileir.errors import CompileError
from tileir.language import rearrange, unsettled
from tileir.language import tile as tiles
from tileir.language.lazy import dialect
from tileir.language.tracing import build


def _integers(value: Any, what: str) -> tiles.Tile:
    tile = tiles.as_tile(value, what)
    if not tile.dtype.is_integer:
        raise CompileError(f"{what} must be of integers, not {tiles.describe(value)}. Convert it with astype.")
    return tile


def take_along_axis(x: Any, indices: Any, axis: int | None = -1) -> tiles.Tile:
    """The elements of `x` at `indices` along `axis`. The other axes broadcast.

    An index outside the axis, as a negative one is, reads 0. With `axis=None`, `x` is flattened first.
    """
    tile, places = tiles.as_tile(x, "take_along_axis"), _integers(indices, "take_along_axis: `indices`")
    if unsettled.is_unsettled(tile):
        return unsettled.computed(lambda part: take_along_axis(part, places, axis), tile)
    if axis is None:
        tile, axis = tile.reshape(-1), 0
    axis = rearrange.normal_axis(axis, tile.ndim, "take_along_axis")
    pairs = [pair for other, pair in enumerate(zip(tile.shape, places.shape)) if other != axis]
    if places.ndim != tile.ndim or any(a != b and 1 not in (a, b) for a, b in pairs):
        raise CompileError(
            f"take_along_axis: the tile has shape {tile.shape} and the indices {places.shape}. They need one rank, "
            f"and must broadcast together on every axis but {axis}."
        )
    extents = [max(pair) for pair in pairs]
    shape = tiles.tile_shape([*extents[:axis], places.shape[axis], *extents[axis:]], "take_along_axis")
    kind = dialect.tile_type(shape, tile.dtype)
    made = build(dialect.gather, kind, tile._use(), tiles.operand(places, dtypes.i64, shape), axis)
    return tiles.Tile(made, tile.dtype, shape)


def take_one(tile: tiles.Tile, index: tiles.Tile, axis: int) -> tiles.Tile:
    """What a run-time `index` picks from `axis`, which stays with extent 1."""
    if index.shape or not index.dtype.is_integer:
        remedy = " Use ti.take_along_axis." if index.dtype.is_integer else " Use ti.where, or astype."
        raise CompileError(f"a tile's index must be an integer scalar, not {tiles.describe(index)}.{remedy}")
    return take_along_axis(tile, index.reshape((1,) * tile.ndim), axis)


def bincount(x: Any, bins: int) -> tiles.Tile:
    """How many elements of `x` equal each of `range(bins)`, as i64. Other elements are not counted."""
    tile = tiles.as_tile(x, "bincount")
    tile = tile if tile.dtype == dtypes.bool else _integers(x, "bincount: `x`")
    if (count := tiles.static_int(bins, "bincount: `bins`")) < 1:
        raise CompileError(f"bincount: `bins` is {count}, and must be at least 1")
    shape = tiles.tile_shape(count, "bincount")
    values = tiles.operand(tile, dtypes.i64 if tile.dtype.bits == 64 else dtypes.i32, tile.shape or (1,))
    counts = build(dialect.bincount, dialect.tile_type(shape, dtypes.i32), values)
    return tiles.Tile(counts, dtypes.i32, shape).astype(dtypes.i64)
