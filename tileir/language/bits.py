"""Elementwise functions of an integer's bits. A negative number has those of its two's complement."""

from __future__ import annotations

from typing import Any

from tileir import dtypes
from tileir.errors import CompileError
from tileir.language.arithmetic import apply, where
from tileir.language.promotion import Typed, promote
from tileir.language.tile import Tile, Value, as_value, convert, describe, typed


def _integers(what: str, *operands: Any) -> tuple[Typed, list[Value]]:
    values = [as_value(value, what) for value in operands]
    result = promote(map(typed, values))
    if not result.dtype.is_integer:
        given = " and ".join(map(describe, values))
        raise CompileError(f"{what} takes integers, not {given}. Convert with astype, or bitcast for a float's bits.")
    return result, values


def popcount(x: Any) -> Tile:
    """The number of bits that are set in each element."""
    result, (value,) = _integers("popcount", x)
    return apply("math.ctpop", result, value)


def clz(x: Any) -> Tile:
    """The number of zeros above each element's highest set bit. That of 0 is the type's width."""
    result, (value,) = _integers("clz", x)
    return apply("math.ctlz", result, value)


def mulhi(a: Any, b: Any) -> Tile:
    """The upper half of the exact product, which `a * b` wraps away."""
    (dtype, strength), values = _integers("mulhi", a, b)
    x, y = (convert(value, dtype) for value in values)
    if dtype.bits == 64:
        high = _high_of_unsigned(x.astype(dtypes.u64), y.astype(dtypes.u64)).astype(dtype)
        if dtype.kind == "signed":  # read as unsigned, a negative factor is 2^64 too great
            high = high - where(x < 0, y, 0).astype(dtype) - where(y < 0, x, 0).astype(dtype)
    else:
        wide = dtypes.i64 if dtype.kind == "signed" else dtypes.u64
        high = x.astype(wide) * y.astype(wide) >> dtype.bits
    return Tile(convert(high, dtype)._use(), dtype, high.shape, strength)


def _high_of_unsigned(x: Tile, y: Tile) -> Tile:
    (x_low, x_high), (y_low, y_high) = ((value & 2**32 - 1, value >> 32) for value in (x, y))
    middle = x_high * y_low + (x_low * y_low >> 32)
    return x_high * y_high + (middle >> 32) + (x_low * y_high + (middle & 2**32 - 1) >> 32)
