"""Reads a decoded view: finds each value's bits in its words, and applies the table, the zeros and the scales."""

from __future__ import annotations

from collections.abc import Callable

from mlir import ir
from mlir.dialects import arith, math

from tileir import dialect as tile
from tileir import dtypes
from tileir.algebra.expr import Expr
from tileir.dialect.builders import aligned
from tileir.dialect.folded_ops import FIELD, SCALED_FP8, FieldOp
from tileir.dialect.structure import zero
from tileir.dialect.types import ViewType, dtype_of, scalar_type, shape_of, tile_type
from tileir.dialect.view_ops import DecodedOp
from tileir.dtypes import PACKED_BITS, DType
from tileir.passes.index_builder import Builder
from tileir.passes.views.layers import Exprs
from tileir.passes.views.stacks import TRUE, View

_FLOATS = {dtype.name: dtype for dtype in dtypes.ALL if dtype.is_float}
# The power of two in whose mantissa an integer needs no conversion instruction, and that number's bits.
_INTEGER_ANCHORS = {dtypes.f32: (2**23, 0x4B000000), dtypes.f16: (2**10, 0x6400), dtypes.bf16: (2**7, 0x4300)}
_HALF_WORD, _F32_EXPONENT_UNIT, _F32_ONE = 16, 1 << 23, 0x3F800000
Read = Callable[[View, Exprs, ir.Value | None], tuple[ir.Value, Expr]]
"""A checked read of a view at coordinates, with a fill. It also gives which lanes are in bounds."""


def word_coords(op: DecodedOp, coords: Exprs) -> list[Exprs]:
    """The coordinates of the word that holds a value, or of the several that it spans."""
    bits, word_bits, along = PACKED_BITS[op.format], op.under.dtype.bits, coords[op.axis]
    places = [along * (bits // word_bits) + i for i in range(bits // word_bits)] or [along // (word_bits // bits)]
    return [[*coords[: op.axis], place, *coords[op.axis + 1 :]] for place in places]


def decoded(view: View, coords: Exprs, read: Read) -> tuple[ir.Value, Expr]:
    """The values, and which of them have their words in bounds."""
    op, frame = view.op, view.frame
    assert isinstance(op, DecodedOp)

    working = _working_type(op, _has_small_zeros(view))

    def level(source: ir.Value, coords: Exprs) -> ir.Value:
        dtype = ViewType.of(source).dtype
        return _convert(read(frame.view(source), coords, zero(scalar_type(dtype)))[0], dtype, working)

    (word, valid), bits = _words(op, frame.view(op.source), coords, read), PACKED_BITS[op.format]
    place = coords[op.axis] % max(op.under.dtype.bits // bits, 1) * bits
    fills_word = bits >= op.under.dtype.bits
    code = word if fills_word else arith.shrui(*aligned(word, _amount(place, frame.builder)))
    blocks = [coord // extent for coord, extent in zip(coords, op.block)]
    zeros = None if op.zeros is None else level(op.zeros, blocks)
    if op.table is not None:
        value = level(op.table, [frame.builder.expr(_convert(_low_bits(code, bits), dtypes.u32, dtypes.i64))])
    elif op.format[0] == "u" and working == dtypes.f32 and zeros is not None and not _has_small_zeros(view):
        value, zeros = _less_zeros(word, place, frame.builder, bits, zeros), None
    elif op.format[0] in "iu":
        value, anchor = _anchored_integer(word, place, frame.builder, op.format, working)
        if zeros is not None and _has_small_zeros(view):  # then this sum is exact, and one subtraction does for both
            anchor, zeros = arith.addf(*aligned(anchor, zeros)), None
        value = arith.subf(*aligned(value, anchor))
    else:
        value = _float(code, op.format)
    if zeros is not None:
        value = arith.subf(*aligned(value, zeros))
    if op.scales is not None:
        value = arith.mulf(*aligned(value, level(op.scales, blocks)))
    if op.global_scale is not None:
        value = arith.mulf(*aligned(value, frame.value(op.global_scale)))
    value = _convert(value, working, op.made.dtype)
    is_scaled = op.scales is not None or op.global_scale is not None
    if op.format in ("e4m3", "e5m2") and is_scaled and op.table is None and op.zeros is None:
        value.owner.attributes[SCALED_FP8] = ir.UnitAttr.get()
    return value, valid


def _has_small_zeros(view: View) -> bool:
    """Whether the zeros are plain packed integers below 16, as GPTQ's and AWQ's are."""
    zeros = view.op.zeros if isinstance(view.op, DecodedOp) else None
    op = None if zeros is None else view.frame.view(zeros).op
    if not isinstance(op, DecodedOp) or op.format not in ("u4", "u2"):
        return False
    return all(part is None for part in (op.table, op.zeros, op.scales, op.global_scale))


def _working_type(op: DecodedOp, has_small_zeros: bool) -> DType:
    """The result's own 16 bits, which go two to an instruction, if only the last step rounds. Otherwise f32."""
    dtype = op.made.dtype
    small_integers = op.format in ("i4", "i2", "u4", "u2") and op.table is None
    exact_zeros = op.zeros is None or has_small_zeros or ViewType.of(op.zeros).dtype in (dtypes.i8, dtypes.u8)
    exact_scales = op.global_scale is None and (op.scales is None or ViewType.of(op.scales).dtype == dtype)
    exact = small_integers and exact_zeros and exact_scales and (op.zeros is None or op.format[0] == "u")
    return dtype if exact and dtype in _INTEGER_ANCHORS else dtypes.f32


def _words(op: DecodedOp, words: View, coords: Exprs, read: Read) -> tuple[ir.Value, Expr]:
    """The i32 that holds each value's bits."""
    joined, valid = None, TRUE
    for place, word in enumerate(word_coords(op, coords)):
        part, exists = read(words, word, None)
        part, valid = _convert(part, dtypes.u8, dtypes.u32), valid * exists
        joined = part if joined is None else arith.ori(*aligned(joined, arith.shli(*aligned(part, _word(8 * place)))))
    return joined, valid


def _convert(value: ir.Value, source: DType, dtype: DType) -> ir.Value:
    if dtype_of(value.type).name == dtype_of(scalar_type(dtype)).name:
        return value
    kind = tile_type(shape_of(value.type), dtype)
    return tile.convert(kind, value, source.kind == "unsigned", dtype.kind == "unsigned")


def _word(value: int) -> ir.Value:
    return arith.constant(scalar_type(dtypes.i32), value)


def _as_float(bits: ir.Value, dtype: DType) -> ir.Value:
    narrow = _convert(bits, dtypes.u32, {1: dtypes.u8, 2: dtypes.u16, 4: dtypes.u32}[dtype.itemsize])
    return _convert(_reinterpreted(narrow, dtype), dtype, dtypes.f32)


def _low_bits(code: ir.Value, bits: int) -> ir.Value:
    return code if bits == 32 else arith.andi(*aligned(code, _word(2**bits - 1)))


def _float(code: ir.Value, format: str) -> ir.Value:
    if format in _FLOATS:
        return _as_float(code, _FLOATS[format])
    # Moved into an f16's fields, an e2m1 code is its value times 2**-14, subnormals included.
    magnitude = arith.shli(*aligned(arith.andi(*aligned(code, _word(7))), _word(9)))
    sign = arith.shli(*aligned(arith.andi(*aligned(code, _word(8))), _word(12)))
    scaled = _as_float(arith.ori(magnitude, sign), dtypes.f16)
    return arith.mulf(*aligned(scaled, arith.constant(scalar_type(dtypes.f32), 2.0**14)))


def _amount(shift: Expr, build: Builder) -> ir.Value:
    return _convert(build.integer(shift), dtypes.i64, dtypes.i32)


def _less_zeros(word: ir.Value, shift: Expr, build: Builder, bits: int, zeros: ir.Value) -> ir.Value:
    """The field is converted where it lies in its word, and the subtraction scales it down, which is exact."""
    place = _amount(shift, build)
    field = _convert(
        arith.andi(*aligned(word, arith.shli(*aligned(_word(2**bits - 1), place)))), dtypes.u32, dtypes.f32
    )
    field.owner.attributes[FIELD] = ir.UnitAttr.get()
    unit = arith.subi(*aligned(_word(_F32_ONE), arith.muli(*aligned(place, _word(_F32_EXPONENT_UNIT)))))
    return math.fma(*aligned(field, _reinterpreted(unit, dtypes.f32), arith.negf(zeros)))


def _anchored_integer(
    word: ir.Value, shift: Expr, build: Builder, format: str, dtype: DType
) -> tuple[ir.Value, ir.Value]:
    """Two floats whose difference is the integer."""
    bits, (anchor, anchor_bits) = PACKED_BITS[format], _INTEGER_ANCHORS[dtype]
    bias = 2 ** (bits - 1) if format.startswith("i") else 0  # flipping the sign bit adds this
    if dtype != dtypes.f32:
        word, shifts = aligned(word, build.integer(shift))
        biased = FieldOp(tile_type(shape_of(word.type), dtypes.i16), word, shifts, bits, anchor_bits | bias).result
        return _reinterpreted(biased, dtype), arith.constant(scalar_type(dtype), float(anchor + bias))
    # Under a smaller anchor a field can stay where it is in its half of the word, so one shift serves many.
    half, place = (_amount(part, build) for part in (shift // _HALF_WORD * _HALF_WORD, shift % _HALF_WORD))
    lowered = arith.muli(*aligned(place, _word(_F32_EXPONENT_UNIT)))
    anchors = arith.xori(arith.subi(*aligned(_word(anchor_bits), lowered)), arith.shli(*aligned(_word(bias), place)))
    field = arith.andi(*aligned(arith.shrui(*aligned(word, half)), arith.shli(*aligned(_word(2**bits - 1), place))))
    return _reinterpreted(arith.xori(*aligned(field, anchors)), dtype), _reinterpreted(anchors, dtype)


def _reinterpreted(bits: ir.Value, dtype: DType) -> ir.Value:
    return arith.bitcast(tile_type(shape_of(bits.type), dtype), bits)
