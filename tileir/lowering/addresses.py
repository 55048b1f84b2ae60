"""Pointers to the elements of arrays and shared buffers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from mlir import ir
from mlir.dialects import llvm

from tileir.algebra.expr import Expr
from tileir.algebra.linear import ceil_log2
from tileir.analysis.indices import Indices, at
from tileir.dialect.types import ViewType
from tileir.lowering.index_code import apply_map
from tileir.lowering.scalars import GLOBAL, Int, advance, pointer
from tileir.lowering.thread import Thread
from tileir.targets import VECTOR_BYTES


class _Row(NamedTuple):
    number: Expr
    stride: Expr
    rest: Expr
    """Of the offset."""


def _gathered_row(indices: Indices, array: ir.Value, places: Sequence[Expr], offset: Expr) -> _Row | None:
    """Of a small, dense array. A row that is touched lies inside it, so 32 bits count the elements before the row."""
    axes = [axis for axis, place in enumerate(places) if place.reads_a_tile]
    last, facts = len(places) - 1, indices.facts(array)
    if len(axes) != 1 or axes[0] == last or not facts.small or facts.unit_axis != last:
        return None
    number, stride = places[axes[0]], indices.stride(array, axes[0])
    is_dense, rest = set(facts.merges).issuperset(range(axes[0], last)), offset - number * stride
    return _Row(number, stride, rest) if is_dense and not rest.reads_a_tile else None


class Addresses:
    """The addresses of one access. They share their common part, and differ by immediates where they can."""

    def __init__(self, thread: Thread, array: ir.Value, coords: Sequence[ir.Value]) -> None:
        self._thread, self._array, self._layout = thread, array, ViewType.of(array).layout
        places = [thread.indices[coord] for coord in coords]
        self.offset = thread.indices.offset(array, places)
        """In bytes, over the tile's coordinates."""
        self._row = None if self._layout else _gathered_row(thread.indices, array, places, self.offset)
        self._first: Expr | None = None

    def at(self, coords: Sequence[Expr]) -> ir.Value:
        if self._row:
            return self._in_row(self._row, coords)
        offset = at(self.offset, coords)
        return shared_address(self._thread, self._array, offset) if self._layout else self._global(offset)

    def _in_row(self, row: _Row, coords: Sequence[Expr]) -> ir.Value:
        code, number, rest = self._thread.code, at(row.number, coords), at(row.rest, coords)
        shift = ceil_log2(ViewType.of(self._array).dtype.itemsize)

        def start() -> Int:
            elements = code.integer(number, 32) * (code.integer(row.stride) >> shift).resized(32)
            return Int(advance(self._global(rest - rest.offset), (elements.resized(64) << shift).value))

        return advance(code.cached((self._array, row.stride, number, rest - rest.offset), start).value, rest.offset)

    def _global(self, offset: Expr) -> ir.Value:
        code, varying = self._thread.code, offset - offset.offset
        self._first = varying if self._first is None else self._first
        common = Expr({monomial: c for monomial, c in varying.terms.items() if self._first.terms.get(monomial) == c})

        def start() -> Int:
            base = llvm.inttoptr(pointer(GLOBAL), code.integer(self._thread.indices.base(self._array)).value)
            return Int(advance(base, code.integer(common).value))

        def moved() -> Int:
            address = code.cached((self._array, common), start).value
            return Int(address if varying == common else advance(address, code.integer(varying - common).value))

        return advance(code.cached((self._array, varying, "moved"), moved).value, offset.offset)


def shared_address(thread: Thread, buffer: ir.Value, offset: Expr) -> ir.Value:
    """`offset` is in bytes, before the swizzle."""
    layout = ViewType.of(buffer).layout
    assert layout
    # The swizzle repeats, so whole periods can be added after it.
    immediate = offset.offset - (offset.offset % layout.alignment if layout.swizzle else 0)
    if layout.swizzle and (offset - offset.offset).divisor % VECTOR_BYTES == 0:  # it moves whole vectors
        immediate += offset.offset % VECTOR_BYTES

    def swizzled() -> Int:
        plain = thread.code.integer(offset - immediate, 32)
        place = plain ^ apply_map(layout.swizzle_map, plain) if layout.swizzle else plain
        return Int(advance(thread.arena_pointer, (place + thread.values[buffer]).value))

    return advance(thread.code.cached((buffer, offset - immediate), swizzled).value, immediate)
