"""Atomics, with the fences that their order asks for."""

from __future__ import annotations

from mlir import ir
from mlir.dialects import arith, llvm, scf

from tileir.dialect.access_ops import BITWISE_ATOMICS
from tileir.dialect.folded_ops import AtomicRmwOp
from tileir.dialect.types import Shape
from tileir.lowering import numbers
from tileir.lowering.access import Access, Run
from tileir.lowering.scalars import (
    Int,
    bitcast,
    bits_of,
    constant,
    integer,
    negate,
)
from tileir.lowering.thread import Thread, rule


@rule(AtomicRmwOp)
def _atomic_rmw(thread: Thread, op: AtomicRmwOp) -> None:
    access = Access(thread, op)
    access.record()
    values = thread.registers(op.value, access.layout)
    expected = {} if op.expected is None else thread.registers(op.expected, access.layout)
    if op.releases:
        llvm.fence(llvm.AtomicOrdering.acq_rel, syncscope="device")
    olds = {}
    for run in access.runs(masked=True, once=True):
        (offset,) = run.offsets

        def apply(run: Run = run, offset: Shape = offset) -> list[ir.Value]:
            return [_atomic(access, access.addresses.at(run.coords), values[offset], expected.get(offset))]

        condition = thread.code.condition(run.accepted)
        (olds[offset],) = thread.choose(
            condition, [access.stored_type], apply, lambda: [constant(access.stored_type, 0)]
        )
    if op.acquires:
        llvm.fence(llvm.AtomicOrdering.acq_rel, syncscope="device")
    thread.values[op.result] = olds


def _compare_and_swap(address: ir.Value, expected: ir.Value, value: ir.Value) -> ir.Value:
    relaxed = llvm.AtomicOrdering.monotonic
    pair = llvm.cmpxchg(address, expected, value, relaxed, relaxed, syncscope="device")
    return llvm.extractvalue(value.type, pair, [0])


def _atomic(access: Access, address: ir.Value, value: ir.Value, expected: ir.Value | None) -> ir.Value:
    assert isinstance(access.op, AtomicRmwOp)
    kind, dtype = access.op.kind, access.dtype
    if expected is not None:
        return bitcast(_compare_and_swap(address, bits_of(expected), bits_of(value)), value.type)
    if kind == "exchange" or dtype.is_integer or (kind == "add" and dtype.bits >= 32):
        prefix = "f" if dtype.is_float else "u" if dtype.kind == "unsigned" and kind != "add" else ""
        prefix = "_" if kind in BITWISE_ATOMICS else prefix
        operation = llvm.AtomicBinOp["xchg" if kind == "exchange" else prefix + kind]
        return llvm.atomicrmw(operation, address, value, llvm.AtomicOrdering.monotonic, syncscope="device")

    # The hardware has no float maximum that propagates NaN, and the host no sum of narrow floats.
    combine, word = {"add": arith.addf, "max": arith.maximumf, "min": arith.minimumf}[kind], integer(dtype.bits)
    loop = scf.WhileOp([word], [llvm.load(word, address, volatile_=True)])
    with ir.InsertionPoint(attempt := loop.before.blocks.append(word)):
        (guess,) = attempt.arguments
        (wanted,) = numbers.narrow([combine(*numbers.widen([bitcast(guess, value.type), value], dtype))], dtype)
        found = _compare_and_swap(address, guess, bits_of(wanted))
        scf.ConditionOp(negate(Int(found).equals(guess)), [found])
    with ir.InsertionPoint(retry := loop.after.blocks.append(word)):
        scf.YieldOp(list(retry.arguments))
    return bitcast(loop.result, value.type)
