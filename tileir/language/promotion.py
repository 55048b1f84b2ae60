"""Which type an operation computes in, and which literals a type can hold."""

from __future__ import annotations

import enum
import functools
import math
import sys
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tileir import dtypes
from tileir.dtypes import DType
from tileir.errors import CompileError
from tileir.language.tracing import refusal

Number = bool | int | float


class Strength(enum.IntEnum):
    """Among bools, among integers and among floats, the stronger operand decides the type, as in PyTorch."""

    LITERAL = 0
    WEAK = 1
    """What would be a Python number, were it known at compile time: an argument, an id, an extent, a loop index."""
    SCALAR = 2
    TILE = 3
    """Also the scalars that stand for a tile's elements in an elementwise function."""


class Typed(NamedTuple):
    dtype: DType
    strength: Strength


_SIGNED = {dtype.bits: dtype for dtype in dtypes.ALL if dtype.kind == "signed"}
FLOAT_RANGES = {
    dtypes.f64: (sys.float_info.max, 52),
    dtypes.f32: (2.0**128 - 2.0**104, 23),
    dtypes.bf16: (2.0**128 - 2.0**120, 7),
    dtypes.f16: (65504.0, 10),
    dtypes.e5m2: (57344.0, 2),
    dtypes.e4m3: (448.0, 3),
    dtypes.e8m0: (2.0**127, 0),
}
"""The largest finite value, and the bits of the mantissa."""
UNSIGNED = {dtype.bits: dtype for dtype in dtypes.ALL if dtype.kind == "unsigned"}


def category(dtype: DType) -> int:
    return 2 if dtype.is_float else 1 if dtype.is_integer else 0


def as_number(value: object) -> Number | None:
    if type(value) is int:
        return value
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, int):
        return value if isinstance(value, bool) else int(value)
    return float(value) if isinstance(value, float) else None


def as_dtype(dtype: object, what: str) -> DType:
    if not isinstance(dtype, DType):
        raise refusal(f"{what}: the element type must be one of tileir's, such as ti.f32; got {dtype!r}")
    return dtype


def literal_type(number: Number) -> DType:
    if isinstance(number, bool):
        return dtypes.bool
    return dtypes.f64 if isinstance(number, float) else dtypes.u64 if number >= 2**63 else dtypes.i64


def settled(typed: Typed) -> DType:
    """The type that a value takes when it becomes a tile, and nothing else decides."""
    return dtypes.f32 if typed.strength <= Strength.WEAK and typed.dtype.is_float else typed.dtype


def common_type(a: DType, b: DType) -> DType:
    """The type for two operands of equal strength."""
    if a == b or category(a) != category(b):
        return max(a, b, key=category)
    narrow, wide = sorted((a, b), key=lambda dtype: dtype.bits)
    if a.is_float:
        return dtypes.f32 if a.bits == b.bits or (narrow, wide) == (dtypes.e8m0, dtypes.f16) else wide
    if a.kind == b.kind or (wide.kind == "signed" and narrow.bits < wide.bits):
        return wide
    if wide.bits == 64:
        raise CompileError(f"no integer type holds both {a} and {b}. Convert one with astype.")
    return _SIGNED[2 * wide.bits]


def promote(operands: Iterable[Typed]) -> Typed:
    ordered = sorted(operands, key=lambda typed: -typed.strength)
    strength = ordered[0].strength
    weak = [typed.dtype for typed in ordered if typed.strength <= Strength.WEAK]
    widest_weak = max(weak, key=lambda dtype: (category(dtype), dtype == dtypes.u64), default=dtypes.bool)
    if strength <= Strength.WEAK:
        return Typed(widest_weak, Strength.WEAK)
    dtype = dtypes.bool
    for tier in (Strength.TILE, Strength.SCALAR):
        if members := [typed.dtype for typed in ordered if typed.strength == tier]:
            dtype = max(dtype, functools.reduce(common_type, members), key=category)
    # Index arithmetic stays 64-bit when a narrow scalar that was read from memory joins it.
    is_integer = dtype != dtypes.u64 and not (dtype.is_float or widest_weak.is_float)
    if strength == Strength.SCALAR and is_integer and Typed(dtypes.i64, Strength.WEAK) in ordered:
        return Typed(dtypes.i64, Strength.WEAK)
    return Typed(max(dtype, settled(Typed(widest_weak, Strength.WEAK)), key=category), strength)


def integer_range(dtype: DType) -> tuple[int, int]:
    return (-(2 ** (dtype.bits - 1)), 2 ** (dtype.bits - 1) - 1) if dtype.kind == "signed" else (0, 2**dtype.bits - 1)


def fits_i64(number: int) -> bool:
    return -(2**63) <= number < 2**63


def _float_limits(dtype: DType) -> tuple[float, float]:
    """The largest finite value, and the least magnitude that rounds past it."""
    largest, mantissa_bits = FLOAT_RANGES[dtype]
    return largest, largest + math.ldexp(1.0, math.frexp(largest)[1] - 2 - mantissa_bits)


def check_literal(number: Number, dtype: DType) -> Number:
    """`number` as a Python value of `dtype`'s kind, if `dtype` can hold it."""
    if not dtype.is_float:
        low, high = integer_range(dtype)
        if not low <= number <= high or number != int(number):
            raise CompileError(
                f"{dtype} cannot hold {number}: it holds the integers from {low} to {high}. "
                "Convert to a wider type first, with astype."
            )
        return int(number)
    largest, overflow = _float_limits(dtype)
    if abs(number) == math.inf:
        if dtype in (dtypes.e4m3, dtypes.e8m0):
            raise CompileError(f"{dtype} has no infinity. Its largest value is {largest:g}.")
    elif abs(number) >= overflow:
        raise CompileError(
            f"{dtype} cannot hold {number}: its largest value is {largest:g}. "
            "Convert to a wider type first, with astype."
        )
    if dtype == dtypes.e8m0 and number <= 0:
        raise CompileError(f"e8m0 cannot hold {number}: it holds only positive powers of two")
    return float(number)
