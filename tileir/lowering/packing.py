"""How a tile's registers cross control flow."""

from __future__ import annotations

from collections.abc import Iterable

from mlir import ir

from tileir.algebra.register_layout import RegisterLayout
from tileir.lowering.scalars import pack, packed_type, register_type, unpack
from tileir.lowering.thread import Registers


class Packing:
    """Narrow neighbours share a word, as they were loaded or converted. Taking a word apart would wait for its load."""

    def __init__(self, tile: ir.Type, layout: RegisterLayout, axis: int | None = None) -> None:
        """Neighbours are those along `axis`, or else along the last axis that has any in one thread."""
        rank, self._item, self._offsets = len(layout.shape), register_type(tile), layout.offsets
        along = layout.neighbour_axis if axis is None else axis % rank
        self._count = min(32 // self._item.width, layout.contiguous(along)) if 1 < self._item.width < 32 else 1
        self._order = layout.offsets_along(along) if self._count > 1 else list(layout.offsets)
        word = packed_type(self._item, self._count) if self._count > 1 else self._item
        self.types = [word] * (len(self._order) // self._count)

    def words(self, registers: Registers) -> list[ir.Value]:
        items, count = [registers[offset] for offset in self._order], self._count
        return items if count == 1 else [pack(items[i : i + count]) for i in range(0, len(items), count)]

    def registers(self, words: Iterable[ir.Value]) -> Registers:
        items = words if self._count == 1 else (item for word in words for item in unpack(word, self._item))
        found = dict(zip(self._order, items))
        return {offset: found[offset] for offset in self._offsets}
