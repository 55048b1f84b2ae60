"""Calls of libdevice and of the C library, for the functions that MLIR lacks or lowers with a loss."""

from __future__ import annotations

from mlir import ir
from mlir.dialects import llvm


def call_library(name: str, op: ir.OpView, top: ir.Block) -> list[ir.Value]:
    """The function of `op`'s one operand, under C's name for its type. It is declared in `top`."""
    (value,) = op.operands
    symbol = name + "f" * (value.type == ir.F32Type.get())
    if not any(isinstance(known, llvm.LLVMFuncOp) and known.sym_name.value == symbol for known in top):
        signature = ir.Type.parse(f"!llvm.func<{value.type} ({value.type})>")
        llvm.LLVMFuncOp(symbol, ir.TypeAttr.get(signature), ip=ir.InsertionPoint.at_block_begin(top))
    return [llvm.CallOp(value.type, [value], [], [], callee=symbol).result]
