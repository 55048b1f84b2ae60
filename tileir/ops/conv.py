"""Convolution, as a product over an im2col view."""

from __future__ import annotations

import numbers
from typing import Any

from tileir.frameworks import replay
from tileir.frameworks.operands import Call
from tileir.ops.copy import apart
from tileir.ops.matmul import multiply_into

_PANEL_BYTES = 128


@replay.op
def conv2d(x: Any, w: Any, *, stride: Any = 1, padding: Any = 0, dilation: Any = 1, out: Any = None) -> Any:
    """Correlates NHWC images with KRSC filters, giving NPQK. Each setting is an int, or one for height and width."""
    call = Call("conv2d")
    images, filters = call.input("x", x), call.input("w", w)
    if len(images.shape) != 4 or len(filters.shape) != 4 or images.shape[3] != filters.shape[3]:
        raise call.refusal(
            f"`x` is NHWC and `w` is KRSC, with the same C, and their shapes are {images.shape} and {filters.shape}"
        )
    count, *window, channels = filters.shape
    if not all(window):
        raise call.refusal(f"a filter needs a height and a width of at least 1, and `w` has the shape {filters.shape}")
    stride, dilation = _pair(call, "stride", stride, 1), _pair(call, "dilation", dilation, 1)
    padding = _pair(call, "padding", padding, 0)
    height, width = (
        max((side + 2 * margin - spacing * (taps - 1) - 1) // step + 1, 0)
        for side, taps, step, margin, spacing in zip(images.shape[1:3], window, stride, padding, dilation)
    )
    result = call.output(out, (images.shape[0], height, width, count), images.dtype)
    images, filters = apart(call, images, result), apart(call, filters, result)

    pixels, depth = images.shape[0] * height * width, window[0] * window[1] * channels
    k_unit = 1
    if (tuple(window), stride, padding) == ((1, 1), (1, 1), (0, 0)):
        patches = images.reshaped((pixels, depth))
    else:
        patches = images.layered("im2col", window, stride, padding, dilation)
        # Told that no tile straddles two taps, the compiler drops the path for those that do.
        if channels % (panel := _PANEL_BYTES // images.dtype.itemsize) == 0:
            k_unit = window[0] * window[1] * panel
    weights = filters.reshaped((count, depth)).permuted((1, 0))
    multiply_into(call, patches, weights, result.reshaped((pixels, count)), k_unit=k_unit)
    return call.result()


def _pair(call: Call, name: str, given: Any, least: int) -> tuple[int, int]:
    pair = tuple(given) if isinstance(given, (tuple, list)) else (given, given)
    if len(pair) != 2 or not all(isinstance(n, numbers.Integral) and least <= int(n) for n in pair):
        raise call.refusal(f"`{name}` is one or two integers of at least {least}, got {given!r}")
    return int(pair[0]), int(pair[1])
