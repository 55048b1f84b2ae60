"""The GPU's atomics in terms of the host's, which take one element and know no narrow floats."""

from __future__ import annotations

from mlir import ir
from mlir.dialects import scf

from tileir import dtypes
from tileir.dialect.thread_ops import AtomicIfOp
from tileir.dialect.types import scalar_type
from tileir.lowering.scalar_atomics import llvm_atomic, update_float
from tileir.lowering.scalars import advance, constant, pack, register_type, unpack


def atomic_if(op: AtomicIfOp) -> list[ir.Value]:
    """A vector is atomic element by element on the GPU too."""
    dtype = getattr(dtypes, op.element)
    apply = update_float if dtype.bits < 32 else llvm_atomic
    choice = scf.IfOp(op.condition, [op.value.type], has_else=True)
    with ir.InsertionPoint(choice.then_block):
        values = unpack(op.value, register_type(scalar_type(dtype)))
        addresses = (advance(op.address, place * dtype.itemsize) for place in range(len(values)))
        scf.YieldOp([pack([apply(op.kind, dtype, address, value) for address, value in zip(addresses, values)])])
    with ir.InsertionPoint(choice.else_block):
        scf.YieldOp([constant(op.value.type, 0)])
    return [choice.result]
