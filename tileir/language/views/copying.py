"""`copy_from`: in one tile if the view is small, and otherwise piece by piece."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from tileir import dtypes, targets
from tileir.language import reductions, tracing
from tileir.language.arithmetic import where
from tileir.language.flow.loops import fold, repeat
from tileir.language.promotion import UNSIGNED
from tileir.language.rearrange import arange
from tileir.language.tile import Index, Tile, convert
from tileir.language.views.access import require_writable
from tileir.language.views.base import is_static
from tileir.language.views.requirements import require, require_equal
from tileir.language.views.sources import as_view
from tileir.language.views.view import View

_WHOLE_ELEMENTS = targets.MAX_TILE_ELEMENTS // 8
_PIECE_ELEMENTS, _PIECE_ROW = 2**12, 2**7
_SPLITMIX_STEP, _SPLITMIX_ROUNDS = 0x9E3779B97F4A7C15, ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))


def copy(view: View, source: Any) -> None:
    source = as_view(source, "copy_from")
    require_writable(view, "copy_from")
    refused = "copy_from: the source's shape ", source.shape, " must be the destination's, ", view.shape
    require(source.ndim == view.ndim, *refused)
    for ours, theirs in zip(view.shape, source.shape):
        require_equal(ours, theirs, *refused)
    shape: Any = [theirs if isinstance(ours, Tile) else ours for ours, theirs in zip(view.shape, source.shape)]
    if is_static(shape) and 0 < math.prod(shape) <= _WHOLE_ELEMENTS:
        return view.write_checked((0,) * view.ndim, source.read_checked((0,) * view.ndim, shape))
    piece: list[int] = []
    for extent in reversed(shape):
        room = _PIECE_ELEMENTS // math.prod(piece)
        unknown = room if view.ndim == 1 else _PIECE_ROW
        piece.insert(0, min(room, unknown if isinstance(extent, Tile) else max(extent, 1)))

    # Only tracing tells which memory a view reaches, since its functions may close over other views.
    trace, may_overlap = tracing.current(), False
    functions = len(trace.functions)

    def move(*pos: Tile) -> None:
        nonlocal may_overlap
        trace.memory_read.clear()
        cells = source.read_checked(pos, piece)
        read = set(trace.memory_read)
        trace.memory_written.clear()
        view.write_checked(pos, cells)
        may_overlap = not read.isdisjoint(trace.memory_written)

    repeat(shape, piece, move)
    if may_overlap:
        operations = trace.region.block.operations
        operations[len(operations) - 1].erase()
        trace.drop_functions(keep=functions)
        _copy_and_verify(view, source, shape, piece)


def _copy_and_verify(view: View, source: View, shape: Sequence[Index], piece: Sequence[int]) -> None:
    """Fails the launch unless the pieces that are copied are those that the source held at the start.

    A kernel has no addresses to compare, and most overlaps are harmless, so this compares digests of the values.
    """

    def look(digest: Tile, *pos: Tile) -> Tile:
        return _digested(digest, source.read_checked(pos, piece))

    def move(digest: Tile, *pos: Tile) -> Tile:
        cells = source.read_checked(pos, piece)
        view.write_checked(pos, cells)
        return _digested(digest, cells)

    held, copied = (fold(shape, piece, convert(0, dtypes.u64), body) for body in (look, move))
    require(
        held == copied,
        "copy_from: the source overlaps the destination, and cells of it were overwritten before they were read. "
        "A view of shape ",
        tuple(shape),
        f" goes piece by piece, as its shape is not static or has over {_WHOLE_ELEMENTS} cells. "
        "Copy through another array, or with ti.ops.copy on the host.",
    )


def _digested(digest: Tile, cells: Tile) -> Tile:
    """A hash of `digest`, and of the value and place of each element."""
    bits = cells if cells.dtype == dtypes.bool else cells.bitcast(UNSIGNED[cells.dtype.bits])
    if cells.dtype.is_float:  # a function need not give the same NaN twice
        bits = where(cells != cells, 2**cells.dtype.bits - 1, bits)
    places = arange(1, cells.size + 1).reshape(cells.shape).astype(dtypes.u64)
    mixed = bits.astype(dtypes.u64) + places * _SPLITMIX_STEP + digest
    for shift, factor in _SPLITMIX_ROUNDS:
        mixed = (mixed ^ (mixed >> shift)) * factor
    return reductions.sum(mixed ^ (mixed >> 31))
