"""Sorting. Elements become unsigned keys that have the same order, and the dialect sorts those."""

from __future__ import annotations

from typing import Any

from tileir import dtypes
from tileir.algebra.linear import ceil_log2
from tileir.dtypes import DType
from tileir.errors import CompileError
from tileir.language import rearrange
from tileir.language.arithmetic import maximum, minimum, where
from tileir.language.lazy import dialect
from tileir.language.promotion import FLOAT_RANGES, UNSIGNED
from tileir.language.tile import Tile, as_tile, convert, static_flag, static_int
from tileir.language.tracing import build

_WORD_BITS = 32


def _width(dtype: DType) -> int:
    return 8 * dtype.itemsize


def _has_sign_bit(dtype: DType) -> bool:
    return dtype.is_float and dtype != dtypes.e8m0


def _bits(tile: Tile) -> Tile:
    unsigned = UNSIGNED[_width(tile.dtype)]
    return tile.bitcast(unsigned) if tile.dtype.is_float else convert(tile, unsigned)


def _from_bits(bits: Tile, dtype: DType) -> Tile:
    return bits.bitcast(dtype) if dtype.is_float else convert(bits, dtype)


def _sign_bit(dtype: DType) -> int:
    return 1 << _width(dtype) - 1


def _flip_negative(bits: Tile) -> Tile:
    """Sign and magnitude as a signed integer of the same order, and back."""
    negative = bits >> bits.dtype.bits - 1
    return bits ^ (-negative & _sign_bit(bits.dtype) - 1)


def _negative_nans(dtype: DType) -> int:
    """How many patterns of bits are a NaN with its sign set."""
    return 1 if dtype == dtypes.e4m3 else 2 ** FLOAT_RANGES[dtype][1] - 1


def _key(tile: Tile) -> Tile:
    """A key for each pattern of bits. The negative NaNs, which would come first, wrap around to the end."""
    bits, sign = _bits(tile), _sign_bit(tile.dtype)
    if _has_sign_bit(tile.dtype):
        return _flip_negative(bits) + (sign - _negative_nans(tile.dtype))
    return bits ^ sign if tile.dtype.kind == "signed" else bits


def _element(key: Tile, dtype: DType) -> Tile:
    """The inverse of `_key`."""
    sign = _sign_bit(dtype)
    if _has_sign_bit(dtype):
        return _from_bits(_flip_negative(key - (sign - _negative_nans(dtype))), dtype)
    return _from_bits(key ^ sign if dtype.kind == "signed" else key, dtype)


def _greatest_magnitude(dtype: DType) -> int:
    """The bits of the last float before the NaNs."""
    return _sign_bit(dtype) - 1 - _negative_nans(dtype)


def _tying_key(tile: Tile, descending: bool) -> Tile:
    """A key that is the same for both zeros, and for all NaNs. It selects nothing, since predicates are scarce."""
    if not _has_sign_bit(tile.dtype):
        return ~_key(tile) if descending else _key(tile)
    bits, zero = _bits(tile), _greatest_magnitude(tile.dtype)
    signed = _flip_negative(bits) + (bits >> bits.dtype.bits - 1)
    if descending:  # the complement of the other, in as few instructions
        ones = 2**bits.dtype.bits - 1
        return maximum(ones - zero - signed, ones - (2 * zero + 1))
    return minimum(signed + zero, 2 * zero + 1)


def _words(key: Tile) -> list[Tile]:
    shifts = reversed(range(0, key.dtype.bits, _WORD_BITS))
    return [convert(key >> shift if shift else key, dtypes.u32) for shift in shifts]


def _joined(words: list[Tile], dtype: DType) -> Tile:
    """The key of an element of `dtype`, from its words."""
    high, *low = (convert(word, UNSIGNED[_width(dtype)]) for word in words)
    return high << _WORD_BITS | low[0] if low else high


def _least(words: list[Tile], axis: int, count: int) -> list[Tile]:
    shape = (*words[0].shape[:axis], count, *words[0].shape[axis + 1 :])
    types = [dialect.tile_type(shape, dtypes.u32)] * len(words)
    made = build(dialect.SortOp, types, [word._use() for word in words], axis)
    return [Tile(value, dtypes.u32, shape) for value in made.results]


def _stably_sorted(tile: Tile, axis: int, count: int, descending: bool) -> tuple[Tile, Tile]:
    """The first `count` elements in order, and their indices. An index goes below its key, where it breaks ties."""
    dtype, signed = tile.dtype, _has_sign_bit(tile.dtype)
    tag = rearrange.along(tile.shape, axis).astype(dtypes.u32).broadcast_to(tile.shape)
    if signed:  # the key loses a zero's sign
        tag = tag << 1 | convert(_bits(tile) >> dtype.bits - 1, dtypes.u32)
    words, tag_bits = _words(_tying_key(tile, descending)), ceil_log2(tile.shape[axis]) + signed
    if _width(dtype) + tag_bits <= _WORD_BITS:
        (word,) = _least([words[0] << tag_bits | tag], axis, count)
        words, tag = [word >> tag_bits], word & 2**tag_bits - 1
    else:
        *words, tag = _least([*words, tag], axis, count)
    key = ~_joined(words, dtype) if descending else _joined(words, dtype)
    if not signed:
        return _element(key, dtype), tag.astype(dtypes.i64)
    zero = _greatest_magnitude(dtype)
    magnitude = where(key < zero, zero - key, where(key > 2 * zero, _sign_bit(dtype) - 1, key - zero))
    bits = magnitude | convert(tag, key.dtype) << dtype.bits - 1
    return _from_bits(bits, dtype), (tag >> 1).astype(dtypes.i64)


def _tile_and_axis(x: Any, axis: object, what: str) -> tuple[Tile, int]:
    tile = as_tile(x, what)
    if axis is None:
        return tile.reshape(-1), 0
    return tile, rearrange.normal_axis(axis, tile.ndim, what)


def sort(x: Any, axis: int | None = -1, descending: bool = False) -> Tile:
    """The elements in order, with NaN the greatest. With `axis=None`, those of the flattened tile."""
    (tile, axis), descending = _tile_and_axis(x, axis, "sort"), static_flag(descending, "sort: `descending`")
    key = ~_key(tile) if descending else _key(tile)
    key = _joined(_least(_words(key), axis, tile.shape[axis]), tile.dtype)
    return _element(~key if descending else key, tile.dtype)


def argsort(x: Any, axis: int | None = -1, descending: bool = False) -> Tile:
    """The i64 indices that sort `x`. Equal elements keep their order, in either direction."""
    tile, axis = _tile_and_axis(x, axis, "argsort")
    return _stably_sorted(tile, axis, tile.shape[axis], static_flag(descending, "argsort: `descending`"))[1]


def topk(x: Any, k: int, axis: int | None = -1) -> tuple[Tile, Tile]:
    """The `k` greatest elements, the greatest first, and their i64 indices. Of equal elements, the first wins."""
    (tile, axis), count = _tile_and_axis(x, axis, "topk"), static_int(k, "topk: `k`")
    if not 1 <= count <= tile.shape[axis]:
        raise CompileError(f"topk: `k` is {count}, and must be from 1 to {tile.shape[axis]}, the extent of axis {axis}")
    return _stably_sorted(tile, axis, count, descending=True)
