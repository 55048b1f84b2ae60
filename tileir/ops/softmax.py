"""Softmax over the last axis."""

from __future__ import annotations

from typing import Any

import tileir as ti
from tileir.frameworks import replay
from tileir.ops import rows
from tileir.ops.row_kernels import RowOp, Summary


def _weight(cells: ti.Tile, peak: ti.Tile) -> ti.Tile:
    """`exp(elements - peak)`. A part of a row may hold nothing but -inf, and must then weigh 0 and not NaN."""
    below = cells - ti.where(peak == -ti.inf, 0.0, peak)
    return ti.exp(below) if below.dtype == ti.f64 else ti.fast.exp(below)


class Softmax(RowOp):
    """A summary is the greatest element, and the sum of the weights under it."""

    fill = -ti.inf
    nothing = (-ti.inf, 0.0)

    def summarise(self, cells: ti.Tile, first: Any, length: Any) -> Summary:
        peak = ti.max(cells, axis=1, keepdims=True)
        return peak, ti.sum(_weight(cells, peak), axis=1, keepdims=True)

    def merge(self, a: Summary, b: Summary) -> Summary:
        peak = ti.maximum(a[0], b[0])
        return peak, a[1] * _weight(a[0], peak) + b[1] * _weight(b[0], peak)

    def rescale(self, cells: ti.Tile, summary: Summary, length: Any, eps: Any) -> ti.Tile:
        peak, total = summary
        return _weight(cells, peak) * (1 / total if total.dtype == ti.f64 else ti.fast.rcp(total))


_SOFTMAX = Softmax("softmax")


@replay.op
def softmax(x: Any, *, out: Any = None) -> Any:
    """`exp(x) / sum(exp(x))` along the last axis."""
    return rows.apply(_SOFTMAX, x, None, None, None, out)
