"""Tiles over segments of rows whose ends only the device knows. Segment `s` has the rows `ends[s - 1]:ends[s]`.

The rows past the last end are one more segment. Tiles are numbered so that a block finds its own by bisection:
segment `s` has those from `start // tile + s` on, which leaves it at most one spare tile, and that one is empty.
"""

from __future__ import annotations

from typing import Any

import tileir as ti
from tileir.frameworks.operands import Call, Operand


def checked_ends(call: Call, name: str, value: Any) -> Operand:
    ends = call.input(name, value)
    if len(ends.shape) != 1 or not ends.dtype.is_integer:
        raise call.refusal(f"`{name}` must be a vector of integers, and it is {ends.dtype} of shape {ends.shape}")
    return ends


def tile_count(rows: int, segments: int, tile: int) -> int:
    return rows // tile + segments + 1


def _end(ends: ti.View, segment: Any, rows: Any) -> Any:
    """Clipped, so that bad ends lead nowhere outside the rows."""
    return ti.clip(ends.read_checked((segment,)).astype(ti.i64), 0, rows)


def segment_rows(ends: ti.View, segment: Any, rows: Any) -> tuple[Any, Any]:
    """The first row of a segment, and how many it has."""
    start = _end(ends, segment - 1, rows)
    return start, ti.maximum(ti.where(segment < ends.shape[0], _end(ends, segment, rows), rows) - start, 0)


@ti.function
def assert_segment(name: str, ends: ti.View, segment: Any, rows: Any) -> None:
    start, end = (ends.read_checked((at,)).astype(ti.i64) for at in (segment - 1, segment))
    assert (segment >= ends.shape[0]) | ((start <= end) & (end <= rows)), (
        f"{name}[{segment}] is {end}, and must be from {start}, where its rows start, to {rows}, where all rows end"
    )


@ti.function
def find_tile(ends: ti.View, number: Any, rows: Any, tile: int, repeats: int = 1) -> tuple[Any, Any, Any, Any]:
    """The tile's segment, that segment's first row and length, and where in it the tile starts.

    A tile counts each row `repeats` times, and so does the last result.
    """
    segment, beyond = 0, ends.shape[0]
    while segment < beyond:
        middle = (segment + beyond) // 2
        is_before = _end(ends, middle, rows) * repeats // tile + middle < number
        segment, beyond = ti.where(is_before, middle + 1, segment), ti.where(is_before, beyond, middle)
    start, length = segment_rows(ends, segment, rows)
    return segment, start, length, (number - segment - start * repeats // tile) * tile
