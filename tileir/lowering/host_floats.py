"""The GPU's float conversions, approximations and flushing, for the host. A converted NaN gets the GPU's bits."""

from __future__ import annotations

from mlir import ir
from mlir.dialects import arith, llvm, math, scf

from tileir.dialect.thread_ops import NarrowOp, PairOp, SaturateOp, WidenOp, WidenPairOp
from tileir.dialect.tile_ops import ApproximateOp
from tileir.lowering.scalars import GLOBAL, Int, bitcast, bits_of, constant, integer, negate, pack, unpack

# Mantissa bits, exponent bias, and the largest code that a number rounds to: an infinity only for f16.
_FORMATS = {"f16": (10, 15, 0x7C00), "e4m3": (3, 7, 0x7E), "e5m2": (2, 15, 0x7B)}
_INFINITY, _MANTISSA, _BIAS = 0x7F800000, 23, 127


def _as_f32(bits: Int) -> ir.Value:
    return bitcast(bits.value, ir.F32Type.get())


def _round_off(bits: Int, count: int) -> Int:
    """Shift right, to nearest even."""
    return (bits + ((1 << count - 1) - 1) + (bits >> count & 1)) >> count


def _narrow_one(value: ir.Value, format: str, width: int) -> ir.Value:
    bits = Int(bits_of(value))
    magnitude = bits & 2**31 - 1
    if format == "bf16":
        code = _round_off(bits, 16)
    else:
        mantissa, bias, largest = _FORMATS[format]
        normal = _round_off(magnitude - (_BIAS - bias << _MANTISSA), _MANTISSA - mantissa)
        # Adding a power of two whose last place is the format's smallest step rounds a subnormal.
        anchor = constant(value.type, 2.0 ** (1 - bias - mantissa + _MANTISSA))
        subnormal = Int(bits_of(arith.addf(_as_f32(magnitude), anchor))) - bits_of(anchor)
        code = normal.unless(magnitude < _BIAS + 1 - bias << _MANTISSA, subnormal)
        code = code.unless(code > largest, largest) | (bits >> 31) << width - 1
    return code.unless(magnitude > _INFINITY, 2 ** (width - 1) - 1).resized(width).value


def narrow(op: NarrowOp) -> list[ir.Value]:
    return [pack([_narrow_one(value, op.format, op.result_type.width // 2) for value in op.values])]


def widen(op: WidenOp) -> list[ir.Value]:
    return [_widen_one(op.bits, op.format)]


def widen_pair(op: WidenPairOp) -> list[ir.Value]:
    wide = [_widen_one(byte, op.format) for byte in unpack(op.bits, integer(8))]
    return wide if op.result_types[0] == wide[0].type else [_narrow_one(value, "f16", 16) for value in wide]


def _widen_one(narrow_bits: ir.Value, format: str) -> ir.Value:
    (mantissa, bias, _), width = _FORMATS[format], narrow_bits.type.width
    code = Int(narrow_bits).resized(32)
    magnitude, all_ones = code & 2 ** (width - 1) - 1, 2 ** (width - 1) - 1
    normal = (magnitude << _MANTISSA - mantissa) + (_BIAS - bias << _MANTISSA)
    step = constant(ir.F32Type.get(), 2.0 ** (1 - bias - mantissa))
    bits = normal.unless(magnitude < 1 << mantissa, bits_of(arith.mulf(arith.sitofp(step.type, magnitude.value), step)))
    infinity = all_ones >> mantissa << mantissa
    if format != "e4m3":
        bits = bits.unless(magnitude.equals(infinity), _INFINITY)
    is_nan = magnitude.equals(all_ones) if format == "e4m3" else magnitude > infinity
    return _as_f32((bits | (code >> width - 1) << 31).unless(is_nan, 2**31 - 1))


def pair(op: PairOp) -> list[ir.Value]:
    def as_f32(half: ir.Value) -> ir.Value:
        return _as_f32(Int(half).resized(32) << 16) if op.format == "bf16" else _widen_one(half, op.format)

    lhs, rhs = (map(as_f32, unpack(word, integer(16))) for word in (op.lhs, op.rhs))
    return [pack([_narrow_one(value, op.format, 16) for value in map(getattr(arith, f"{op.kind}f"), lhs, rhs)])]


def _flush(value: ir.Value) -> ir.Value:
    """A subnormal f32 becomes the zero of its sign."""
    bits = Int(bits_of(value))
    return _as_f32(bits.unless((bits & _INFINITY).equals(0), bits & 1 << 31))


def approximate(op: ApproximateOp) -> list[ir.Value]:
    if op.function == "tanh":  # the one instruction that keeps subnormals
        return [math.tanh(op.value)]
    if op.function == "rcp":
        return [_flush(arith.divf(constant(op.result_type, 1), _flush(op.value)))]
    return [_flush(getattr(math, op.function)(_flush(op.value)))]


def saturate(op: SaturateOp) -> list[ir.Value]:
    zero, one = constant(op.result_type, 0), constant(op.result_type, 1)
    return [arith.select(arith.cmpf(arith.CmpFPredicate.OGT, op.value, zero), arith.minimumf(op.value, one), zero)]


def flushes_subnormals(op: llvm.AtomicRMWOp) -> bool:
    """`atom.add.f32` flushes its operands and its sum in global memory, and not in shared memory."""
    is_sum = ir.IntegerAttr(op.attributes["bin_op"]).value == llvm.AtomicBinOp.fadd
    return is_sum and op.val.type == ir.F32Type.get() and op.ptr.type.address_space == GLOBAL


def flushing_atomic_add(op: llvm.AtomicRMWOp) -> ir.Value:
    word, relaxed = integer(32), llvm.AtomicOrdering.monotonic
    loop = scf.WhileOp([word], [llvm.load(word, op.ptr, volatile_=True)])
    with ir.InsertionPoint(attempt := loop.before.blocks.append(word)):
        (guess,) = attempt.arguments
        total = _flush(arith.addf(_flush(_as_f32(Int(guess))), _flush(op.val)))
        found = llvm.extractvalue(word, llvm.cmpxchg(op.ptr, guess, bits_of(total), relaxed, relaxed), [0])
        scf.ConditionOp(negate(Int(found).equals(guess)), [found])
    with ir.InsertionPoint(retry := loop.after.blocks.append(word)):
        scf.YieldOp(list(retry.arguments))
    return _as_f32(Int(loop.result))
