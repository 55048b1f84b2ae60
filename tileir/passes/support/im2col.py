"""Finds the reads that are boxes of an im2col matrix, and says when TMA's im2col mode can fetch one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tileir import target
from tileir.algebra.expr import Expr, at_least, axes_of, less
from tileir.algebra.patches import Patches, split_index
from tileir.algebra.shared_layout import SharedLayout
from tileir.dialect.folded_ops import LoadOp
from tileir.dialect.types import Shape, shape_of
from tileir.passes.support.builder import Builder
from tileir.passes.support.indices import Indices
from tileir.passes.support.structure import is_zero

_CHANNELS = 3


@dataclass(frozen=True)
class MatrixCells:
    """Cells of an im2col matrix, of which the layers above refuse none that the matrix accepts."""

    patches: Patches
    coords: Sequence[Expr]

    def load_fields(self, shape: Shape, build: Builder) -> dict[str, Any]:
        """What a `tile.load` of this shape records of them: nothing, unless they are a box."""
        origin = [coord.part(lambda term: not term.axes) for coord in self.coords]
        moves, along = [coord - start for coord, start in zip(self.coords, origin)], list(axes_of(shape))
        if min(shape) == 1 or moves not in (along, along[::-1]):
            return {}
        return {"box_origin": [*map(build.integer, origin)], "patches": self.patches, "transposed": moves != along}


def broken_rule(op: LoadOp, layout: SharedLayout, indices: Indices) -> str:
    """What im2col mode asks beyond the rules for any array and any buffer."""
    assert op.patches
    if indices.facts(op.array).unit_axis != _CHANNELS:
        return "the images' channels are not adjacent in memory, which TMA's im2col mode needs"
    if layout.inner != (0 if op.transposed else 1):
        return "the buffer's rows run along pixels, and TMA's im2col mode writes rows of channels"
    if op.fill is not None and not is_zero(op.fill):
        return "the fill is not 0, and TMA's im2col mode pads with zeros"
    return op.patches.broken_tma_rule()


def guard(op: LoadOp, layout: SharedLayout, indices: Indices) -> Expr:
    """Each panel must be channels of one tap, from a 16-byte boundary. It may lie past the matrix's end."""
    row, column = (indices[start] for start in op.box_origin)
    channels = indices.extent(op.array, _CHANNELS)
    holds = at_least(row, 0) * at_least(column, 0)
    for offset in range(0, shape_of(op.result_type)[layout.inner], layout.panel):
        _, first = split_index(column, offset, channels)
        holds *= at_least(channels, first + layout.panel) * less(first % (target.TMA_ALIGN // layout.itemsize), 1)
    return holds
