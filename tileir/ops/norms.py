"""RMS and layer normalisation over the last axis."""

from __future__ import annotations

import numbers
from typing import Any

import tileir as ti
from tileir.frameworks import replay
from tileir.ops import rows
from tileir.ops.row_kernels import RowOp, Summary


class RmsNorm(RowOp):
    """A summary is the sum of the squares."""

    fill = 0.0
    nothing = (0.0,)

    def summarise(self, cells: ti.Tile, first: Any, length: Any) -> Summary:
        return (ti.sum(cells * cells, axis=1, keepdims=True),)

    def merge(self, a: Summary, b: Summary) -> Summary:
        return (a[0] + b[0],)

    def rescale(self, cells: ti.Tile, summary: Summary, length: Any, eps: Any) -> ti.Tile:
        return cells * ti.rsqrt(summary[0] / length + eps)


class LayerNorm(RowOp):
    """A summary is the count, the mean, and the squared distances from it. Plain squares would cancel."""

    fill = 0.0
    nothing = (0.0, 0.0, 0.0)

    def summarise(self, cells: ti.Tile, first: Any, length: Any) -> Summary:
        columns = first + ti.arange(cells.shape[1])
        count = ti.minimum(first + cells.shape[1], length) - ti.maximum(first, 0)
        mean = ti.sum(cells, axis=1, keepdims=True) / count
        distance = ti.where((columns >= 0) & (columns < length), cells - mean, 0.0)
        return ti.full(mean.shape, count, mean.dtype), mean, ti.sum(distance * distance, axis=1, keepdims=True)

    def merge(self, a: Summary, b: Summary) -> Summary:
        count, gap = a[0] + b[0], b[1] - a[1]
        share = b[0] / ti.maximum(count, 1.0)
        return count, a[1] + gap * share, a[2] + b[2] + (gap * share) * (gap * a[0])

    def rescale(self, cells: ti.Tile, summary: Summary, length: Any, eps: Any) -> ti.Tile:
        _, mean, squares = summary
        return (cells - mean) * ti.rsqrt(squares / length + eps)


_RMS_NORM, _LAYER_NORM = RmsNorm("rms_norm"), LayerNorm("layer_norm")


@replay.op
def rms_norm(x: Any, weight: Any = None, *, eps: float = 1e-6, out: Any = None) -> Any:
    """`x / sqrt(mean(x**2) + eps) * weight` along the last axis."""
    return rows.apply(_RMS_NORM, x, weight, None, _checked_eps(_RMS_NORM, eps), out)


@replay.op
def layer_norm(x: Any, weight: Any = None, bias: Any = None, *, eps: float = 1e-5, out: Any = None) -> Any:
    """`(x - mean(x)) / sqrt(var(x) + eps) * weight + bias` along the last axis."""
    return rows.apply(_LAYER_NORM, x, weight, bias, _checked_eps(_LAYER_NORM, eps), out)


def _checked_eps(op: RowOp, eps: Any) -> float:
    if not isinstance(eps, (float, numbers.Real)):
        raise ti.LaunchError(f"{op.name}: `eps` must be a number, not {type(eps).__name__}")
    return float(eps)
