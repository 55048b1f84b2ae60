"""The ranges of addresses that arrays span."""

from __future__ import annotations

import functools
from typing import Any

from tileir.arrays import Array


def meeting_distances(a: Array, b: Array) -> range:
    """The values of `b.address - a.address` at which the two spans meet."""
    if a.device != b.device:
        return range(0)
    return _distances(a.shape, a.strides, a.dtype.itemsize, b.shape, b.strides, b.dtype.itemsize)


@functools.lru_cache(maxsize=4096)
def _distances(*layouts: Any) -> range:
    first, second = _span(*layouts[:3]), _span(*layouts[3:])
    return range(first.start - second.stop + 1, first.stop - second.start) if first and second else range(0)


def _span(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> range:
    """The offsets from the lowest byte to the highest."""
    moves = [(extent - 1) * stride for extent, stride in zip(shape, strides)]
    low, high = sum(min(move, 0) for move in moves), sum(max(move, 0) for move in moves)
    return range(low, high + itemsize) if all(shape) else range(0)
