"""Bit fields of packed words. The two nibbles of a byte are spread over a pair of registers at once."""

from __future__ import annotations

import itertools

from tileir.algebra.expr import Expr
from tileir.analysis.indices import at
from tileir.dialect.folded_ops import FieldOp
from tileir.dialect.thread_ops import NibblesOp
from tileir.dialect.tile_ops import ConvertOp
from tileir.dialect.types import Shape, is_tile
from tileir.lowering import numbers
from tileir.lowering.scalars import integer, unpack
from tileir.lowering.thread import Registers, Thread, rule


@rule(FieldOp)
def _field(thread: Thread, op: FieldOp) -> None:
    if not is_tile(op.result_type):
        thread.elementwise(op)
        return
    layout = thread.layout(op.result, op)
    words, fields = thread.registers(op.words, layout), Registers()
    source = op.words.owner
    loaded = thread.registers(source.value, layout) if isinstance(source, ConvertOp) else words  # as narrow words
    shifts = {offset: at(thread.indices[op.shift], thread.coords(layout, offset)) for offset in layout.offsets}

    def share_a_byte(low: Shape, high: Shape) -> bool:
        return op.bits == 4 and loaded[low] == loaded[high] and shifts[high] - shifts[low] == 4 and shifts[low] % 8 == 0

    pairs: dict[Expr, list[tuple[Shape, Shape]]] = {}
    for low, high in itertools.pairwise(layout.neighbours_first):
        if share_a_byte(low, high):
            pairs.setdefault(shifts[low] // 8, []).append((low, high))
    for byte, alike in pairs.items():
        for first, second in zip(alike[::2], [*alike[1::2], alike[-1]]):
            both = words[first[0]], words[second[0]]
            spread = NibblesOp([integer(32)] * 2, *both, thread.code.integer(byte, 32).value, op.flip)
            for pair, word in zip((first, second), spread.results):
                fields.update(zip(pair, unpack(word, integer(16))))
    for offset in layout.offsets:
        if offset not in fields:
            shift = thread.code.integer(shifts[offset], 32).value
            fields[offset] = numbers.field(words[offset], shift, op.bits, op.flip)
    thread.values[op.result] = {offset: fields[offset] for offset in layout.offsets}
