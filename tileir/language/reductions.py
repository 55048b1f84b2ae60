"""Reductions and scans."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from tileir import dtypes
from tileir.dtypes import DType
from tileir.errors import CompileError
from tileir.language import rearrange
from tileir.language.arithmetic import where
from tileir.language.lazy import dialect
from tileir.language.outlining import outline
from tileir.language.promotion import UNSIGNED, Strength
from tileir.language.tile import Tile, as_tile, as_tuple, as_value, convert, describe, static_flag, typed
from tileir.language.tracing import build

Axes = int | Sequence[int] | None


def _axes(tile: Tile, axis: Axes, what: str) -> list[int]:
    if axis is None:
        return list(range(tile.ndim))
    axes = [rearrange.normal_axis(one, tile.ndim, what) for one in as_tuple(axis)]
    if len(set(axes)) < len(axes):
        raise CompileError(f"{what}: the axes {tuple(axes)} repeat")
    return sorted(axes)


def _combine(op: Any, parts: Sequence[Tile], axis: int, **how: str) -> list[Tile]:
    shape = parts[0].shape
    if shape[axis] == 1:
        return list(parts)
    if op is dialect.ReduceOp:
        shape = (*shape[:axis], 1, *shape[axis + 1 :])
    types = [dialect.tile_type(shape, part.dtype) for part in parts]
    made = build(op, types, [part._use() for part in parts], axis, **how)
    return [Tile(value, part.dtype, shape) for value, part in zip(made.results, parts)]


def _reduce(parts: Sequence[Tile], axes: list[int], keepdims: bool, **how: str) -> list[Tile]:
    for axis in reversed(axes):
        parts = _combine(dialect.ReduceOp, parts, axis, **how)
    shape = [extent for axis, extent in enumerate(parts[0].shape) if keepdims or axis not in axes]
    return [rearrange.reshape(part, shape) for part in parts]


def _scan(what: str, parts: Sequence[Tile], axis: int, reverse: bool, **how: str) -> list[Tile]:
    axis = rearrange.normal_axis(axis, parts[0].ndim, what)
    if not static_flag(reverse, f"{what}: `reverse`"):
        return _combine(dialect.ScanOp, parts, axis, **how)
    backwards = (*[slice(None)] * axis, slice(None, None, -1))
    return [part[backwards] for part in _combine(dialect.ScanOp, [part[backwards] for part in parts], axis, **how)]


def _widened(x: Any, dtype: DType | None, what: str) -> Tile:
    tile = as_tile(x, what)
    if dtype is not None:
        tile = tile.astype(dtype)
    if tile.dtype.is_float:
        return tile if tile.dtype == dtypes.f64 else convert(tile, dtypes.f32)
    keeps_type = tile.dtype == dtypes.u64 or (dtype is not None and dtype.is_integer)
    return tile if keeps_type else convert(tile, dtypes.i64)


def _total(what: str, kind: str, x: Any, axis: Axes, keepdims: bool, dtype: DType | None) -> Tile:
    tile = _widened(x, dtype, what)
    total = _reduce([tile], _axes(tile, axis, what), keepdims, kind=kind)[0]
    return total if dtype is None else total.astype(dtype)


def sum(x: Any, axis: Axes = None, *, keepdims: bool = False, dtype: DType | None = None) -> Tile:
    """Narrow floats sum in f32, and give f32. Bools and integers sum in 64 bits, unless `dtype` says otherwise."""
    return _total("sum", "add", x, axis, keepdims, dtype)


def prod(x: Any, axis: Axes = None, *, keepdims: bool = False, dtype: DType | None = None) -> Tile:
    """The elements multiplied together, in the type of `sum`."""
    return _total("prod", "mul", x, axis, keepdims, dtype)


def mean(x: Any, axis: Axes = None, *, keepdims: bool = False) -> Tile:
    """The sum over the number of elements: f64 for f64, and else f32."""
    tile = as_tile(x, "mean")
    # A sum of 64-bit integers could wrap.
    total = _total("mean", "add", tile, axis, keepdims, dtypes.f64 if tile.dtype.bits == 64 else None)
    return (total / (tile.size // total.size)).astype(dtypes.f64 if tile.dtype == dtypes.f64 else dtypes.f32)


def _running(what: str, kind: str, x: Any, axis: int | None, dtype: DType | None, reverse: bool) -> Tile:
    tile = _widened(x, dtype, what)
    if axis is None:
        tile, axis = tile.reshape(-1), 0
    (totals,) = _scan(what, [tile], axis, reverse, kind=kind)
    return totals if dtype is None else totals.astype(dtype)


def cumsum(x: Any, axis: int | None = None, *, dtype: DType | None = None, reverse: bool = False) -> Tile:
    """Inclusive running sums, in the type of `sum`. Without `axis`, of the flattened tile."""
    return _running("cumsum", "add", x, axis, dtype, reverse)


def cumprod(x: Any, axis: int | None = None, *, dtype: DType | None = None, reverse: bool = False) -> Tile:
    """As `cumsum`, but multiplying."""
    return _running("cumprod", "mul", x, axis, dtype, reverse)


def any(x: Any, axis: Axes = None, *, keepdims: bool = False) -> Tile:
    """Whether some element is not zero."""
    tile = as_tile(x, "any")
    return max(tile.astype(dtypes.bool), _axes(tile, axis, "any"), keepdims=keepdims)


def all(x: Any, axis: Axes = None, *, keepdims: bool = False) -> Tile:
    """Whether no element is zero."""
    tile = as_tile(x, "all")
    return min(tile.astype(dtypes.bool), _axes(tile, axis, "all"), keepdims=keepdims)


def _extreme(name: str, x: Any, axis: Axes, keepdims: bool) -> Tile:
    tile = as_tile(x, name)
    wide = convert(tile, dtypes.i32) if tile.dtype == dtypes.bool else tile
    kind = f"u{name}" if tile.dtype.kind == "unsigned" else name
    return convert(_reduce([wide], _axes(tile, axis, name), keepdims, kind=kind)[0], tile.dtype)


def max(x: Any, axis: Axes = None, *, keepdims: bool = False) -> Tile:
    """The greatest element, or NaN if there is one."""
    return _extreme("max", x, axis, keepdims)


def min(x: Any, axis: Axes = None, *, keepdims: bool = False) -> Tile:
    """The least element, or NaN if there is one."""
    return _extreme("min", x, axis, keepdims)


def _matches_or_is_nan(name: str, tile: Tile, extreme: Tile) -> Tile:
    """In one comparison an element: whether it is not at or below the float just under the maximum.

    Only NaN is not at or below +inf, which serves a maximum of NaN. Under -inf lies a NaN, which nothing is below.
    """
    wide, word = (dtypes.f64, dtypes.i64) if tile.dtype == dtypes.f64 else (dtypes.f32, dtypes.i32)
    tile, extreme = (convert(x, wide) if name == "max" else -convert(x, wide) for x in (tile, extreme))
    bits, negative_tiny = extreme.bitcast(word), 1 - 2 ** (word.bits - 1)
    under = where(extreme == 0, negative_tiny, where(bits < 0, bits + 1, bits - 1)).bitcast(wide)
    return ~(tile <= where(extreme != extreme, math.inf, under))


def _place_of_extreme(name: str, x: Any, axis: int | None, keepdims: bool) -> Tile:
    tile = as_tile(x, f"arg{name}")
    if axis is None:
        places = rearrange.arange(tile.size).reshape(tile.shape)
    else:
        axis = rearrange.normal_axis(axis, tile.ndim, f"arg{name}")
        places = rearrange.arange(tile.shape[axis]).reshape(-1, *[1] * (tile.ndim - 1 - axis))
    extreme = _extreme(name, tile, axis, keepdims=True)
    found = _matches_or_is_nan(name, tile, extreme) if tile.dtype.is_float else tile == extreme
    return min(where(found, places.astype(dtypes.i32), tile.size), axis, keepdims=keepdims).astype(dtypes.i64)


def argmax(x: Any, axis: int | None = None, *, keepdims: bool = False) -> Tile:
    """The first index of the greatest element, or of a NaN. Without `axis`, an index into the flattened tile."""
    return _place_of_extreme("max", x, axis, keepdims)


def argmin(x: Any, axis: int | None = None, *, keepdims: bool = False) -> Tile:
    """The first index of the least element, or of a NaN. Without `axis`, an index into the flattened tile."""
    return _place_of_extreme("min", x, axis, keepdims)


class _Combination:
    """A user's function of one tile or of a tuple. The ops take one type, so mixed types travel as 64 bits each."""

    def __init__(self, what: str, x: Any, fn: Callable[[Any, Any], Any]) -> None:
        if not callable(fn):
            raise CompileError(f"{what} takes (tile, function, axis), and the function is {describe(fn)}")
        self.what, self.fn, self.is_tuple = what, fn, isinstance(x, (tuple, list))
        parts = [as_tile(part, what) for part in as_tuple(x)]
        if len({part.shape for part in parts}) != 1:
            raise CompileError(f"{what} takes tiles of one shape, got {[part.shape for part in parts]}")
        self.dtypes = [part.dtype for part in parts]
        self.is_mixed = len(set(self.dtypes)) > 1
        self.parts = [self._pack(part) for part in parts]
        self.symbol = outline(what, [part.dtype for part in self.parts] * 2, self._body, may_capture=False).symbol

    def _pack(self, part: Tile) -> Tile:
        if not self.is_mixed:
            return part
        return convert(part.bitcast(UNSIGNED[part.dtype.bits]) if part.dtype.is_float else part, dtypes.i64)

    def unpack(self, parts: Sequence[Tile]) -> Any:
        if self.is_mixed:
            parts = [
                convert(part, UNSIGNED[dtype.bits]).bitcast(dtype) if dtype.is_float else convert(part, dtype)
                for part, dtype in zip(parts, self.dtypes)
            ]
        return tuple(parts) if self.is_tuple else parts[0]

    def _body(self, *scalars: Tile) -> list[Tile]:
        count = len(self.dtypes)
        results = as_tuple(self.fn(self.unpack(scalars[:count]), self.unpack(scalars[count:])))
        if len(results) != count:
            raise CompileError(f"{self.what}: the function must return {count} values, and it returned {len(results)}")
        packed = []
        for result, dtype in zip(results, self.dtypes):
            value = as_value(result, f"the result of {self.what}'s function")
            if typed(value).strength > Strength.WEAK and typed(value).dtype != dtype:
                raise CompileError(
                    f"{self.what}: the function takes {dtype} and returns {typed(value).dtype}. "
                    "Convert the tile or the result with astype."
                )
            packed.append(self._pack(convert(value, dtype)))
        return packed


def reduce(x: Any, fn: Callable[[Any, Any], Any], axis: Axes = None, *, keepdims: bool = False) -> Any:
    """Combines elements with `fn(a, b)`, which must be associative and commutative.

    If `x` is a tuple of tiles, then `a`, `b` and both results are tuples too.
    """
    combination = _Combination("reduce", x, fn)
    axes = _axes(combination.parts[0], axis, "reduce")
    return combination.unpack(_reduce(combination.parts, axes, keepdims, function=combination.symbol))


def scan(x: Any, fn: Callable[[Any, Any], Any], axis: int = -1, *, reverse: bool = False) -> Any:
    """An inclusive scan with `fn(earlier, later)`, which must be associative. `x` may be a tuple, as for `reduce`.

    With `reverse` it starts at the end, and `earlier` is then the part that lies nearer the end.
    """
    combination = _Combination("scan", x, fn)
    return combination.unpack(_scan("scan", combination.parts, axis, reverse, function=combination.symbol))
