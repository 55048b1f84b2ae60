"""Rules on sizes, which are checked at once if the sizes are known, and otherwise when the kernel runs."""

from __future__ import annotations

from typing import Any

from tileir import dtypes
from tileir.language import tracing
from tileir.language.lazy import dialect
from tileir.language.tile import Index, Tile, operand, spelled
from tileir.language.views.base import is_same
from tileir.launch_plan import STATUS_WORDS


def require(holds: Tile | bool, *message: Any) -> None:
    """The parts of `message` are text, numbers and shapes. A launch that breaks the rule has `OutOfBoundsError`."""
    if holds is True:
        return
    parts = [piece for part in message for piece in spelled(part)]
    pieces = ["?" if isinstance(part, Tile) else part for part in parts]
    if not isinstance(holds, Tile):
        if not holds:
            raise tracing.refusal("".join(pieces))
    elif not tracing.current().region.function:  # there, the elements that do not exist are just out of bounds
        shown = [place for place, part in enumerate(parts) if isinstance(part, Tile)][: STATUS_WORDS - 1]
        values = [operand(parts[place], dtypes.i64) for place in shown]
        text = "".join("{}" if place in shown else piece for place, piece in enumerate(pieces))
        tracing.build(dialect.folded_ops.ReportOp, [], values, text, mask=operand(holds, dtypes.bool, (1,)))


def require_equal(a: Index, b: Index, *message: Any) -> None:
    require(is_same(a, b) or a == b, *message)
