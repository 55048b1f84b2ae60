"""Printing from a running kernel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tileir import dialect, dtypes
from tileir.language import tracing
from tileir.language.flow.loops import repeat
from tileir.language.tile import Tile, broadcast, broadcast_shapes, convert, spelled
from tileir.language.views.hardware import allocate


def _print_line(parts: Sequence[Any]) -> None:
    pieces, values, kinds = [""], [], []
    for part in parts:
        if isinstance(part, Tile):
            bits = convert(part, dtypes.f64).bitcast(dtypes.i64) if part.dtype.is_float else convert(part, dtypes.i64)
            values.append(bits._use())
            kinds.append("unsigned" if part.dtype == dtypes.bool else part.dtype.kind)
            pieces.append("")
        else:
            pieces[-1] += tracing.printable(part)
    tracing.build(dialect.print, values, tuple(pieces), tuple(kinds))


def print(*items: Any, sep: str = " ") -> None:
    """Prints a line once for the block, when the kernel runs. Tiles broadcast together, and print a line an element."""
    tracing.require_kernel_level("print")
    parts = [part for item in items for part in (str(sep), *spelled(item))][1:]
    tiles = {place: part for place, part in enumerate(parts) if isinstance(part, Tile) and part.shape}
    if not tiles:
        return _print_line(parts)
    shape = broadcast_shapes("print", *(tile.shape for tile in tiles.values()))
    buffers = {place: allocate(shape, tile.dtype, "ti.print") for place, tile in tiles.items()}
    for place, buffer in buffers.items():
        buffer.write_checked(broadcast(tiles[place], shape))

    def print_element(*pos: Any) -> None:
        cells = [buffers[place].read_checked(pos) if place in buffers else part for place, part in enumerate(parts)]
        _print_line([*spelled(list(pos)), " ", *cells])

    repeat(shape, (1,) * len(shape), print_element)
    for buffer in buffers.values():
        buffer.free()
