"""A register layout as a picture: which thread holds each element, and in which register."""

from __future__ import annotations

import bisect
import math

from tileir import targets
from tileir.algebra.register_layout import RegisterLayout
from tileir.errors import LaunchError
from tileir.svg import Cell, Panel, colour, shown_positions

LEGEND = "thread:register, a hue for each warp; * has copies in other threads"


def panel(layout: RegisterLayout, caption: str, rows: int, columns: int) -> Panel:
    if math.prod(layout.shape) > targets.MAX_TILE_ELEMENTS:
        raise LaunchError(
            f"draw: a tile has at most {targets.MAX_TILE_ELEMENTS} elements, not the shape {layout.shape}"
        )
    copies = 2 ** layout.copy_mask.bit_count()
    mark, note = ("*", f", one of {copies} copies") if copies > 1 else ("", "")
    cells = {}
    for position in shown_positions(layout.shape, rows, columns):
        thread = sum((position[bit[0]] >> bit[1] & 1) << place for place, bit in enumerate(layout.threads) if bit)
        offset = tuple(at & ~layout.thread_mask(axis) for axis, at in enumerate(position))
        register = bisect.bisect_left(layout.offsets, offset)
        warp, lane = divmod(thread, targets.WARP)
        tooltip = f"{position}: warp {warp}, lane {lane}, register {register}{note}"
        cells[position] = Cell(f"{thread}:{register}{mark}", tooltip, colour(warp, lane))
    return Panel(caption, layout.shape, cells)
