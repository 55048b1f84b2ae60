"""The arrays of a list, which a table in global memory describes."""

from __future__ import annotations

from mlir.dialects import arith, llvm

from tileir.analysis.indices import Parameter
from tileir.dialect.view_ops import MemberOp
from tileir.lowering.launch import description_of
from tileir.lowering.scalars import GLOBAL, Int, advance, integer, pointer
from tileir.lowering.thread import Thread, rule

_SLOT_BYTES = 8


@rule(MemberOp)
def _member(thread: Thread, op: MemberOp) -> None:
    """An index out of range, negative too, gets the table's last row, which is an empty array."""
    table, length = (
        thread.launch.value(key) for key in (Parameter("table", op.arrays), Parameter("length", op.arrays))
    )
    slots, row = description_of(op.result), Int(arith.minui(thread.scalar(op.index), length))
    start = advance(llvm.inttoptr(pointer(GLOBAL), table), (row * (len(slots) * _SLOT_BYTES)).value)
    thread.values[op.result] = {
        slot: llvm.load(integer(64), advance(start, place * _SLOT_BYTES), alignment=_SLOT_BYTES, invariant=True)
        for place, slot in enumerate(slots)
    }
