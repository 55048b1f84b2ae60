"""Reads, writes and atomics."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from tileir import dtypes
from tileir.errors import CompileError
from tileir.language import tracing
from tileir.language.lazy import dialect, ir
from tileir.language.promotion import Strength, category, settled
from tileir.language.rearrange import iota
from tileir.language.tile import (
    Shape,
    Tile,
    Value,
    as_tuple,
    as_value,
    broadcast,
    broadcast_shapes,
    convert,
    describe,
    operand,
    shape_of,
    tile_shape,
    typed,
)
from tileir.language.tracing import build
from tileir.language.views.base import is_static, stack_of
from tileir.language.views.calls import Sink, require_plain_memory
from tileir.language.views.view import View

_MODES = {"": "reporting", "checked": "checked", "unchecked": "unchecked"}
_ORDERS = ("relaxed", "acquire", "release", "acq_rel")


@dataclass(frozen=True)
class _Place:
    """A position, and the shape to which the tiles in it broadcast."""

    what: str
    pos: tuple[Value, ...]
    gathered: Shape

    @staticmethod
    def of(view: View, what: str, pos: Any) -> _Place:
        tracing.current()
        entries = tuple(as_value(entry, f"{what}: `pos`") for entry in as_tuple(pos))
        if len(entries) != view.ndim:
            raise CompileError(
                f"{what}: `pos` needs one entry for each of the view's {view.ndim} axes, got {len(entries)}"
            )
        for axis, entry in enumerate(entries):
            if not typed(entry).dtype.is_integer:
                raise CompileError(f"{what}: `pos` must hold integers, and on axis {axis} it is {describe(entry)}")
        return _Place(what, entries, broadcast_shapes(f"{what}: `pos`", *map(shape_of, entries)))

    def covered_axes(self, count: int) -> list[int]:
        free = [axis for axis, entry in enumerate(self.pos) if not shape_of(entry)]
        if count > len(free):
            limit = f"only {len(free)} axes have a scalar in `pos`" if self.gathered else f"the view has {len(free)}"
            raise CompileError(f"{self.what}: the tile covers {count} axes, and {limit}")
        return free[len(free) - count :]

    def gathered_at(self, covered: list[int]) -> int:
        """Where the gathered axes go among the covered ones: in their place if they are together, else first."""
        places = {sum(other < axis for other in covered) for axis, entry in enumerate(self.pos) if shape_of(entry)}
        return places.pop() if len(places) == 1 else 0

    def operands(self, extents: Shape) -> tuple[list[ir.Value], Shape]:
        """The op's `pos` and the accessed shape, when a tile of `extents` is at each position."""
        covered = self.covered_axes(len(extents))
        if not self.gathered:
            return [operand(entry, dtypes.i64) for entry in self.pos], extents
        split = self.gathered_at(covered)
        shape = tile_shape(extents[:split] + self.gathered + extents[split:], self.what)
        operands = []
        for axis, entry in enumerate(self.pos):
            cells = convert(entry, dtypes.i64)
            if cells.shape:
                cells = cells.reshape(cells.shape + (1,) * (len(extents) - split))
            elif axis in covered:
                place = covered.index(axis)
                cells = iota(shape, place if place < split else place + len(self.gathered)) + entry
            operands.append(operand(cells, dtypes.i64, shape))
        return operands, shape

    def operands_for(self, value: Shape) -> tuple[list[ir.Value], Shape]:
        """The same for a written tile, whose axes beyond the gathered ones cover the view's."""
        count = max(len(value) - len(self.gathered), 0)
        split = self.gathered_at(self.covered_axes(count))
        operands, shape = self.operands(value[:split] + value[len(value) - count + split :] if count else ())
        if any(old not in (1, new) for old, new in zip(reversed(value), reversed(shape))):
            raise CompileError(f"{self.what}: a tile of shape {value} does not fit positions of shape {shape}")
        return operands, shape


def _whole_shape(view: View, what: str) -> Shape:
    if not is_static(view.shape):
        raise CompileError(
            f"{what}: without `pos` the whole view is accessed, which needs a static shape, and this one is "
            f"{view.shape}. Give a position, or take a window."
        )
    return tile_shape(view.shape, what)


def _result(value: ir.Value, dtype: dtypes.DType, shape: Shape) -> Tile:
    return Tile(value, dtype, shape, Strength.TILE if tracing.current().region.function else Strength.SCALAR)


def _masked(stack: ir.Value, what: str, mask: Any, shape: Shape) -> ir.Value:
    """The stack, for an access of `shape`."""
    if mask is None:
        return stack
    test = as_value(mask, f"{what}: `mask`")
    if typed(test).dtype != dtypes.bool:
        raise CompileError(f"{what}: `mask` must hold bools, and it is {describe(test)}. Compare it, as in `m != 0`.")
    given = shape_of(test)
    if len(given) > len(shape) or any(old not in (1, new) for old, new in zip(reversed(given), reversed(shape))):
        raise CompileError(f"{what}: a mask of shape {given} does not broadcast to the accessed shape, {shape}")
    return build(dialect.masked, stack.type, stack, operand(test, dtypes.bool, shape if given else ()))


def _cache_hint(what: str, cache: Any) -> str | None:
    if cache is not None and not (isinstance(cache, str) and cache in dialect.access_ops.CACHE_HINTS):
        given = repr(cache) if isinstance(cache, str) else describe(cache)
        raise CompileError(f"{what}: `cache` must be None or one of {dialect.access_ops.CACHE_HINTS}, got {given}")
    return cache


def read(view: View, what: str, pos: Any, shape: Any, mask: Any, cache: Any, fill: Any = None) -> Tile:
    tracing.current()
    if pos is None:
        pos, shape = (0,) * view.ndim, _whole_shape(view, what) if shape is None else shape
    place = _Place.of(view, what, pos)
    positions, extents = place.operands(() if shape is None else tile_shape(shape, what))
    stack, hint = _masked(view._emit(), what, mask, extents), _cache_hint(what, cache)
    dtype = dialect.ViewType.of(stack).dtype
    result = dialect.tile_type(extents, dtype)
    if what != "read_masked":
        mode = _MODES[what.partition("_")[2]]
        return _result(build(dialect.read, result, stack, positions, mode, hint), dtype, extents)
    if shape_of(fill := as_value(fill, "read_masked: `fill`")):
        raise CompileError(
            f"read_masked: `fill` must be a scalar, not {describe(fill)}. Use ti.where and is_in_bounds."
        )
    return _result(build(dialect.read_masked, result, stack, operand(fill, dtype), positions, hint), dtype, extents)


def require_writable(view: View, what: str) -> None:
    if reason := view._why_read_only():
        raise CompileError(f"{what}: {reason}.")
    function = tracing.current().region.function
    if function and not function.may_write:
        raise CompileError(f"{what}: {function.purpose} may only read. Use ti.sink for a function that writes.")


def write(view: View, what: str, pos: Any, tile: Any, mask: Any, cache: Any) -> None:
    require_writable(view, what)
    if tile is None:
        pos, tile = None, pos
    value = as_value(tile, f"{what}(pos, tile)")
    offered = typed(value)
    is_pliable = offered.strength <= Strength.WEAK and category(offered.dtype) <= category(view.dtype)
    dtype = view._type_taken(view.dtype if is_pliable else settled(offered))
    value = convert(value, dtype)
    if pos is None:
        pos, value = (0,) * view.ndim, broadcast(value, _whole_shape(view, what))
    positions, shape = _Place.of(view, what, pos).operands_for(value.shape)
    stack, mode = _masked(view._emit(dtype), what, mask, shape), _MODES[what.partition("_")[2]]
    build(dialect.write, stack, operand(value, dtype, shape), positions, mode, _cache_hint(what, cache))


def atomic(view: View, kind: str, pos: Any, tile: Any, order: str, mask: Any, expected: Any = None) -> Tile:
    what = f"atomic_{kind}"
    require_plain_memory(view, what)
    require_writable(view, what)
    dtype = view.dtype
    if order not in _ORDERS:
        raise CompileError(f"{what}: the order must be one of {_ORDERS}, got {order!r}")
    if kind in dialect.access_ops.BITWISE_ATOMICS and not dtype.is_integer:
        raise CompileError(f"{what} works on integers, and this view holds {dtype}")
    if not dtype.is_integer and dtype.bits < 16:
        raise CompileError(f"{what}: there are no atomics on {dtype}. Use integers, or floats of 16 bits or more.")
    values = [as_value(value, what) for value in ((tile, expected) if kind == "cas" else (tile,))]
    positions, shape = _Place.of(view, what, pos).operands_for(broadcast_shapes(what, *map(shape_of, values)))
    value, *compared = (operand(value, dtype, shape) for value in values)
    stack = _masked(view._emit(dtype), what, mask, shape)
    return _result(build(dialect.atomic, value.type, stack, value, positions, kind, order, *compared), dtype, shape)


def is_in_bounds(view: View, pos: Any) -> Tile:
    positions, shape = _Place.of(view, "is_in_bounds", pos).operands(())
    *_, source = stack_of(view)
    stack = view._emit(view.dtype if isinstance(source, Sink) else None)
    return _result(
        build(dialect.in_bounds, dialect.tile_type(shape, dtypes.bool), stack, positions), dtypes.bool, shape
    )
