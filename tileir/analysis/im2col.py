"""When TMA's im2col mode can fetch a box of an im2col matrix."""

from __future__ import annotations

from tileir import targets
from tileir.algebra.expr import Expr, at_least, less
from tileir.algebra.patches import split_index
from tileir.algebra.shared_layout import SharedLayout
from tileir.analysis.indices import Indices
from tileir.dialect.folded_ops import LoadOp
from tileir.dialect.structure import is_zero
from tileir.dialect.types import shape_of

_CHANNELS = 3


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
        holds *= at_least(channels, first + layout.panel) * less(first % (targets.TMA_ALIGN // layout.itemsize), 1)
    return holds
