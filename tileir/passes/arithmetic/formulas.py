"""Functions of f32 tiles and scalars, written in the hardware's approximations."""

from __future__ import annotations

import math

from mlir import ir
from mlir.dialects import arith
from mlir.dialects import math as math_ops

from tileir import dialect as tile
from tileir.dialect.builders import broadcast
from tileir.dialect.types import element_of, shape_of

LOG2_E = math.log2(math.e)
_TANH_SERIES_END = 0.6
# The minimax fit of (tanh(x) - x) / x^3 in x^2 up to there, highest power first. It is off by 8.4e-8 of tanh(x).
_TANH_SERIES = (0.0156126212, -0.0522117995, 0.133131165, -0.333325975)


def _like(value: ir.Value, number: float) -> ir.Value:
    return broadcast(arith.constant(element_of(value.type), number), shape_of(value.type))


def _is_below(value: ir.Value, number: float) -> ir.Value:
    return arith.cmpf(arith.CmpFPredicate.OLT, value, _like(value, number))


def times(value: ir.Value, factor: float) -> ir.Value:
    return value if factor == 1 else arith.mulf(value, _like(value, factor))


def hardware(function: str, value: ir.Value) -> ir.Value:
    return tile.approximate(value.type, value, function)


def coarse_exp2(x: ir.Value, factor: float, may_flush: bool) -> ir.Value:
    """2^(x * factor). Rounding that product costs up to 2^-16 of the result."""
    if may_flush:
        return hardware("exp2", times(x, factor))
    root = hardware("exp2", times(x, factor / 2))
    return arith.mulf(root, root)


def coarse_quotient(a: ir.Value, b: ir.Value) -> ir.Value:
    """For a `b` of 1 or more. A quarter of it has a reciprocal that the hardware does not flush."""
    return arith.mulf(times(a, 0.25), hardware("rcp", times(b, 0.25)))


def _tanh_by_exp(x: ir.Value) -> ir.Value:
    """1 - 2 / (e^2x + 1), whose error is absolute."""
    one = _like(x, 1.0)
    return math_ops.fma(hardware("rcp", arith.addf(coarse_exp2(x, 2 * LOG2_E, True), one)), _like(x, -2.0), one)


def tanh(x: ir.Value) -> ir.Value:
    size, square = math_ops.absf(x), arith.mulf(x, x)
    series = _like(x, _TANH_SERIES[0])
    for coefficient in _TANH_SERIES[1:]:
        series = math_ops.fma(series, square, _like(x, coefficient))
    near_zero = math_ops.fma(arith.mulf(series, square), size, size)
    return math_ops.copysign(arith.select(_is_below(size, _TANH_SERIES_END), near_zero, _tanh_by_exp(size)), x)


def coarse_tanh(x: ir.Value) -> ir.Value:
    """Within 2^-14 of the result."""
    return arith.select(_is_below(math_ops.absf(x), 2.0**-7), x, _tanh_by_exp(x))


def tanh_beside_one(x: ir.Value) -> ir.Value:
    """Within 4 ulp from 0.6 up, and within 2^-22 below that, which suits a result that is added to 1."""
    return math_ops.copysign(_tanh_by_exp(math_ops.absf(x)), x)
