"""Operations that make tiles, or move their elements about."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from tileir import dtypes
from tileir.dtypes import DType
from tileir.errors import CompileError
from tileir.language import gathering, unsettled
from tileir.language import tile as tiles
from tileir.language.lazy import dialect
from tileir.language.promotion import as_dtype, promote, settled
from tileir.language.tracing import build, refusal


def unpacked(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """Takes `f(1, 2)` and `f((1, 2))` alike."""
    return tiles.as_tuple(arguments[0]) if len(arguments) == 1 else arguments


def normal_axis(axis: object, rank: int, what: str) -> int:
    number = tiles.static_int(axis, f"{what}: the axis")
    if not -rank <= number < rank:
        raise refusal(f"{what}: there is no axis {number} among {rank}")
    return number % rank


def permutation(axes: Sequence[object], rank: int) -> tuple[int, ...]:
    order = tuple(normal_axis(axis, rank, "permute") for axis in axes)
    if sorted(order) != list(range(rank)):
        raise refusal(f"permute: {tuple(axes)} must name each of the {rank} axes once")
    return order


def expanded_index(index: object, rank: int) -> list[Any]:
    """A NumPy index with an entry for each axis, and no ellipsis."""
    entries = list(index) if isinstance(index, tuple) else [index]
    ellipses = [place for place, entry in enumerate(entries) if entry is Ellipsis]
    used = sum(entry is not None and entry is not Ellipsis for entry in entries)
    if len(ellipses) > 1:
        raise refusal(f"slice: an index has at most one `...`, got {len(ellipses)}")
    if used > rank:
        raise refusal(f"slice: {used} indices are too many for rank {rank}")
    place = ellipses[0] if ellipses else len(entries)
    entries[place : place + 1] = [slice(None)] * (rank - used)
    return entries


def _made(builder: Any, shape: tiles.Shape, source: tiles.Tile, *fields: Any) -> tiles.Tile:
    if unsettled.is_unsettled(source):
        return unsettled.computed(lambda part: _made(builder, shape, part, *fields), source)
    value = build(builder, dialect.tile_type(shape, source.dtype), source._use(), *fields)
    return tiles.Tile(value, source.dtype, shape)


def full(shape: Sequence[int] | int, value: Any, dtype: DType | None = None) -> tiles.Tile:
    """A tile that holds `value` everywhere. Without `dtype`, a Python float gives f32 and an int i64."""
    value = tiles.as_value(value, "full")
    dtype = settled(tiles.typed(value)) if dtype is None else as_dtype(dtype, "full")
    return tiles.broadcast(tiles.convert(value, dtype).astype(dtype), tiles.tile_shape(shape, "full"))


def zeros(shape: Sequence[int] | int, dtype: DType = dtypes.f32) -> tiles.Tile:
    return full(tiles.tile_shape(shape, "zeros"), 0, as_dtype(dtype, "zeros"))


def full_like(x: Any, value: Any, dtype: DType | None = None) -> tiles.Tile:
    """A tile of `x`'s shape that holds `value` everywhere. Without `dtype`, it has `x`'s too."""
    model = tiles.as_tile(x, "full_like")
    return full(model.shape, value, settled(tiles.typed(model)) if dtype is None else as_dtype(dtype, "full_like"))


def zeros_like(x: Any, dtype: DType | None = None) -> tiles.Tile:
    return full_like(tiles.as_tile(x, "zeros_like"), 0, None if dtype is None else as_dtype(dtype, "zeros_like"))


def iota(shape: tiles.Shape, axis: int) -> tiles.Tile:
    return tiles.Tile(build(dialect.iota, dialect.tile_type(shape, dtypes.i64), axis), dtypes.i64, shape)


def along(shape: tiles.Shape, axis: int) -> tiles.Tile:
    """The coordinates on `axis`, in a tile that broadcasts to `shape`."""
    return iota(tuple(extent if other == axis else 1 for other, extent in enumerate(shape)), axis)


def arange(start: int, stop: int | None = None, step: int = 1, *, dtype: DType = dtypes.i64) -> tiles.Tile:
    """The integers of `range(start, stop, step)`, whose bounds are known at compile time."""
    given = (0, start, step) if stop is None else (start, stop, step)
    first, end, step = (tiles.static_int(bound, "arange: each bound") for bound in given)
    if step == 0:
        raise CompileError("arange: the step must not be 0")
    shape = tiles.tile_shape(max(-((first - end) // step), 0), "arange")
    return (iota(shape, 0) * step + first).astype(dtype)


def reshape(tile: tiles.Tile, shape: Sequence[Any]) -> tiles.Tile:
    extents = [tiles.static_int(extent, "reshape: each extent of a tile") for extent in shape]
    if extents.count(-1) == 1 and (known := -math.prod(extents)) > 0 and tile.size % known == 0:
        extents[extents.index(-1)] = tile.size // known
    if math.prod(extents) != tile.size:
        raise CompileError(f"reshape: a tile of shape {tile.shape} cannot take the shape {tuple(shape)}")
    new = tiles.tile_shape(extents, "reshape")
    if new == tile.shape or not tile.shape:
        return tiles.broadcast(tile, new)
    return _made(dialect.reshape if new else dialect.extract, new, tile)


def permute(tile: tiles.Tile, axes: Sequence[Any]) -> tiles.Tile:
    order = permutation(axes, tile.ndim)
    if order == tuple(range(tile.ndim)):
        return tile
    return _made(dialect.permute, tuple(tile.shape[axis] for axis in order), tile, order)


def index(tile: tiles.Tile, index: object) -> tiles.Tile:
    kept: list[range] = []
    shape = []
    for entry in expanded_index(index, tile.ndim):
        if entry is None:
            shape.append(1)
            continue
        axis, cells = len(kept), range(tile.shape[len(kept)])
        if isinstance(entry, slice):
            parts = (entry.start, entry.stop, entry.step)
            if any(isinstance(part, tiles.Tile) for part in parts):
                raise CompileError(
                    "a tile's slice needs bounds that are known at compile time. "
                    "Use ti.take_along_axis with `start + ti.arange(extent)`."
                )
            bounds = [None if part is None else tiles.static_int(part, "a tile's slice") for part in parts]
            if bounds[2] == 0 or not cells[slice(*bounds)]:
                raise CompileError(f"the slice {bounds} leaves nothing of axis {axis}, whose extent is {len(cells)}")
            kept.append(cells[slice(*bounds)])
            shape.append(len(kept[-1]))
        elif isinstance(entry, tiles.Tile):
            tile = gathering.take_one(tile, entry, axis)
            kept.append(range(1))
        else:
            cell = tiles.static_int(entry, "a tile's index")
            if not -len(cells) <= cell < len(cells):
                raise CompileError(f"the index {cell} is outside axis {axis}, whose extent is {len(cells)}")
            kept.append(range(cells[cell], cells[cell] + 1))
    if kept != [range(extent) for extent in tile.shape]:
        starts, steps = tuple(r.start for r in kept), tuple(r.step if len(r) > 1 else 1 for r in kept)
        tile = _made(dialect.slice, tuple(map(len, kept)), tile, starts, steps)
    return reshape(tile, shape)


def _parts(values: Sequence[Any], what: str) -> list[tiles.Tile]:
    if not isinstance(values, (tuple, list)) or not values:
        raise CompileError(f"{what} takes a list of one or more tiles, not {values!r}")
    parts = [tiles.as_value(value, what) for value in values]
    dtype = settled(promote(map(tiles.typed, parts)))
    converted = [tiles.convert(part, dtype) for part in parts]
    return [part.astype(dtype) for part in converted]


def concatenate(values: Sequence[Any], axis: int = 0) -> tiles.Tile:
    """Joins tiles along an axis that they have."""
    parts = _parts(values, "concatenate")
    axis = normal_axis(axis, parts[0].ndim, "concatenate")
    if len({(part.ndim, part.shape[:axis], part.shape[axis + 1 :]) for part in parts}) > 1:
        raise CompileError(f"concatenate: the shapes {[part.shape for part in parts]} may differ only on axis {axis}")

    def join(head: tiles.Tile, tail: tiles.Tile) -> tiles.Tile:
        shape = (*head.shape[:axis], head.shape[axis] + tail.shape[axis], *head.shape[axis + 1 :])
        return _made(dialect.concatenate, tiles.tile_shape(shape, "concatenate"), head, tail._use(), axis)

    while len(parts) > 1:  # in pairs, so that equal powers of two stay powers of two
        parts = [functools.reduce(join, parts[first : first + 2]) for first in range(0, len(parts), 2)]
    return parts[0]


def stack(values: Sequence[Any], axis: int = 0) -> tiles.Tile:
    """Joins tiles of one shape along a new axis."""
    parts = _parts(values, "stack")
    shape = parts[0].shape
    if any(part.shape != shape for part in parts):
        raise CompileError(f"stack: the shapes {[part.shape for part in parts]} must be the same")
    axis = normal_axis(axis, len(shape) + 1, "stack")
    return concatenate([reshape(part, (*shape[:axis], 1, *shape[axis:])) for part in parts], axis)
