"""Which thread holds each element of a tile, and in which register."""

from __future__ import annotations

import bisect
import math
import os

from mlir import ir

from tileir import dialect, pipeline, target
from tileir.algebra.register_layout import RegisterLayout
from tileir.dialect.declaration import source_line
from tileir.dialect.types import is_tile, layout_of
from tileir.dialect.verifier import walk
from tileir.drawing.svg import Cell, Panel, colour, shown_positions
from tileir.errors import LaunchError, SourceLine
from tileir.runtime.variant import Inspectable

LEGEND = "thread:register, a hue for each warp; * has copies in other threads"


def panel(layout: RegisterLayout, caption: str, rows: int, columns: int) -> Panel:
    if math.prod(layout.shape) > target.MAX_TILE_ELEMENTS:
        raise LaunchError(f"draw: a tile has at most {target.MAX_TILE_ELEMENTS} elements, not the shape {layout.shape}")
    copies = 2 ** layout.copy_mask.bit_count()
    mark, note = ("*", f", one of {copies} copies") if copies > 1 else ("", "")
    cells = {}
    for position in shown_positions(layout.shape, rows, columns):
        thread = sum((position[bit[0]] >> bit[1] & 1) << place for place, bit in enumerate(layout.threads) if bit)
        offset = tuple(at & ~layout.thread_mask(axis) for axis, at in enumerate(position))
        register = bisect.bisect_left(layout.offsets, offset)
        warp, lane = divmod(thread, target.WARP)
        tooltip = f"{position}: warp {warp}, lane {lane}, register {register}{note}"
        cells[position] = Cell(f"{thread}:{register}{mark}", tooltip, colour(warp, lane))
    return Panel(caption, layout.shape, cells)


def panels_of_kernel(compiled: Inspectable, rows: int, columns: int) -> list[Panel]:
    """Each layout that the passes chose, once, under the first line that makes a tile in it."""
    lines: dict[RegisterLayout, SourceLine | None] = {}
    with dialect.new_context(), ir.Location.unknown():
        module = pipeline.parse(compiled._inspected()._tile_ir)
        pipeline.TilePipeline().run(module.operation)
        for op in walk(module.operation):
            for result in op.results:
                if is_tile(result.type) and (layout := layout_of(result.type)):
                    lines.setdefault(layout, source_line(op))
    return [
        panel(layout, f"{os.path.basename(at.file)}:{at.line}" if at else "registers", rows, columns)
        for layout, at in lines.items()
    ]
