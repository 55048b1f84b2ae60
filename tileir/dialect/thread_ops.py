"""Per-thread ops that no upstream op can stand for. They stay named until the code forks to the GPU or the CPU."""

from __future__ import annotations

from collections.abc import Sequence

from mlir import ir

from tileir.dialect.declaration import FLAG, INT, Effect, Op, attribute, one_of, operand, operands, result
from tileir.dialect.types import ANY, BOOL, I32, INDEX, POINTER

NARROW_FLOAT = one_of("f16", "bf16", "e4m3", "e5m2")
MMA_TYPES = ("f16", "bf16", "tf32", "e4m3", "e5m2", "s8", "u8")


class LoadIfOp(Op, mnemonic="thread_load_if"):
    """One predicated, naturally aligned load of up to 16 bytes."""

    effect = Effect.READ
    result_type: ir.Type = result(ANY)
    condition: ir.Value = operand(BOOL)
    address: ir.Value = operand(ANY)
    otherwise: ir.Value = operand(ANY)


class StoreIfOp(Op, mnemonic="thread_store_if"):
    """One predicated, naturally aligned store of up to 16 bytes."""

    effect = Effect.WRITE
    condition: ir.Value = operand(BOOL)
    address: ir.Value = operand(ANY)
    value: ir.Value = operand(ANY)


class NarrowOp(Op, mnemonic="thread_narrow"):
    """Rounds two f32 to a narrow float's bits, as `cvt.rn` does, saturating for fp8. Gives a vector of two integers."""

    result_type: ir.Type = result(ANY)
    values: Sequence[ir.Value] = operands(ANY)
    format: str = attribute(NARROW_FLOAT)


class WidenOp(Op, mnemonic="thread_widen"):
    """A narrow float's bits as an f32."""

    result_type: ir.Type = result(ANY)
    bits: ir.Value = operand(ANY)
    format: str = attribute(NARROW_FLOAT)


class WgmmaOp(Op, mnemonic="thread_wgmma"):
    """One `wgmma` of 64 rows and `n` columns. The accumulator is in private memory, which the GPU keeps in registers."""

    effect = Effect.WRITE
    accumulator: ir.Value = operand(POINTER)
    a: ir.Value = operand(INDEX)
    b: ir.Value = operand(INDEX)
    n: int = attribute(INT)
    element: str = attribute(one_of(*MMA_TYPES))
    transpose_a: bool = attribute(FLAG, default=False)
    transpose_b: bool = attribute(FLAG, default=False)


class PinOp(Op, mnemonic="thread_pin"):
    """Keeps uses of `count` accumulator registers from moving across this point."""

    effect = Effect.WRITE
    accumulator: ir.Value = operand(POINTER)
    count: int = attribute(INT)
    integer: bool = attribute(FLAG, default=False)


class RemoteArriveOp(Op, mnemonic="thread_remote_arrive"):
    """Arrives on the mbarrier at the same address in block `rank` of the cluster."""

    effect = Effect.WRITE
    address: ir.Value = operand(ANY)
    rank: ir.Value = operand(I32)
