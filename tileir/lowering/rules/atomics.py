"""Atomics, with the fences that their order asks for."""

from __future__ import annotations

from mlir import ir
from mlir.dialects import llvm

from tileir.analysis.vectors import atomic_width
from tileir.dialect.folded_ops import AtomicRmwOp
from tileir.dialect.structure import users
from tileir.dialect.thread_ops import AtomicIfOp
from tileir.lowering.access import Access, Run
from tileir.lowering.float_extremes import Update, suits_integer_atomics, update_extremes
from tileir.lowering.scalar_atomics import compare_and_swap, llvm_atomic, update_float
from tileir.lowering.scalars import bitcast, bits_of, constant, pack, unpack
from tileir.lowering.sectors import is_in_pairs, trade_pairs
from tileir.lowering.thread import Registers, Thread, rule


@rule(AtomicRmwOp)
def _atomic_rmw(thread: Thread, op: AtomicRmwOp) -> None:
    access, is_used = Access(thread, op), bool(users(op.result))
    values = thread.registers(op.value, access.layout)
    expected = {} if op.expected is None else thread.registers(op.expected, access.layout)
    if not is_used and is_in_pairs(access):
        access, values = trade_pairs(access, values)
    access.record()
    has_instruction = atomic_width(op, thread.indices)[0] > 0

    def apply(run: Run) -> list[ir.Value]:
        condition, address = thread.code.condition(run.accepted), access.addresses.at(run.coords)
        if has_instruction:
            packed = pack([values[offset] for offset in run.offsets])
            # `red` reads nothing, so no fence makes an acquire of it.
            types = [packed.type] * (is_used or op.acquires)
            made = AtomicIfOp(types, condition, address, packed, op.kind, access.dtype.name)
            return unpack(made.result, access.stored_type) if is_used else []
        (offset,) = run.offsets
        return thread.choose(
            condition,
            [access.stored_type],
            lambda: [_one_element(access, address, values[offset], expected.get(offset))],
            lambda: [constant(access.stored_type, 0)],
        )

    def emit(masked: bool) -> list[ir.Value]:
        olds = Registers()
        for run in access.runs(masked, once=True):
            olds.update(zip(run.offsets, apply(run)))
        return [olds[offset] for offset in access.layout.offsets] if is_used else []

    if op.releases:
        llvm.fence(llvm.AtomicOrdering.acq_rel, syncscope="device")
    if has_instruction:
        access.emit(emit)
    elif suits_integer_atomics(op, thread.indices):
        thread.values[op.result] = _extremes(access, op.kind, values)
    else:
        thread.values[op.result] = dict(zip(access.layout.offsets, emit(masked=True)))
    if op.acquires:
        llvm.fence(llvm.AtomicOrdering.acq_rel, syncscope="device")


def _extremes(access: Access, kind: str, values: Registers) -> Registers:
    thread, runs = access.thread, list(access.runs(masked=True, once=True))
    updates = (
        Update(thread.code.condition(run.accepted), access.addresses.at(run.coords), values[run.offsets[0]])
        for run in runs
    )
    return dict(zip((run.offsets[0] for run in runs), update_extremes(thread, kind, updates)))


def _one_element(access: Access, address: ir.Value, value: ir.Value, expected: ir.Value | None) -> ir.Value:
    assert isinstance(access.op, AtomicRmwOp)
    kind, dtype = access.op.kind, access.dtype
    if expected is not None:
        return bitcast(compare_and_swap(address, bits_of(expected), bits_of(value)), value.type)
    if kind == "exchange" or dtype.is_integer:
        return llvm_atomic(kind, dtype, address, value)
    # The hardware has no float maximum that propagates NaN.
    return update_float(kind, dtype, address, value, may_skip=kind != "add" and access.op.order == "relaxed")
