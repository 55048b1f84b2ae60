"""Python's operators on tiles, and the selections that also work on plain numbers."""

from __future__ import annotations

import math
from typing import Any

from tileir import dtypes
from tileir.dtypes import DType
from tileir.errors import CompileError
from tileir.language import tile as tiles
from tileir.language import unsettled
from tileir.language.lazy import dialect, ir
from tileir.language.promotion import (
    UNSIGNED,
    Strength,
    Typed,
    check_literal,
    common_type,
    integer_range,
    promote,
    settled,
)
from tileir.language.tracing import build, emit, warn

# Each operator's `arith` op on bools, signed integers, unsigned integers and floats.
_KINDS = ("bool", "signed", "unsigned", "float")
_OPS = {
    "+": ("ori", "addi", "addi", "addf"),
    "-": (None, "subi", "subi", "subf"),
    "*": ("andi", "muli", "muli", "mulf"),
    "/": (None, None, None, "divf"),
    "&": ("andi", "andi", "andi", None),
    "|": ("ori", "ori", "ori", None),
    "^": ("xori", "xori", "xori", None),
    "<<": (None, "shli", "shli", None),
    ">>": (None, "shrsi", "shrui", None),
    "minimum": ("andi", "minsi", "minui", "minimumf"),
    "maximum": ("ori", "maxsi", "maxui", "maximumf"),
}
# Each comparison's predicate on the same four. Of floats, only `!=` holds for NaN.
_PREDICATES = {
    "==": (0, 0, 0, 1),
    "!=": (1, 1, 1, 13),
    "<": (6, 2, 6, 4),
    "<=": (7, 3, 7, 5),
    ">": (8, 4, 8, 2),
    ">=": (9, 5, 9, 3),
}
_NEUTRAL = {"+": 0, "-": 0, "*": 1, "//": 1}


def apply(op: str, result: Typed, *values: tiles.Value) -> tiles.Tile:
    """An upstream op whose operands and result all have one type."""
    if unsettled.stays_unsettled(*values):
        return unsettled.computed(lambda *parts: apply(op, promote(map(tiles.typed, parts)), *parts), *values)
    shape = tiles.broadcast_shapes(op.partition(".")[2], *map(tiles.shape_of, values))
    operands = [tiles.operand(value, result.dtype, shape) for value in values]
    return tiles.Tile(emit(op, operands[0].type, *operands), result.dtype, shape, result.strength)


def as_float(typed: Typed) -> Typed:
    if typed.dtype.is_float:
        return typed
    return Typed(dtypes.f64, Strength.WEAK) if typed.strength <= Strength.WEAK else Typed(dtypes.f32, typed.strength)


def binary(name: str, lhs: object, rhs: object) -> tiles.Tile:
    a, b = tiles.as_value(lhs, f"`{name}`"), tiles.as_value(rhs, f"`{name}`")
    shape = tiles.broadcast_shapes(f"`{name}`", tiles.shape_of(a), tiles.shape_of(b))
    if name in _PREDICATES:
        a, b = _comparable(a, b), _comparable(b, a)
    if name in _PREDICATES and isinstance(a, tiles.Tile) and isinstance(b, tiles.Tile):
        if a.dtype == dtypes.u64 and b.dtype.kind == "signed":
            return _compare_across_signs(name, a, b)
        if b.dtype == dtypes.u64 and a.dtype.kind == "signed":
            return _compare_across_signs(name.translate(str.maketrans("<>", "><")), b, a)
    result = promote([tiles.typed(a), tiles.typed(b)])
    if name in _PREDICATES:
        return _compare(name, a, b, result, shape)
    if unsettled.stays_unsettled(a, b):
        return unsettled.computed(lambda x, y: binary(name, x, y), a, b)
    if name in ("+", "-", "*", "/", "//", "%", "**"):
        warn_of_fp8(f"`{name}`", result.dtype, a, b)
    if name == "/":
        result = as_float(result)
    if result.dtype.is_integer and name in _NEUTRAL:
        for kept, other in ((a, b), (b, a))[: 2 if name in "+*" else 1]:
            if isinstance(kept, tiles.Tile) and kept.dtype == result.dtype and _is(other, _NEUTRAL[name]):
                return kept
    if name in ("//", "%", "**") and result.dtype != dtypes.bool:
        return _power(a, b, result) if name == "**" else _divide(name, a, b, result, shape)
    op = _OPS[name][_KINDS.index(result.dtype.kind)] if name in _OPS else None
    if op is None:
        raise CompileError(f"`{name}` does not work on {result.dtype}. Convert the operands with astype or bitcast.")
    if name in ("<<", ">>"):
        return _shift(op, a, b, result)
    made = apply(f"arith.{op}", result, a, b)
    if not shape and result.dtype == dtypes.i64 and name in "+-*":
        _note_index_facts(name, made, a, b)
    return made


def warn_of_fp8(what: str, dtype: DType, *values: tiles.Value) -> None:
    """A scalar takes a tile's type, and few scales survive the rounding to fp8."""
    if not (dtype.is_float and dtype.bits == 8):
        return
    for value in values:
        if isinstance(value, tiles.Tile):
            is_rounded = value.dtype not in (dtype, dtypes.bool)
        else:
            is_rounded = abs(float(dtypes.numpy_dtype(dtype).type(check_literal(value, dtype))) - value) > 0
        if is_rounded:
            return warn(
                f"{what} computes in {dtype} here, so {tiles.describe(value)} is first rounded to {dtype}, perhaps "
                f"to 0. Convert the {dtype} operand first, with astype(ti.f32)."
            )


def _is(value: tiles.Value, number: int) -> bool:
    return isinstance(value, int) and value == number


def known_divisor(value: tiles.Value) -> int:
    return value._divisor if isinstance(value, tiles.Tile) else abs(int(value))


def _note_index_facts(name: str, made: tiles.Tile, a: tiles.Value, b: tiles.Value) -> None:
    """Keep what lets `v[i : i + 64]` have a static shape, and a known alignment."""
    divisors = known_divisor(a), known_divisor(b)
    made._divisor = math.gcd(math.prod(divisors), 2**32) if name == "*" else math.gcd(*divisors)
    if isinstance(a, int) and name != "-":
        a, b = b, a
    if isinstance(a, tiles.Tile) and isinstance(b, int):
        base, scale, offset = a._affine or (a, 1, 0)
        made._affine = (
            (base, scale * b, offset * b) if name == "*" else (base, scale, offset + (b if name == "+" else -b))
        )


def distance(start: tiles.Index, stop: tiles.Index) -> tiles.Index:
    """`stop - start`, as a Python int where the two differ by a constant."""
    if isinstance(start, tiles.Tile) and isinstance(stop, tiles.Tile):
        first, last = start._affine or (start, 1, 0), stop._affine or (stop, 1, 0)
        if first[0] is last[0] and first[1] == last[1]:
            return last[2] - first[2]
    return stop - start


def _comparable(value: tiles.Value, other: tiles.Value) -> tiles.Value:
    """An int that the other side's integer type cannot hold keeps its own type, as an argument would."""
    if not (isinstance(value, int) and isinstance(other, tiles.Tile) and other.dtype.is_integer):
        return value
    low, high = integer_range(other.dtype)
    return value if low <= value <= high else tiles.as_tile(value, "a comparison")


def _compare(name: str, a: tiles.Value, b: tiles.Value, promoted: Typed, shape: tiles.Shape) -> tiles.Tile:
    dtype = promoted.dtype
    if isinstance(a, tiles.Tile) and isinstance(b, tiles.Tile) and dtype.is_integer and dtype != dtypes.u64:
        dtype = common_type(a.dtype, b.dtype)  # a wide scalar must not wrap into a narrow tile's type
    predicate = ir.IntegerAttr.get(dialect.scalar_type(dtypes.i64), _PREDICATES[name][_KINDS.index(dtype.kind)])
    operands = tiles.operand(a, dtype, shape), tiles.operand(b, dtype, shape)
    op = "arith.cmpf" if dtype.is_float else "arith.cmpi"
    value = emit(op, dialect.tile_type(shape, dtypes.bool), *operands, predicate=predicate)
    return tiles.Tile(value, dtypes.bool, shape, promoted.strength)


def _compare_across_signs(name: str, unsigned: tiles.Tile, signed: tiles.Tile) -> tiles.Tile:
    """No type holds both, but every u64 is above a negative number."""
    as_unsigned = binary(name, unsigned, signed.astype(dtypes.u64))
    return as_unsigned | (signed < 0) if name in (">", ">=", "!=") else as_unsigned & (signed >= 0)


def _divide(name: str, a: tiles.Value, b: tiles.Value, result: Typed, shape: tiles.Shape) -> tiles.Tile:
    dtype = result.dtype
    if dtype.is_integer:
        operands = tiles.operand(a, dtype, shape), tiles.operand(b, dtype, shape)
        builder = dialect.floor_div if name == "//" else dialect.floor_mod
        value = build(builder, operands[0].type, *operands, unsigned=dtype.kind == "unsigned")
        return tiles.Tile(value, dtype, shape, result.strength)
    wide = Typed(dtypes.f64 if dtype == dtypes.f64 else dtypes.f32, result.strength)
    x, y = (tiles.convert(tiles.convert(value, dtype), wide.dtype) for value in (a, b))
    truncated = apply("arith.remf", wide, x, y)
    wrong_sign = (truncated != 0) & ((truncated < 0) != (y < 0))
    if name == "%":
        answer = where(wrong_sign, truncated + y, truncated)
    else:
        # The quotient is within rounding of a whole number, which `floor(x / y)` can miss by one.
        whole = apply("math.roundeven", wide, (x - truncated) / y)
        answer = where(y == 0, x / y, where(wrong_sign, whole - 1, whole))
    return tiles.Tile(tiles.operand(answer, dtype, shape), dtype, shape, result.strength)


def _power(base: tiles.Value, exponent: tiles.Value, result: Typed) -> tiles.Tile:
    if result.dtype.is_float and not (isinstance(exponent, (int, float)) and exponent == 2):
        return apply("math.powf", result, base, exponent)
    if _is(base, 2):
        return binary("<<", 1, exponent)
    if isinstance(exponent, tiles.Tile) or exponent < 0:
        raise CompileError(
            f"`**` on integers needs a compile-time exponent of 0 or more, not {tiles.describe(exponent)}. "
            "Convert the base to a float."
        )
    factor = tiles.convert(base, result.dtype)
    if exponent == 0:
        return tiles.Tile(tiles.operand(1, result.dtype, factor.shape), result.dtype, factor.shape, result.strength)
    power = factor
    for bit in bin(int(exponent))[3:]:
        power = power * power * factor if bit == "1" else power * power
    return power


def _shift(op: str, value: tiles.Value, amount: tiles.Value, result: Typed) -> tiles.Tile:
    """A negative amount, or one of the width or more, shifts every bit out, as in NumPy."""
    bits = result.dtype.bits
    if isinstance(amount, tiles.Tile):
        fits: Any = tiles.convert(amount, UNSIGNED[max(amount.dtype.bits, 8)]) < bits
    else:
        fits = 0 <= check_literal(amount, result.dtype) < bits
    shifted = apply(f"arith.{op}", result, value, where(fits, amount, bits - 1))
    if op == "shrsi" or fits is True:
        return shifted
    return select(tiles.convert(fits, dtypes.bool), shifted, 0, result)


def negate(x: tiles.Tile) -> tiles.Tile:
    if x.dtype == dtypes.bool:
        raise CompileError("`-` does not work on bool. Use `~`.")
    return apply("arith.negf", tiles.typed(x), x) if x.dtype.is_float else 0 - x


def absolute(x: Any) -> Any:
    """The magnitude of each element."""
    if not isinstance(x := tiles.as_value(x, "abs"), tiles.Tile):
        return abs(x)
    if x.dtype.is_float:
        return apply("math.absf", tiles.typed(x), x)
    return maximum(x, -x) if x.dtype.kind == "signed" else x


def invert(x: tiles.Tile) -> tiles.Tile:
    if x.dtype.is_float:
        raise CompileError(f"`~` does not work on {x.dtype}. Convert the operand with astype or bitcast.")
    return apply("arith.xori", tiles.typed(x), x, -1 if x.dtype.kind == "signed" else 2**x.dtype.bits - 1)


def select(condition: tiles.Tile, a: tiles.Value, b: tiles.Value, result: Typed) -> tiles.Tile:
    shape = tiles.broadcast_shapes("where", condition.shape, tiles.shape_of(a), tiles.shape_of(b))
    dtype: DType = result.dtype
    operands = [tiles.operand(condition, dtypes.bool, shape), *(tiles.operand(x, dtype, shape) for x in (a, b))]
    return tiles.Tile(emit("arith.select", operands[1].type, *operands), dtype, shape, result.strength)


def where(condition: Any, a: Any, b: Any) -> Any:
    """`a` where `condition` holds, and `b` elsewhere. Both are computed."""
    condition, a, b = (tiles.as_value(value, "where") for value in (condition, a, b))
    if not any(isinstance(value, tiles.Tile) for value in (condition, a, b)):
        return a if condition else b
    if unsettled.stays_unsettled(a, b):
        return unsettled.computed(lambda x, y: where(condition, x, y), a, b)
    result = promote([tiles.typed(a), tiles.typed(b)])
    if tiles.typed(condition).strength == Strength.TILE:
        if settled(result) != result.dtype:
            wide = select(condition, a, b, Typed(result.dtype, Strength.TILE))
            return unsettled.in_both_widths(lambda: select(condition, a, b, Typed(dtypes.f32, Strength.TILE)), wide)
        result = Typed(result.dtype, Strength.TILE)
    if not isinstance(condition, tiles.Tile):
        shape = tiles.broadcast_shapes("where", tiles.shape_of(a), tiles.shape_of(b))
        return tiles.Tile(
            tiles.operand(a if condition else b, result.dtype, shape), result.dtype, shape, result.strength
        )
    return select(condition, a, b, result)


def _extreme(name: str, a: Any, b: Any) -> Any:
    a, b = tiles.as_value(a, name), tiles.as_value(b, name)
    if not (isinstance(a, tiles.Tile) or isinstance(b, tiles.Tile)):
        return math.nan if a != a or b != b else min(a, b) if name == "minimum" else max(a, b)
    weak = {kind.dtype: x for x in (a, b) if (kind := tiles.typed(x)).strength <= Strength.WEAK}
    if weak.keys() == {dtypes.i64, dtypes.u64}:
        return _extreme_across_signs(name, *(tiles.as_tile(weak[kind], name) for kind in (dtypes.u64, dtypes.i64)))
    return binary(name, a, b)


def _extreme_across_signs(name: str, unsigned: tiles.Tile, signed: tiles.Tile) -> tiles.Tile:
    """Of two weak ints, exactly: i64 holds the lesser, and u64 the greater."""
    dtype, takes_signed = (dtypes.i64, signed < unsigned) if name == "minimum" else (dtypes.u64, signed > unsigned)
    chosen = where(takes_signed, signed.astype(dtype), unsigned.astype(dtype))
    return tiles.Tile(chosen._use(), dtype, (), Strength.WEAK)


def minimum(a: Any, b: Any) -> Any:
    """The lesser of each pair of elements, or NaN if either is."""
    return _extreme("minimum", a, b)


def maximum(a: Any, b: Any) -> Any:
    """The greater of each pair of elements, or NaN if either is."""
    return _extreme("maximum", a, b)


def cdiv(a: Any, b: Any) -> Any:
    """`a / b` rounded up, and 0 for a zero divisor. It works on the host too."""
    if type(a) is int and type(b) is int:  # torch.compile can trace this much, and not `promote`
        return -(-a // b) if b else 0
    a, b = tiles.as_value(a, "cdiv"), tiles.as_value(b, "cdiv")
    dtype = promote([tiles.typed(a), tiles.typed(b)]).dtype
    if not dtype.is_integer:
        raise CompileError(f"cdiv takes integers, not {tiles.describe(a)} and {tiles.describe(b)}")
    if not isinstance(a, tiles.Tile) and not isinstance(b, tiles.Tile):
        return -(-a // b) if b else 0
    if dtype == dtypes.i64 and isinstance(b, int) and b > 0:
        return (a + (b - 1)) // b  # the form that the bounds pass reasons about
    return a // b + (a % b != 0)
