"""Printing from a running kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tileir import dtypes
from tileir.errors import CompileError
from tileir.language import remedies, tracing
from tileir.language.flow.loops import repeat
from tileir.language.lazy import dialect
from tileir.language.tile import Tile, broadcast, broadcast_shapes, convert, spelled
from tileir.language.views.hardware import allocate

CONVERSIONS: dict[str, Callable[[Any], Any]] = {"": lambda value: value, "s": str, "r": repr, "a": ascii}


@dataclass(frozen=True)
class _Interpolated:
    """An f-string, as text and run-time values."""

    parts: list[Any]


def holds_tile(value: Any) -> bool:
    return isinstance(value, Tile) or (type(value) in (tuple, list) and any(map(holds_tile, value)))


def f_string(callee: Any, *fields: tuple[Any, str, str]) -> Any:
    """An f-string that is an argument of `callee`, from the value, conversion and format spec of each field."""
    parts = []
    for value, conversion, spec in fields:
        if callee is not print or not holds_tile(value):
            parts.append(format(CONVERSIONS[conversion](value), spec))
        elif spec:
            raise CompileError(f"ti.print cannot apply the format `:{spec}` to a run-time value. Leave it out.")
        else:
            parts += spelled(value)
    return _Interpolated(parts) if callee is print else "".join(parts)


def as_word(value: Tile) -> tuple[Tile, str]:
    """A value as 64 bits, and the kind of number that they hold."""
    bits = convert(value, dtypes.f64).bitcast(dtypes.i64) if value.dtype.is_float else convert(value, dtypes.i64)
    return bits, "unsigned" if value.dtype == dtypes.bool else value.dtype.kind


def _parts_of(item: Any) -> list[Any]:
    parts = item.parts if isinstance(item, _Interpolated) else spelled(item)
    for text in parts:
        if isinstance(text, str) and any(found in text for found in tracing.current().placeholders):
            raise CompileError(
                f"ti.print: Python made the text {text!r} at compile time, so it lacks the value. {remedies.PRINTING}"
            )
    return parts


def _print_line(parts: Sequence[Any]) -> None:
    pieces, values, kinds = [""], [], []
    for part in parts:
        if isinstance(part, Tile):
            bits, kind = as_word(part)
            values.append(bits._use())
            kinds.append(kind)
            pieces.append("")
        else:
            pieces[-1] += tracing.printable(part)
    tracing.build(dialect.print, values, tuple(pieces), tuple(kinds))


def print(*items: Any, sep: str = " ") -> None:
    """Prints a line once for the block, when the kernel runs. Tiles broadcast together, and print a line an element."""
    tracing.require_kernel_level("print")
    parts = [part for item in items for part in (*_parts_of(str(sep)), *_parts_of(item))][1:]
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
