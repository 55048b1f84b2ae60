"""Tiles made only of weak floats, such as `where(t > 0, 1.0, 0.1)`. They are f32, but lose nothing on meeting f64."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tileir import dtypes
from tileir.errors import CompileError
from tileir.language import tile as tiles
from tileir.language.promotion import Strength


def is_unsettled(value: object) -> bool:
    return isinstance(value, tiles.Tile) and value._wide is not None


def in_both_widths(narrow: Callable[[], tiles.Tile], wide: tiles.Tile) -> tiles.Tile:
    """The f32 tile, which knows its f64 form. The passes erase whichever goes unused."""
    try:
        made = narrow()
    except CompileError as overflow:  # of a literal, which matters only if the f32 form is used
        made = wide.astype(dtypes.f32)
        made._refusal = overflow.message
    made._wide = wide
    return made


def stays_unsettled(*values: Any) -> bool:
    return any(map(is_unsettled, values)) and all(
        is_unsettled(value) or tiles.typed(value).strength <= Strength.WEAK for value in values
    )


def computed(compute: Callable[..., tiles.Tile], *values: Any) -> tiles.Tile:
    """`compute(*values)` in both widths, for values that stay unsettled."""
    wide = compute(*(value._wide if is_unsettled(value) else value for value in values))
    return in_both_widths(lambda: compute(*(v.astype(dtypes.f32) if is_unsettled(v) else v for v in values)), wide)
