"""The greatest elements along an axis. Each part of a long row offers its own, and further passes choose among them."""

from __future__ import annotations

import math
import numbers
from typing import Any

import tileir as ti
from tileir.frameworks import replay
from tileir.frameworks.operands import Call, Operand, Shape, overlaps
from tileir.ops.copy import apart
from tileir.ops.tiling import cdiv, covering, lowest

_WIDTHS = (16, 64, 128, 256, 1024, 4096)
_COUNTS = tuple(2**power for power in range(11))
"""What `k` is padded to. The last is a quarter of the widest tile, so each pass shortens a row."""


@replay.kernel
def select_greatest(x: ti.View, places: ti.View, values: ti.ViewMut, indices: ti.ViewMut, *, tile: Shape) -> None:
    """After the first pass, `places` says where each element of `x` came from."""
    height, width, count = tile
    row, part = ti.block_id(0) * height, ti.block_id(1)
    dtype = ti.u8 if x.dtype == ti.bool else ti.bf16 if x.dtype.is_float and x.dtype.itemsize == 1 else x.dtype
    elements = x.read_checked((row, part * width), (height, width)).astype(dtype)
    # Padding comes last, so it loses every tie.
    elements = ti.where(part * width + ti.arange(width) < x.shape[1], elements, lowest(dtype))
    greatest, columns = ti.topk(elements, count)
    columns += part * width
    if places is not None:
        columns = places.read_checked((row + ti.arange(height)[:, None], columns))
    values.write_checked((row, part * count), greatest)
    indices.write_checked((row, part * count), columns)


@replay.op
def topk(x: Any, k: int, *, axis: int = -1, out: tuple[Any, Any] | None = None) -> tuple[Any, Any]:
    """The `k` greatest elements along `axis`, the greatest first, and their indices, as i64.

    NaN is the greatest, and of equal elements the first comes first.
    """
    call = Call("topk")
    source = call.input("x", x)
    rank = len(source.shape)
    if not isinstance(axis, numbers.Integral) or not -rank <= axis < rank:
        raise call.refusal(f"`x` of shape {source.shape} has no axis {axis!r}")
    axis = int(axis) % rank
    if not isinstance(k, numbers.Integral) or not 0 <= k <= min(source.shape[axis], _COUNTS[-1]):
        raise call.refusal(
            f"`k` is {k!r}, and must be an integer from 0 to {source.shape[axis]}, the extent of axis {axis}, "
            f"and at most {_COUNTS[-1]}"
        )
    if out is not None and (not isinstance(out, (tuple, list)) or len(out) != 2):
        raise call.refusal(f"`out` must be the pair (values, indices), not {type(out).__name__}")
    shape = (*source.shape[:axis], int(k), *source.shape[axis + 1 :])
    outputs = [call.output(given, shape, dtype) for given, dtype in zip(out or (None, None), (source.dtype, ti.i64))]
    if overlaps(*outputs):
        raise call.refusal("the values of `out` overlap its indices. Give each its own memory.")
    if all(shape):
        for output in outputs:
            source = apart(call, source, output)
        order, rows = sorted(range(rank), key=axis.__eq__), math.prod(shape) // shape[axis]
        _select(call, *(each.permuted(order).reshaped((rows, each.shape[axis])) for each in (source, *outputs)))
    return call.results()


def _select(call: Call, x: Operand, values: Operand, indices: Operand) -> None:
    (rows, k), places = values.shape, None
    while True:
        width = covering(x.shape[1], _WIDTHS)
        height, count, parts = _WIDTHS[-1] // width, covering(k, _COUNTS), cdiv(x.shape[1], width)
        written = [values, indices]
        if parts > 1:
            written = [call.scratch((rows, parts * count), dtype) for dtype in (x.dtype, ti.i64)]
        call.on_stream(select_greatest)[cdiv(rows, height), parts](
            x.value, places, written[0].value, written[1].value, tile=(height, width, count)
        )
        if parts == 1:
            return
        x, places = written[0], written[1].value
