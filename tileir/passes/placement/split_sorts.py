from __future__ import annotations

from dataclasses import dataclass

from mlir import ir
from mlir.dialects import arith, func

from tileir import dialect as tile
from tileir import dtypes
from tileir.algebra.linear import ceil_log2, ceil_pow2
from tileir.algebra.sorting import segment_length
from tileir.dialect import functions
from tileir.dialect.builders import aligned, broadcast
from tileir.dialect.order_ops import CompareExchangeOp, SortOp
from tileir.dialect.structure import before, erase_dead_ops, ops_of
from tileir.dialect.types import scalar_type, shape_of, tile_type
from tileir.passes.base import Pass

Words = list[ir.Value]


@dataclass(frozen=True)
class SplitSorts(Pass, name="tile-split-sorts"):
    """Cut a sort that several warps share into sorts of segments, and the merges that join those."""

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        warps = functions.schedule_of(kernel).warps
        sorts = [op for op in ops_of(kernel, SortOp) if op.segment is None]
        for op in sorts:
            with before(op):
                for old, new in zip(op.results, _least(list(op.words), op.axis, op.kept, warps)):
                    old.replace_all_uses_with(new)
        if sorts:
            erase_dead_ops(kernel)


def _resized(word: ir.Value, axis: int, extent: int) -> ir.Type:
    shape = shape_of(word.type)
    return tile_type((*shape[:axis], extent, *shape[axis + 1 :]), dtypes.i32)


def _sort(words: Words, axis: int, extent: int, segment: int | None = None) -> Words:
    return list(SortOp([_resized(words[0], axis, extent)] * len(words), words, axis, segment).results)


def _least(words: Words, axis: int, kept: int, warps: int) -> Words:
    shape = shape_of(words[0].type)
    segment = segment_length(shape, warps, axis)
    if shape[axis] <= segment:
        return _sort(words, axis, kept)
    if (share := ceil_pow2(kept)) < segment:  # the least of all are among the least of each segment
        return _least(_sort(words, axis, -(-shape[axis] // segment) * share, segment), axis, kept, warps)
    merged = _merged([_padded(word, axis) for word in words], axis, segment)
    if kept == ceil_pow2(shape[axis]):
        return merged
    return [tile.slice(_resized(word, axis, kept), word, (0,) * len(shape), (1,) * len(shape)) for word in merged]


def _padded(word: ir.Value, axis: int) -> ir.Value:
    """Up to a power of two, with the greatest key."""
    extent = shape_of(word.type)[axis]
    if not (missing := ceil_pow2(extent) - extent):
        return word
    greatest = broadcast(_word(-1), shape_of(_resized(word, axis, missing)))
    return tile.concatenate(_resized(word, axis, extent + missing), word, greatest, axis)


def _merged(words: Words, axis: int, segment: int) -> Words:
    """A bitonic sort. Every other run must descend, so its keys are complemented while it is sorted."""
    extent, first = shape_of(words[0].type)[axis], ceil_log2(segment)
    words = _sort(_complemented(words, axis, first), axis, extent, segment)
    for top in range(first, ceil_log2(extent)):
        words = _complemented(_complemented(words, axis, top), axis, top + 1)
        bits = list(range(top, -1, -1))
        while bits:  # a warp holds a segment's worth of bits at a time, and the last steps are the lowest
            count = (len(bits) - 1) % first + 1
            words = list(CompareExchangeOp([word.type for word in words], words, axis, tuple(bits[:count])).results)
            bits = bits[count:]
    return words


def _complemented(words: Words, axis: int, bit: int) -> Words:
    """Where the coordinate on `axis` has `bit` set."""
    shape = shape_of(words[0].type)
    if 1 << bit >= shape[axis]:
        return words
    line = tuple(extent if other == axis else 1 for other, extent in enumerate(shape))
    places = tile.convert(tile_type(line, dtypes.i32), tile.iota(tile_type(line, dtypes.i64), axis))
    mask = arith.shrsi(*aligned(arith.shli(*aligned(places, _word(31 - bit))), _word(31)))
    return [arith.xori(*aligned(word, mask)) for word in words]


def _word(value: int) -> ir.Value:
    return arith.constant(scalar_type(dtypes.i32), value)
