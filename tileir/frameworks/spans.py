"""The ranges of addresses that arrays span."""

from __future__ import annotations

import functools
from typing import Any

from tileir.arrays import Array, byte_offsets


def meeting_distances(a: Array, b: Array) -> range:
    """The values of `b.address - a.address` at which the two spans meet."""
    if a.device != b.device:
        return range(0)
    return _distances(a.shape, a.strides, a.dtype.itemsize, b.shape, b.strides, b.dtype.itemsize)


@functools.lru_cache(maxsize=4096)
def _distances(*layouts: Any) -> range:
    first, second = byte_offsets(*layouts[:3]), byte_offsets(*layouts[3:])
    return range(first.start - second.stop + 1, first.stop - second.start) if first and second else range(0)
