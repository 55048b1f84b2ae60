"""Elementwise functions of floats. Integers are converted to f32 first."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tileir.language.arithmetic import apply, as_float, warn_of_fp8
from tileir.language.promotion import promote
from tileir.language.tile import Tile, as_tile, as_value, typed


def _function(name: str, summary: str) -> Callable[[Any], Tile]:
    def function(x: Any) -> Tile:
        tile = as_tile(x, name)
        return apply(f"math.{name}", as_float(typed(tile)), tile)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = summary
    return function


exp = _function("exp", "e to the power of each element.")
exp2 = _function("exp2", "2 to the power of each element.")
log = _function("log", "The natural logarithm of each element.")
log2 = _function("log2", "The base-2 logarithm of each element.")
sqrt = _function("sqrt", "The square root of each element.")
rsqrt = _function("rsqrt", "One over the square root of each element.")
tanh = _function("tanh", "The hyperbolic tangent of each element.")
erf = _function("erf", "The error function of each element.")
sin = _function("sin", "The sine of each element, in radians.")
cos = _function("cos", "The cosine of each element, in radians.")


def fma(a: Any, b: Any, c: Any) -> Tile:
    """`a * b + c` in one instruction, rounded once. The compiler never fuses the two operators by itself."""
    values = [as_value(value, "fma") for value in (a, b, c)]
    result = as_float(promote([typed(value) for value in values]))
    warn_of_fp8("fma", result.dtype, *values)
    return apply("math.fma", result, *values)


def floor(x: Any) -> Tile:
    """Each element rounded down. Integers stay as they are."""
    tile = as_tile(x, "floor")
    return apply("math.floor", typed(tile), tile) if tile.dtype.is_float else tile
