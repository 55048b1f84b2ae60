"""Bit fields of packed words. The two nibbles of a byte are spread over a pair of registers at once."""

from __future__ import annotations

from tileir.dialect.folded_ops import FieldOp
from tileir.dialect.thread_ops import NibblesOp
from tileir.dialect.types import Shape, is_tile
from tileir.lowering import numbers
from tileir.lowering.scalars import integer, unpack
from tileir.lowering.thread import Registers, Thread, rule
from tileir.passes.support.indices import at


@rule(FieldOp)
def _field(thread: Thread, op: FieldOp) -> None:
    if not is_tile(op.result_type):
        thread.elementwise(op)
        return
    layout = thread.layout(op.result, op)
    words, fields = thread.registers(op.words, layout), Registers()
    shifts = {offset: at(thread.indices[op.shift], thread.coords(layout, offset)) for offset in layout.offsets}

    def share_a_byte(low: Shape, high: Shape) -> bool:
        return op.bits == 4 and words[low] == words[high] and shifts[high] - shifts[low] == 4 and shifts[low] % 8 == 0

    for offset, following in zip(layout.offsets, [*layout.offsets[1:], None]):
        if offset in fields:
            continue
        if following and share_a_byte(offset, following):
            pair = NibblesOp(words[offset], thread.code.integer(shifts[offset] // 8, 32).value, op.flip)
            fields[offset], fields[following] = unpack(pair.result, integer(16))
        else:
            fields[offset] = numbers.field(
                words[offset], thread.code.integer(shifts[offset], 32).value, op.bits, op.flip
            )
    thread.values[op.result] = fields
