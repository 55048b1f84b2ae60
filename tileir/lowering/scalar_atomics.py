"""Atomics on one element: LLVM's own, and loops around a compare-and-swap for those that it lacks."""

from __future__ import annotations

from mlir import ir
from mlir.dialects import arith, llvm, scf

from tileir.dialect.access_ops import BITWISE_ATOMICS
from tileir.dtypes import DType
from tileir.lowering import numbers
from tileir.lowering.scalars import Int, bitcast, bits_of, integer, negate

_COMBINE = {"add": arith.addf, "max": arith.maximumf, "min": arith.minimumf}


def llvm_atomic(kind: str, dtype: DType, address: ir.Value, value: ir.Value) -> ir.Value:
    name = "xchg" if kind == "exchange" else f"_{kind}" if kind in BITWISE_ATOMICS else kind
    prefix = {("float", "add"): "f", ("unsigned", "max"): "u", ("unsigned", "min"): "u"}.get((dtype.kind, kind), "")
    operation, relaxed = llvm.AtomicBinOp[prefix + name], llvm.AtomicOrdering.monotonic
    return llvm.atomicrmw(operation, address, value, relaxed, syncscope="device")


def compare_and_swap(address: ir.Value, expected: ir.Value, value: ir.Value) -> ir.Value:
    relaxed = llvm.AtomicOrdering.monotonic
    pair = llvm.cmpxchg(address, expected, value, relaxed, relaxed, syncscope="device")
    return llvm.extractvalue(value.type, pair, [0])


def update_float(kind: str, dtype: DType, address: ir.Value, value: ir.Value, may_skip: bool = False) -> ir.Value:
    """Gives the old value. With `may_skip`, an update that changes nothing only reads, as most of a maximum's do."""
    word = integer(dtype.bits)
    loop = scf.WhileOp([word], [llvm.load(word, address, volatile_=True)])
    with ir.InsertionPoint(attempt := loop.before.blocks.append(word)):
        (guess,) = attempt.arguments
        (wanted,) = numbers.narrow([_COMBINE[kind](*numbers.widen([bitcast(guess, value.type), value], dtype))], dtype)
        if may_skip:
            choice = scf.IfOp(Int(bits_of(wanted)).equals(guess), [word], has_else=True)
            with ir.InsertionPoint(choice.then_block):
                scf.YieldOp([guess])
            with ir.InsertionPoint(choice.else_block):
                scf.YieldOp([compare_and_swap(address, guess, bits_of(wanted))])
            found = choice.result
        else:
            found = compare_and_swap(address, guess, bits_of(wanted))
        scf.ConditionOp(negate(Int(found).equals(guess)), [found])
    with ir.InsertionPoint(retry := loop.after.blocks.append(word)):
        scf.YieldOp(list(retry.arguments))
    return bitcast(loop.result, value.type)
