"""The kernels that summarise each row of the last axis, and then rescale its elements."""

from __future__ import annotations

import abc
from typing import Any, ClassVar

import tileir as ti
from tileir import targets
from tileir.frameworks import replay
from tileir.frameworks.operands import Shape
from tileir.ops.tiling import as_rows, working_type

Summary = tuple[Any, ...]
MAX_SPLITS = 128


class RowOp(abc.ABC):
    """The arithmetic of one op. A summary is a tuple of tiles with one column, which stands for a part of a row."""

    fill: ClassVar[float]
    """What the lanes past a row's ends hold."""
    nothing: ClassVar[tuple[float, ...]]
    """The summary of no elements."""
    by_name: ClassVar[dict[str, RowOp]] = {}
    """Kernels take an op by name, since a string is the cheaper constant to launch with."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.by_name[name] = self

    @abc.abstractmethod
    def summarise(self, cells: ti.Tile, first: Any, length: Any) -> Summary:
        """The tile starts at column `first`, and may reach past either end of the row."""

    @abc.abstractmethod
    def merge(self, a: Summary, b: Summary) -> Summary:
        """The summary of two parts of a row."""

    @abc.abstractmethod
    def rescale(self, cells: ti.Tile, summary: Summary, length: Any, eps: Any) -> ti.Tile:
        """The result, before weight and bias."""


def _read(op: RowOp, x: ti.View, pos: tuple[Any, Any], tile: Shape, has_holes: bool) -> ti.Tile:
    """Elements that a view refuses inside its shape read 0, and only lanes past the row's end get the op's fill."""
    dtype = working_type(x.dtype)
    if op.fill == 0:
        return x.read_checked(pos, tile).astype(dtype)
    if not has_holes and x.dtype.is_float and x.dtype.itemsize > 1:
        return x.read_masked(pos, tile, fill=op.fill).astype(dtype)
    return ti.where(pos[1] + ti.arange(tile[1]) < x.shape[1], x.read_checked(pos, tile).astype(dtype), op.fill)


def _write(out: ti.View, pos: tuple[Any, Any], cells: ti.Tile, weight: ti.View | None, bias: ti.View | None) -> None:
    if weight is not None:
        cells = cells * weight[None].read_checked((0, pos[1]), (1, cells.shape[1])).astype(cells.dtype)
    if bias is not None:
        cells = cells + bias[None].read_checked((0, pos[1]), (1, cells.shape[1])).astype(cells.dtype)
    out.write_checked(pos, cells)


@replay.kernel
def whole_rows(
    x: ti.View, weight: ti.View, bias: ti.View, out: ti.ViewMut, eps: Any, *, name: str, tile: Shape, has_holes: bool
) -> None:
    """Rows that fit in registers are read once."""
    op, x, pos = RowOp.by_name[name], as_rows(x), (ti.block_id(0) * tile[0], 0)
    cells = _read(op, x, pos, tile, has_holes)
    _write(as_rows(out), pos, op.rescale(cells, op.summarise(cells, 0, x.shape[1]), x.shape[1], eps), weight, bias)


@replay.kernel
def kept_rows(
    x: ti.View,
    weight: ti.View,
    bias: ti.View,
    out: ti.ViewMut,
    eps: Any,
    length: Any,
    *,
    name: str,
    tile: Shape,
    width: int,
) -> None:
    """Rows of floats that fit in `width` elements of shared memory are read once, each tile a step ahead of its use.

    With a `length`, `x` and `out` are vectors of rows that long. Such a row starts anywhere, so its tiles start a few
    elements early, where whole vectors do.
    """
    op, dtype, kept = RowOp.by_name[name], working_type(x.dtype), ti.shared((width,), x.dtype)[None]
    row: Any = ti.block_id(0)
    first: Any = 0
    if length is None:
        x, result = as_rows(x), as_rows(out)
    else:
        origin = ti.minimum(ti.maximum(row * length, 0), x.shape[0])  # in a known range, tests are cheaper
        vector = targets.VECTOR_BYTES // x.dtype.itemsize
        x, result = (cells[None].window((0, origin), (1, length)) for cells in (x, out))
        row, first = 0, origin // vector * vector - origin
    summary = tuple(ti.full((1, 1), value, dtype) for value in op.nothing)
    following = x.read_masked((row, first), tile, op.fill)
    for start in range(0, x.shape[1] - first, tile[1]):
        cells, following = following, x.read_masked((row, first + start + tile[1]), tile, op.fill)
        kept.write_checked((0, start), cells)
        summary = op.merge(summary, op.summarise(cells.astype(dtype), first + start, x.shape[1]))
    for start in range(0, x.shape[1] - first, tile[1]):
        scaled = op.rescale(kept.read_checked((0, start), tile).astype(dtype), summary, x.shape[1], eps)
        _write(result, (row, first + start), scaled, weight, bias)


@ti.function
def _summarise_part(op: RowOp, x: ti.View, tile: Shape, has_holes: bool) -> Summary:
    summary = tuple(ti.full((tile[0], 1), value, working_type(x.dtype)) for value in op.nothing)
    for step in range(ti.block_id(1), ti.cdiv(x.shape[1], tile[1]), ti.grid_size(1)):
        cells = _read(op, x, (ti.block_id(0) * tile[0], step * tile[1]), tile, has_holes)
        summary = op.merge(summary, op.summarise(cells, step * tile[1], x.shape[1]))
    return summary


@replay.kernel
def summarise_parts(x: ti.View, parts: ti.ViewMut, *, name: str, tile: Shape, has_holes: bool) -> None:
    """The grid's second axis splits each row. `parts` is indexed by the summary's field, the row and the split."""
    for field, value in enumerate(_summarise_part(RowOp.by_name[name], as_rows(x), tile, has_holes)):
        parts.write_checked((field, ti.block_id(0) * tile[0], ti.block_id(1)), value)


@replay.kernel
def long_rows(
    x: ti.View,
    weight: ti.View,
    bias: ti.View,
    out: ti.ViewMut,
    eps: Any,
    parts: ti.View,
    *,
    name: str,
    tile: Shape,
    has_holes: bool,
) -> None:
    """Reads each row twice, unless `summarise_parts` has done the first pass."""
    op, x, result, row = RowOp.by_name[name], as_rows(x), as_rows(out), ti.block_id(0) * tile[0]
    if parts is None:
        summary = _summarise_part(op, x, tile, has_holes)
    else:
        shape = tile[0], MAX_SPLITS
        fields = tuple(parts.read_masked((field, row, 0), shape, fill) for field, fill in enumerate(op.nothing))
        summary = ti.reduce(fields, op.merge, axis=1, keepdims=True)
    for step in range(ti.block_id(1), ti.cdiv(x.shape[1], tile[1]), ti.grid_size(1)):
        pos = row, step * tile[1]
        _write(result, pos, op.rescale(_read(op, x, pos, tile, has_holes), summary, x.shape[1], eps), weight, bias)
