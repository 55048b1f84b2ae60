"""Copies of a product's operands, where TMA cannot serve them or would serve them slowly."""

from __future__ import annotations

from tileir import targets
from tileir.frameworks.operands import LONG_ROW_BYTES, Call, Operand
from tileir.ops.copy import copy_elements

_LEAST_REUSE_FOR_TMA, _LEAST_REUSE_FOR_SECTORS = 128, 3584


def tma_axis(x: Operand, k_axis: int) -> int:
    """The axis along which a copy should run. wgmma transposes 16-bit operands alone, so others must run along K."""
    axis = x.unit_axis
    return k_axis if axis is None or axis < -2 or x.dtype.itemsize != 2 else axis


def starts_on_sectors(x: Operand) -> bool:
    """Otherwise each line costs L2 an extra request, and that sets the pace."""
    return x.array is not None and max(x.array.strides) % targets.SECTOR_BYTES == 0


def repacked(call: Call, x: Operand, k_axis: int, reuse: int, spare_bytes: int, is_shared: bool) -> Operand:
    """`x`, or a copy if that pays when each element is used `reuse` times. A cluster fetches what `is_shared` once."""
    if x.array is None or reuse <= _LEAST_REUSE_FOR_TMA or x.nbytes > spare_bytes:
        return x
    axis = tma_axis(x, k_axis)
    is_busy = not is_shared and reuse >= _LEAST_REUSE_FOR_SECTORS and x.shape[axis] * x.dtype.itemsize >= LONG_ROW_BYTES
    if x.suits_tma(axis) and (starts_on_sectors(x) or not is_busy):
        return x
    packed = call.padded_scratch(x.shape, x.dtype, axis)
    copy_elements(call, x, packed)
    return packed
