"""`assert` on a run-time condition."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tileir import dtypes
from tileir.errors import CompileError
from tileir.language import tracing
from tileir.language.lazy import dialect
from tileir.language.printing import CONVERSIONS, as_word, holds_tile
from tileir.language.tile import Tile, broadcast_shapes, operand, spelled
from tileir.launch_plan import STATUS_WORDS

Field = tuple[Any, str, str]
"""A part of an f-string: its value, conversion and format spec."""


def asserted(condition: Any, message: Callable[[], Sequence[Field]]) -> Any:
    """What is left for Python's own `assert` to test."""
    if not isinstance(condition, Tile):
        return condition
    tracing.require_kernel_level("`assert` on a run-time condition")
    pieces, shown = [""], []
    for part in (part for field in message() for part in _parts_of(*field)):
        if isinstance(part, Tile):
            shown.append(part)
            pieces.append("")
        else:
            pieces[-1] += tracing.printable(part)
    if len(shown) >= STATUS_WORDS:
        raise CompileError(f"assert: a message shows at most {STATUS_WORDS - 1} run-time values, not {len(shown)}")
    shape = broadcast_shapes("assert: the condition and the message", condition.shape, *(x.shape for x in shown))
    words = [as_word(value) for value in shown]
    values, kinds = [operand(bits, dtypes.i64, shape) for bits, _ in words], tuple(kind for _, kind in words)
    tracing.build(dialect.assert_, operand(condition, dtypes.bool, shape), values, tuple(pieces), kinds)
    return True


def _parts_of(value: Any, conversion: str, spec: str) -> list[Any]:
    if holds_tile(value):
        if spec:
            raise CompileError(f"assert cannot apply the format `:{spec}` to a run-time value. Leave it out.")
        return spelled(value)
    text = format(CONVERSIONS[conversion](value), spec)
    if any(placeholder in text for placeholder in tracing.current().placeholders):
        raise CompileError(
            f"assert: Python made the text {text!r} at compile time, so it lacks the value. "
            "Write the message as one f-string, in the `assert` itself."
        )
    return [text]
