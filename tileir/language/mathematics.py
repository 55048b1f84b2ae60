"""Elementwise functions of floats. Integers are converted to f32 first."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from tileir import dtypes
from tileir.dtypes import DType
from tileir.language import unsettled
from tileir.language.arithmetic import absolute, apply, as_float, maximum, minimum, warn_of_fp8, where
from tileir.language.lazy import dialect
from tileir.language.promotion import promote
from tileir.language.tile import Tile, as_tile, as_value, convert, typed
from tileir.language.tracing import build


def _named(function: Callable[[Any], Tile], name: str, summary: str) -> Callable[[Any], Tile]:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = summary
    return function


def _function(name: str, summary: str) -> Callable[[Any], Tile]:
    def function(x: Any) -> Tile:
        tile = as_tile(x, name)
        return apply(f"math.{name}", as_float(typed(tile)), tile)

    return _named(function, name, summary)


def _rounding(name: str, op: str, summary: str) -> Callable[[Any], Tile]:
    def function(x: Any) -> Tile:
        tile = as_tile(x, name)
        return apply(f"math.{op}", typed(tile), tile) if tile.dtype.is_float else tile

    return _named(function, name, f"{summary} Integers stay as they are.")


exp = _function("exp", "e to the power of each element.")
exp2 = _function("exp2", "2 to the power of each element.")
expm1 = _function("expm1", "`exp(x) - 1`, which keeps its precision near 0.")
log = _function("log", "The natural logarithm of each element.")
log2 = _function("log2", "The base-2 logarithm of each element.")
log1p = _function("log1p", "`log(1 + x)`, which keeps its precision near 0.")
sqrt = _function("sqrt", "The square root of each element.")
rsqrt = _function("rsqrt", "One over the square root of each element.")
erf = _function("erf", "The error function of each element.")
sin = _function("sin", "The sine of each element, in radians.")
cos = _function("cos", "The cosine of each element, in radians.")
tan = _function("tan", "The tangent of each element, in radians.")
asin = _function("asin", "The inverse sine of each element, from -pi / 2 to pi / 2.")
acos = _function("acos", "The inverse cosine of each element, from 0 to pi.")
atan = _function("atan", "The inverse tangent of each element, from -pi / 2 to pi / 2.")
sinh = _function("sinh", "The hyperbolic sine of each element.")
cosh = _function("cosh", "The hyperbolic cosine of each element.")
tanh = _function("tanh", "The hyperbolic tangent of each element.")
floor = _rounding("floor", "floor", "Each element rounded down.")
ceil = _rounding("ceil", "ceil", "Each element rounded up.")
trunc = _rounding("trunc", "trunc", "Each element rounded toward zero.")
round = _rounding("round", "roundeven", "Each element rounded to the nearest whole number, and a tie to the even one.")


def _of_several(name: str, *operands: Any) -> Tile:
    values = [as_value(value, name) for value in operands]
    result = as_float(promote([typed(value) for value in values]))
    warn_of_fp8(name, result.dtype, *values)
    return apply(f"math.{name}", result, *values)


def fma(a: Any, b: Any, c: Any) -> Tile:
    """`a * b + c` in one instruction, rounded once. Only `fast_math` lets the compiler fuse the two operators."""
    return _of_several("fma", a, b, c)


def atan2(y: Any, x: Any) -> Tile:
    """The angle of the point `(x, y)`, from -pi to pi."""
    return _of_several("atan2", y, x)


def copysign(x: Any, sign: Any) -> Tile:
    """The magnitude of `x` with the sign of `sign`."""
    return _of_several("copysign", x, sign)


def _computed_in(least: DType, compute: Callable[[Tile], Tile], tile: Tile) -> Tile:
    """`compute` in `least` or a wider float, and rounded once to the tile's own."""
    if unsettled.is_unsettled(tile):
        return unsettled.computed(lambda part: _computed_in(least, compute, part), tile)
    dtype, strength = as_float(typed(tile))
    wide = compute(tile.astype(dtypes.f64 if dtype == dtypes.f64 else least))
    return Tile(convert(wide, dtype)._use(), dtype, tile.shape, strength)


def sigmoid(x: Any) -> Tile:
    """`1 / (1 + exp(-x))`, which keeps its precision where that `exp` would overflow."""

    def compute(wide: Tile) -> Tile:
        small = exp(-absolute(wide))
        return where(wide < 0, small, 1.0) / (1 + small)

    return _computed_in(dtypes.f32, compute, as_tile(x, "sigmoid"))


def lgamma(x: Any) -> Tile:
    """The natural logarithm of the magnitude of the gamma function."""

    def compute(wide: Tile) -> Tile:
        return Tile(build(dialect.log_gamma, wide._use().type, wide._use()), wide.dtype, wide.shape)

    # In f32 the GPU's library loses every digit near the function's zeros below -2.
    return _computed_in(dtypes.f64, compute, as_tile(x, "lgamma"))


def clip(x: Any, min: Any = None, max: Any = None) -> Any:
    """Each element brought within the bounds, either of which may be `None`. Where they cross, `max` wins."""
    x, min, max = as_value(x, "clip"), *(None if bound is None else as_value(bound, "clip") for bound in (min, max))
    raised = x if min is None else maximum(x, min)
    return raised if max is None else minimum(raised, max)


def _magnitude(x: Any, what: str) -> Tile:
    """In a float that has infinity."""
    tile = as_tile(x, what)
    is_wide = tile.dtype == dtypes.f64 or unsettled.is_unsettled(tile)
    return absolute(tile.astype(dtypes.f64 if is_wide else dtypes.f32))


def isnan(x: Any) -> Tile:
    """Whether each element is NaN."""
    tile = as_tile(x, "isnan")
    return tile != tile


def isinf(x: Any) -> Tile:
    """Whether each element is an infinity."""
    return _magnitude(x, "isinf") == math.inf


def isfinite(x: Any) -> Tile:
    """Whether each element is neither an infinity nor NaN."""
    return _magnitude(x, "isfinite") < math.inf
