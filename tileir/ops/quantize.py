"""Block-scaled quantisation, into the words and scales that `ti.packed(...).decoded(...)` reads."""

from __future__ import annotations

import math
import numbers
from typing import Any

import tileir as ti
from tileir.dtypes import PACKED_BITS
from tileir.frameworks import replay
from tileir.frameworks.operands import Call, overlaps
from tileir.ops.copy import apart
from tileir.ops.tiling import as_rows, cdiv, covering

_LARGEST = {"i8": 127.0, "i4": 7.0, "i2": 1.0, "e4m3": 448.0, "e5m2": 57344.0, "e2m1": 6.0}
_E2M1_MIDPOINTS = (0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5.0)
_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in an f32's low bits
_F32_MANTISSA = 2**23 - 1
_TILE_ELEMENTS = 4096
_MAX_BLOCK = 32768


def _rounded_scale(scale: ti.Tile, dtype: ti.DType) -> ti.Tile:
    if dtype == ti.e8m0:  # upwards, since the nearest power of two could clip a quarter off the block's peak
        power = ((scale.bitcast(ti.i32) + _F32_MANTISSA) & ~_F32_MANTISSA).bitcast(ti.f32)
        scale = ti.where(scale != scale, scale, power)
    return scale.astype(dtype)


def _codes(values: ti.Tile, format: str) -> ti.Tile:
    """The nearest code, ties to even, in the low bits of an i32."""
    if format in ("e4m3", "e5m2"):
        return values.astype(getattr(ti, format)).bitcast(ti.u8).astype(ti.i32)
    if format == "e2m1":
        codes, size = ti.where(values < 0, 8, 0).astype(ti.i32), ti.abs(values)
        for below, midpoint in enumerate(_E2M1_MIDPOINTS):
            codes += (size >= midpoint if below % 2 else size > midpoint).astype(ti.i32)
        return codes
    clipped = ti.minimum(ti.maximum(values, -_LARGEST[format]), _LARGEST[format])
    return (clipped + _ROUNDER).bitcast(ti.i32) & (2 ** PACKED_BITS[format] - 1)


@replay.kernel
def quantize_blocks(
    x: ti.View, words: ti.ViewMut, scales: ti.ViewMut, *, format: str, tile: tuple[int, int, int]
) -> None:
    """`tile` is the rows, the blocks of each, and the values of a block."""
    (height, blocks, block), bits = tile, PACKED_BITS[format]
    per_word = words.dtype.bits // bits
    row, first = ti.block_id(0) * height, ti.block_id(1) * blocks
    values = as_rows(x).read_checked((row, first * block), (height, blocks * block)).astype(ti.f32).reshape(tile)
    scale = _rounded_scale(ti.max(ti.abs(values), axis=2, keepdims=True) / _LARGEST[format], scales.dtype)
    as_rows(scales).write_checked((row, first), scale.reshape(height, blocks))
    divisor = scale.astype(ti.f32)
    codes = _codes(values / ti.where(divisor == 0, 1.0, divisor), format).reshape(height, -1, per_word)
    packed = ti.sum(codes << (ti.arange(per_word) * bits).astype(ti.i32), axis=2, dtype=ti.i32)
    as_rows(words).write_checked((row, first * (block // per_word)), packed)


@replay.eager
def quantize(
    x: Any,
    format: str,
    *,
    block: int,
    axis: int = -1,
    word_dtype: ti.DType = ti.i32,
    scale_dtype: ti.DType = ti.f32,
    out: tuple[Any, Any] | None = None,
) -> tuple[Any, Any]:
    """`(words, scales)`, such that `ti.packed(words, format, axis).decoded(scales, block)` is close to `x`.

    Each `block` values along `axis` share the scale that takes the largest of them to the format's largest number.
    An `out` pair fixes the two element types.
    """
    call = Call("quantize")
    source = call.input("x", x)
    rank = len(source.shape)
    if out is not None:
        if not isinstance(out, (tuple, list)) or len(out) != 2:
            raise call.refusal(f"`out` must be the pair (words, scales), not {type(out).__name__}")
        word_dtype, scale_dtype = (call.input("out", part).dtype for part in out)
    if not isinstance(axis, numbers.Integral) or not -rank <= axis < rank:
        raise call.refusal(f"`x` of shape {source.shape} has no axis {axis!r}")
    per_word = _values_per_word(call, format, block, word_dtype, scale_dtype)
    axis, block, length = int(axis) % rank, int(block), source.shape[axis]

    parts = (per_word, word_dtype), (block, scale_dtype)
    words, scales = (
        call.output(given, (*source.shape[:axis], cdiv(length, step), *source.shape[axis + 1 :]), dtype)
        for given, (step, dtype) in zip(out or (None, None), parts)
    )
    if overlaps(words, scales):
        raise call.refusal("the words overlap the scales. Give each its own memory.")
    source = apart(call, apart(call, source, words), scales)
    if all(source.shape):
        order = sorted(range(rank), key=axis.__eq__)
        room = 1 << (max(_TILE_ELEMENTS // block, 1).bit_length() - 1)
        blocks = min(covering(cdiv(length, block), (1, 8, 64)), room) if source.closest_axis == axis - rank else 1
        grid = cdiv(math.prod(source.shape) // length, room // blocks), cdiv(length, blocks * block)
        arguments = (operand.permuted(order).value for operand in (source, words, scales))
        call.on_stream(quantize_blocks)[grid](*arguments, format=format, tile=(room // blocks, blocks, block))
    return call.result(0), call.result(1)


def _values_per_word(call: Call, format: Any, block: Any, word_dtype: Any, scale_dtype: Any) -> int:
    if not isinstance(format, str) or format not in _LARGEST:
        raise call.refusal(f"the format must be one of {', '.join(_LARGEST)}; got {format!r}")
    if word_dtype not in (ti.i8, ti.u8, ti.i32, ti.u32):
        raise call.refusal(f"the words must be 8- or 32-bit integers, such as ti.i32; got {word_dtype}")
    if not (isinstance(scale_dtype, ti.DType) and scale_dtype.is_float):
        raise call.refusal(f"the scales must be floats, such as ti.f32; got {scale_dtype}")
    per_word = word_dtype.bits // PACKED_BITS[format]
    if not isinstance(block, numbers.Integral) or not 0 < int(block) <= _MAX_BLOCK or block % per_word:
        raise call.refusal(
            f"a word of {word_dtype} holds {per_word} values of {format}, so `block` must be a multiple of {per_word} "
            f"up to {_MAX_BLOCK}; got {block!r}"
        )
    return int(per_word)
