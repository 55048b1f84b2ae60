"""Per-thread ops that no upstream op can stand for. They stay named until the code forks to the GPU or the CPU."""

from __future__ import annotations

from collections.abc import Sequence

from mlir import ir

from tileir import dtypes, targets
from tileir.dialect.access_ops import CACHE
from tileir.dialect.declaration import FLAG, INT, Effect, Op, attribute, one_of, operand, operands, result, results
from tileir.dialect.types import ANY, BOOL, I32, INDEX, POINTER, Constraint, exactly

NARROW_FLOAT = one_of("f16", "bf16", "e4m3", "e5m2")
MMA_TYPES = ("f16", "bf16", "tf32", "e4m3", "e5m2", "s8", "u8")
_F32 = exactly("f32")
_ADDRESS = Constraint("a pointer", 'irdl.base "!llvm.ptr"', lambda type: str(type).startswith("!llvm.ptr"))
_WORD_TYPES = ("i8", "i16", "i32", "i64", "vector<2xi32>", "vector<4xi32>", "vector<2xi64>")
_WORDS = Constraint(f"one of {', '.join(_WORD_TYPES)}", "irdl.any", lambda type: str(type) in _WORD_TYPES)


class LoadIfOp(Op, mnemonic="thread_load_if"):
    """One predicated, naturally aligned load of up to 16 bytes."""

    effect = Effect.READ
    syntax = "$condition, $address"
    result_type: ir.Type = result(ANY, like="otherwise")
    condition: ir.Value = operand(BOOL)
    address: ir.Value = operand(_ADDRESS)
    otherwise: ir.Value = operand(_WORDS)
    cache: str | None = attribute(CACHE, default=None)

    def check(self) -> None:
        self.expect("a result of type", self.otherwise.type, self.result_type)


class StoreIfOp(Op, mnemonic="thread_store_if"):
    """One predicated, naturally aligned store of up to 16 bytes."""

    effect = Effect.WRITE
    condition: ir.Value = operand(BOOL)
    address: ir.Value = operand(_ADDRESS)
    value: ir.Value = operand(_WORDS)
    cache: str | None = attribute(CACHE, default=None)


class AtomicIfOp(Op, mnemonic="thread_atomic_if"):
    """One predicated, relaxed and naturally aligned atomic on each `element` of up to 16 bytes.

    With a result it is `atom`, and gives the old values, or else 0. Without one it is `red`, which nothing waits for.
    """

    effect = Effect.WRITE
    syntax = "$kind $condition, $address, $value"
    result_types: Sequence[ir.Type] = results(ANY)
    condition: ir.Value = operand(BOOL)
    address: ir.Value = operand(_ADDRESS)
    value: ir.Value = operand(_WORDS)
    kind: str = attribute(one_of("add", "max", "min", "and", "or", "xor"))
    element: str = attribute(one_of("i32", "u32", "i64", "u64", "f16", "bf16", "f32", "f64"))

    def check(self) -> None:
        self.require(list(self.results.types) in ([], [self.value.type]), "a result must have the type of `value`")
        self.require(self.kind == "add" or getattr(dtypes, self.element).is_integer, "floats can only be added")


class NarrowOp(Op, mnemonic="thread_narrow"):
    """Rounds two f32 to a narrow float's bits, as `cvt.rn` does, saturating for fp8. The first is the low half."""

    syntax = "$values"
    result_type: ir.Type = result(ANY)
    values: Sequence[ir.Value] = operands(_F32)
    format: str = attribute(NARROW_FLOAT)

    def check(self) -> None:
        self.expect("the length of `values` to be", 2, len(self.values))
        self.expect("a result of type", f"i{2 * getattr(dtypes, self.format).bits}", str(self.result_type))


class PairOp(Op, mnemonic="thread_pair"):
    """Adds, subtracts or multiplies two pairs of 16-bit floats, each pair in one word."""

    syntax = "$kind $lhs, $rhs"
    result_type: ir.Type = result(I32, init=False)
    lhs: ir.Value = operand(I32)
    rhs: ir.Value = operand(I32)
    kind: str = attribute(one_of("add", "sub", "mul"))
    format: str = attribute(one_of("f16", "bf16"))


class SaturateOp(Op, mnemonic="thread_saturate"):
    """Clamps to the range from 0 to 1, and gives 0 for NaN. On the GPU it is a part of the instruction before it."""

    result_type: ir.Type = result(_F32, init=False)
    value: ir.Value = operand(_F32)


class DivideOp(Op, mnemonic="thread_divide"):
    """`arith.divf` for a branch that is seldom taken. LLVM would lift that one out of the branch, and always run it."""

    speculatable = False
    result_type: ir.Type = result(_F32, init=False)
    lhs: ir.Value = operand(_F32)
    rhs: ir.Value = operand(_F32)


class NibblesOp(Op, mnemonic="thread_nibbles"):
    """For each of two words, the low and the high nibble of one byte, each XOR `flip`, in the halves of a word."""

    result_types: Sequence[ir.Type] = results(I32)
    first: ir.Value = operand(I32)
    second: ir.Value = operand(I32)
    byte: ir.Value = operand(I32)
    flip: int = attribute(INT)

    def check(self) -> None:
        self.expect("the number of results to be", 2, len(self.results))


class WidenOp(Op, mnemonic="thread_widen"):
    """A narrow float's bits as an f32."""

    result_type: ir.Type = result(_F32)
    bits: ir.Value = operand(ANY)
    format: str = attribute(NARROW_FLOAT)

    def check(self) -> None:
        self.expect("`bits` to have the type", f"i{getattr(dtypes, self.format).bits}", str(self.bits.type))


class WidenPairOp(Op, mnemonic="thread_widen_pair"):
    """Two fp8 as two f32, or as the bits of two f16. The first is the low byte."""

    result_types: Sequence[ir.Type] = results(ANY)
    bits: ir.Value = operand(exactly("i16"))
    format: str = attribute(one_of("e4m3", "e5m2"))

    def check(self) -> None:
        kinds = [str(kind) for kind in self.result_types]
        self.require(kinds in (["f32"] * 2, ["i16"] * 2), f"the results must be two f32 or two i16, got {kinds}")


class WgmmaOp(Op, mnemonic="thread_wgmma"):
    """One `wgmma` of 64 rows and `n` columns. The GPU keeps the accumulator's private memory in registers.

    `a` is a descriptor, or points to four words of private memory. `b` is a descriptor.
    """

    effect = Effect.WRITE
    accumulator: ir.Value = operand(POINTER)
    a: ir.Value = operand(ANY)
    b: ir.Value = operand(INDEX)
    n: int = attribute(INT)
    element: str = attribute(one_of(*MMA_TYPES))
    transpose_a: bool = attribute(FLAG, default=False)
    transpose_b: bool = attribute(FLAG, default=False)
    overwrite: bool = attribute(FLAG, default=False)

    @property
    def a_in_registers(self) -> bool:
        return str(self.a.type) == POINTER.spelling

    def check(self) -> None:
        self.require(
            self.a_in_registers or str(self.a.type) == "i64", f"`a` must be i64 or a pointer, got {self.a.type}"
        )
        self.require_range("n", 8, targets.WGMMA_MAX_N)
        self.require(self.n % 8 == 0, f"`n` must be a multiple of 8, got {self.n}")


class PinOp(Op, mnemonic="thread_pin"):
    """Keeps uses of `count` of wgmma's registers from moving across this point."""

    effect = Effect.WRITE
    accumulator: ir.Value = operand(POINTER)
    count: int = attribute(INT)
    integer: bool = attribute(FLAG, default=False)

    def check(self) -> None:
        self.require_range("count", 1, targets.MAX_THREAD_ELEMENTS)


class ArriveIfOp(Op, mnemonic="thread_arrive_if"):
    """A predicated arrival on an mbarrier: this block's, or the one at the same address in the cluster's block `rank`.

    After a branch around it, ptxas may no longer trust that the warp moves as one.
    """

    effect = Effect.WRITE
    condition: ir.Value = operand(BOOL)
    address: ir.Value = operand(_ADDRESS)
    rank: ir.Value | None = operand(I32, default=None)
    expects: int = attribute(INT, default=0)
    """The bytes of TMA copies that the phase then waits for as well. It needs a `rank`."""

    def check(self) -> None:
        self.require(self.expects == 0 or (self.expects > 0 and self.rank), "`expects` must be positive, with a `rank`")
