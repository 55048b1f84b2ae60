"""Elementwise arithmetic on registers, with the same bits on every target."""

from __future__ import annotations

from collections.abc import Sequence

from mlir import ir
from mlir.dialects import arith, llvm, math

from tileir import dtypes
from tileir.dialect.arithmetic_ops import ExpOp, FlushingDivideOp
from tileir.dialect.builders import clone_with
from tileir.dialect.declaration import error
from tileir.dialect.folded_ops import FieldOp
from tileir.dialect.thread_ops import NarrowOp, PairOp, WidenOp, WidenPairOp
from tileir.dialect.tile_ops import ApproximateOp, ConvertOp, DivisionOp, FloorModOp
from tileir.dialect.types import dtype_of, element_of
from tileir.dtypes import DType
from tileir.lowering.division import divide, exact_root, square_roots
from tileir.lowering.exponentials import EXPONENTIALS
from tileir.lowering.scalars import (
    Int,
    Predicate,
    bitcast,
    bits_of,
    constant,
    integer,
    is_narrow_float,
    negate,
    pack,
    register_type,
    resize,
    unpack,
)

Column = list[ir.Value]
"""One value in several registers."""

# Upstream's casts, and whether each reads and writes unsigned integers.
_CASTS = {
    "arith.extf": (False, False),
    "arith.truncf": (False, False),
    "arith.sitofp": (False, False),
    "arith.uitofp": (True, False),
    "arith.fptosi": (False, False),
    "arith.fptoui": (False, True),
}
_PAIRED = ("arith.addf", "arith.subf", "arith.mulf", "arith.andi", "arith.ori", "arith.xori")
_WIDE_NAN = 0x7FFFFFFFE0000000
_TRAPPING = ("arith.divsi", "arith.divui", "arith.remsi", "arith.remui")


def literal(op: arith.ConstantOp) -> ir.Value:
    attribute, element = op.value, element_of(op.result.type)
    if isinstance(attribute, ir.DenseElementsAttr):
        if not attribute.is_splat:
            raise error(op, "a constant tile must repeat one value. Compute others from tile.iota.")
        attribute = attribute.get_splat_value()
    if not is_narrow_float(element):
        return arith.constant(element, attribute)
    import numpy as np  # here, since few kernels need it and it doubles the start-up of tileir-opt

    if (dtype := dtype_of(element)) == dtypes.bf16:  # the upper half of an f32
        return constant(register_type(element), int(np.float32(attribute.value).view("u4")) >> 16)
    number = np.array(attribute.value).astype(dtypes.numpy_dtype(dtype))
    return constant(register_type(element), int(number.view(f"u{dtype.itemsize}")))


def apply(op: ir.OpView, operands: Sequence[Column]) -> list[Column]:
    """An elementwise op's results."""
    name, kinds = op.operation.name, [element_of(kind) for kind in op.results.types]
    if isinstance(op, ConvertOp) or name in _CASTS:
        signs = (op.from_unsigned, op.to_unsigned) if isinstance(op, ConvertOp) else _CASTS[name]
        return [convert(operands[0], dtype_of(op.operands[0].type), dtype_of(kinds[0]), *signs)]
    if name == "arith.bitcast":
        return [[bitcast(value, register_type(kinds[0])) for value in operands[0]]]
    if name == "arith.select":
        return [[arith.select(*row) for row in zip(*operands)]]
    if name in _PAIRED and kinds[0].width == 16 and len(operands[0]) % 2 == 0:
        return [_in_pairs(op, name, *operands)]
    widened = [widen(column, dtype_of(operand.type)) for column, operand in zip(operands, op.operands)]
    wide_kinds = [ir.F32Type.get() if is_narrow_float(kind) else kind for kind in kinds]
    if (name == "arith.divf" and kinds[0].width <= 32) or isinstance(op, FlushingDivideOp):
        quotients = divide(widened[0], widened[1], flushing=isinstance(op, FlushingDivideOp))
        return [narrow(quotients, dtype_of(kinds[0]))]
    if name == "math.sqrt" and kinds[0].width <= 32 and len(set(widened[0])) > 1:
        return [narrow(square_roots(widened[0]), dtype_of(kinds[0]))]
    rows = list(zip(*widened))
    made = {row: _scalar(op, name, row, wide_kinds) for row in dict.fromkeys(rows)}  # a broadcast repeats its rows
    results = zip(*(made[row] for row in rows))
    return [narrow(list(column), dtype_of(kind)) for column, kind in zip(results, kinds)]


def _in_pairs(op: ir.OpView, name: str, lhs: Column, rhs: Column) -> Column:
    """One instruction for two elements. For floats, one rounding gives what computing in f32 would."""
    dtype, halves = dtype_of(op.result.type), []
    for start in range(0, len(lhs), 2):
        words = [pack(column[start : start + 2]) for column in (lhs, rhs)]
        made = (
            PairOp(words[0], words[1], name[6:9], dtype.name)
            if dtype.is_float
            else clone_with(op, words, [integer(32)])
        )
        halves += unpack(made.result, integer(16))
    return halves


def _scalar(op: ir.OpView, name: str, row: Sequence[ir.Value], kinds: list[ir.Type]) -> Sequence[ir.Value]:
    if isinstance(op, DivisionOp) or name == "arith.floordivsi":
        return [floor_divide(row[0], row[1], getattr(op, "unsigned", False))[isinstance(op, FloorModOp)]]
    if name == "arith.ceildivsi" or name == "arith.ceildivui":
        quotient, remainder = floor_divide(row[0], row[1], name.endswith("ui"))
        return [(Int(quotient) + resize(negate(Int(remainder).equals(0)), quotient.type.width)).value]
    if name in _TRAPPING:
        row = [row[0], _safe_divisor(Int(row[0]), Int(row[1]), name.endswith("ui")).value]
    if isinstance(op, FieldOp):
        return [field(row[0], resize(row[1], 32), op.bits, op.flip)]
    if name == "math.fma":
        return [llvm.intr_fma(*row)]
    if name == "math.trunc":  # upstream cannot lower it for the GPU
        return [llvm.intr_trunc(row[0])]
    if name == "math.ctpop":
        return [llvm.intr_ctpop(row[0])]
    if name == "math.ctlz":
        return [llvm.intr_ctlz(row[0], False)]
    if name == "math.sqrt":
        return [exact_root(row[0])]
    if isinstance(op, ApproximateOp):
        return [ApproximateOp(kinds[0], row[0], op.function).result]
    if isinstance(op, ExpOp):
        return [EXPONENTIALS[op.form](row[0])]
    return clone_with(op, row, kinds).results


def field(word: ir.Value, shift: ir.Value, bits: int, flip: int) -> ir.Value:
    return (((Int(word) >> shift).resized(16) & 2**bits - 1) ^ flip).value


def _safe_divisor(a: Int, b: Int, unsigned: bool) -> Int:
    """1 in place of a divisor that would trap."""
    b = b.unless(b.equals(0), 1)
    return b if unsigned else b.unless(arith.andi(a.equals(1 << a.value.type.width - 1), b.equals(-1)), 1)


def floor_divide(dividend: ir.Value, divisor: ir.Value, unsigned: bool = False) -> tuple[ir.Value, ir.Value]:
    """Python's `divmod`, wrapping, with zeros for a zero divisor."""
    a, b = Int(dividend), _safe_divisor(Int(dividend), Int(divisor), unsigned)
    quotient = Int((arith.divui if unsigned else arith.divsi)(a.value, b.value))
    remainder = a - quotient * b
    if not unsigned:
        overshot = arith.andi(remainder.compare(Predicate.ne, 0), (remainder ^ b).is_negative())
        quotient, remainder = quotient.unless(overshot, quotient - 1), remainder.unless(overshot, remainder + b)
    return quotient.unless(Int(divisor).equals(0), 0).value, remainder.value


def widen(column: Column, dtype: DType) -> Column:
    """Narrow floats as f32. Anything else as it is."""
    if not dtype.is_float or dtype.bits >= 32:
        return column
    f32 = ir.F32Type.get()
    if dtype == dtypes.bf16:
        return [bitcast((Int(bits).resized(32) << 16).value, f32) for bits in column]
    if dtype == dtypes.e8m0:
        codes = [Int(bits).resized(32) for bits in column]
        return [
            bitcast((c << 23).unless(c.equals(0), 1 << 22).unless(c.equals(255), 2**31 - 1).value, f32) for c in codes
        ]
    if dtype.bits == 8 and len(column) % 2 == 0:
        return _widen_in_pairs(column, dtype, f32)
    return [WidenOp(f32, bits, dtype.name).result for bits in column]


def _widen_in_pairs(column: Column, fp8: DType, kind: ir.Type) -> Column:
    pairs = [pack(column[start : start + 2]) for start in range(0, len(column), 2)]
    return [value for pair in pairs for value in WidenPairOp([kind] * 2, pair, fp8.name).results]


def narrow(column: Column, dtype: DType) -> Column:
    """f32 as a narrow float, two at a time. Anything else as it is."""
    if not dtype.is_float or dtype.bits >= 32:
        return column
    if dtype == dtypes.e8m0:
        return [_to_e8m0(Int(bits_of(value))) for value in column]
    pairs = zip(column[::2], [*column[1::2], column[-1]])
    words = [NarrowOp(integer(2 * dtype.bits), pair, dtype.name).result for pair in pairs]
    return [half for word in words for half in unpack(word, integer(dtype.bits))][: len(column)]


def _to_e8m0(bits: Int) -> ir.Value:
    """The nearest power of two, halves rounding up, saturating. NaN and negative numbers give NaN."""
    code = (bits + (1 << 22)) >> 23
    code = code.unless(bits < 3 << 21, 0).unless(code > 254, 254).unless(bits > 0x7F800000, 255)
    return code.unless(bits.equals(1 << 31), 0).resized(8).value


def convert(column: Column, source: DType, result: DType, from_unsigned: bool, to_unsigned: bool) -> Column:
    if source == result:
        return column
    if source in (dtypes.e4m3, dtypes.e5m2) and result == dtypes.f16 and len(column) % 2 == 0:
        return _widen_in_pairs(column, source, integer(16))
    from_unsigned |= source == dtypes.bool
    column = widen(column, source)
    if result == dtypes.bool:
        if source.is_float:
            return [arith.cmpf(arith.CmpFPredicate.UNE, value, constant(value.type, 0)) for value in column]
        return [Int(value).compare(Predicate.ne, 0) for value in column]
    if not result.is_float:
        if source.is_float:
            name = f"llvm.fpto{'u' if to_unsigned else 's'}i.sat"
            return [llvm.call_intrinsic(integer(result.bits), name, [value], [], []) for value in column]
        return [resize(value, result.bits, signed=not from_unsigned) for value in column]
    f32, f64 = ir.F32Type.get(), ir.F64Type.get()
    if not source.is_float:
        rounds_twice = result.bits < 32 and source.bits > 16
        if rounds_twice and source.bits == 64:
            column = [_with_sticky_bit(Int(value), from_unsigned) for value in column]
        wide = f64 if result == dtypes.f64 or rounds_twice else f32
        column = [(arith.uitofp if from_unsigned else arith.sitofp)(wide, value) for value in column]
    if result == dtypes.f64 and source.is_float and source.bits < 32:  # the GPU would keep a NaN's payload
        nan = bitcast(constant(integer(64), _WIDE_NAN), f64)
        return [arith.select(arith.cmpf(arith.CmpFPredicate.UNO, x, x), nan, arith.extf(f64, x)) for x in column]
    if result == dtypes.f64:
        return [value if value.type == f64 else arith.extf(f64, value) for value in column]
    if column[0].type == f64:
        column = [arith.truncf(f32, value) if result == dtypes.f32 else _round_to_odd(value) for value in column]
    return narrow(column, result)


def _with_sticky_bit(value: Int, unsigned: bool) -> ir.Value:
    """An integer that f64 holds exactly, and that rounds to any narrow float as `value` does."""
    is_small = value < 2**53 if unsigned else (value + 2**53) < 2**54
    return ((value & ~0xFFF) | 0x800).unless(arith.ori(is_small, (value & 0xFFF).equals(0)), value).value


def _round_to_odd(value: ir.Value) -> ir.Value:
    """An f32 that rounds to any narrower float as the f64 `value` does."""
    nearest = arith.truncf(ir.F32Type.get(), value)
    back, bits = arith.extf(value.type, nearest), Int(bits_of(nearest))
    went_up = arith.cmpf(arith.CmpFPredicate.OGT, math.absf(back), math.absf(value))
    odd = bits.unless(went_up, bits - 1) | 1
    return bitcast(bits.unless(arith.cmpf(arith.CmpFPredicate.ONE, back, value), odd).value, nearest.type)
