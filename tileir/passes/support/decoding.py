"""Reads a decoded view: finds each value's bits in its words, and applies the table, the zeros and the scales."""

from __future__ import annotations

from collections.abc import Callable

from mlir import ir
from mlir.dialects import arith

from tileir import dialect as tile
from tileir import dtypes
from tileir.algebra.expr import Expr
from tileir.dialect.types import ViewType, dtype_of, scalar_type, shape_of, tile_type
from tileir.dialect.view_ops import PACKED_BITS, DecodedOp
from tileir.dtypes import DType
from tileir.passes.support.builder import Builder, aligned
from tileir.passes.support.layers import Exprs
from tileir.passes.support.stacks import TRUE, View
from tileir.passes.support.structure import zero

_FLOATS = {dtype.name: dtype for dtype in dtypes.ALL if dtype.is_float}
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

    def level(source: ir.Value, coords: Exprs) -> ir.Value:
        dtype = ViewType.of(source).dtype
        return _convert(read(frame.view(source), coords, zero(scalar_type(dtype)))[0], dtype, dtypes.f32)

    code, valid = _code(op, frame.view(op.source), coords, read, frame.builder)
    if op.table is None:
        value = _decode(code, op.format, PACKED_BITS[op.format])
    else:
        value = level(op.table, [frame.builder.expr(_convert(code, dtypes.u32, dtypes.i64))])
    blocks = [coord // extent for coord, extent in zip(coords, op.block)]
    if op.zeros is not None:
        value = arith.subf(*aligned(value, level(op.zeros, blocks)))
    if op.scales is not None:
        value = arith.mulf(*aligned(value, level(op.scales, blocks)))
    if op.global_scale is not None:
        value = arith.mulf(*aligned(value, frame.value(op.global_scale)))
    return _convert(value, dtypes.f32, op.made.dtype), valid


def _code(op: DecodedOp, words: View, coords: Exprs, read: Read, builder: Builder) -> tuple[ir.Value, Expr]:
    bits, word_bits = PACKED_BITS[op.format], op.under.dtype.bits
    code, valid = None, TRUE
    for place, word in enumerate(word_coords(op, coords)):
        part, exists = read(words, word, None)
        part, valid = _convert(part, dtypes.u8, dtypes.u32), valid * exists
        code = part if code is None else arith.ori(*aligned(code, arith.shli(*aligned(part, _word(8 * place)))))
    if bits < word_bits:
        shift = builder.integer(coords[op.axis] % (word_bits // bits) * bits)
        code = arith.shrui(*aligned(code, _convert(shift, dtypes.i64, dtypes.i32)))
        code = arith.andi(*aligned(code, _word(2**bits - 1)))
    return code, valid


def _convert(value: ir.Value, source: DType, dtype: DType) -> ir.Value:
    if dtype_of(value.type).name == dtype_of(scalar_type(dtype)).name:
        return value
    kind = tile_type(shape_of(value.type), dtype)
    return tile.convert(kind, value, source.kind == "unsigned", dtype.kind == "unsigned")


def _word(value: int) -> ir.Value:
    return arith.constant(scalar_type(dtypes.i32), value)


def _as_float(bits: ir.Value, dtype: DType) -> ir.Value:
    narrow = _convert(bits, dtypes.u32, {1: dtypes.u8, 2: dtypes.u16, 4: dtypes.u32}[dtype.itemsize])
    return _convert(arith.bitcast(tile_type(shape_of(bits.type), dtype), narrow), dtype, dtypes.f32)


def _decode(code: ir.Value, format: str, bits: int) -> ir.Value:
    """The number that a code stands for. The code is the low `bits` of an i32 whose other bits are 0."""
    if format in _FLOATS:
        return _as_float(code, _FLOATS[format])
    if format == "e2m1":
        # Moved into an f16's fields, the code is its value times 2**-14, subnormals included.
        magnitude = arith.shli(*aligned(arith.andi(*aligned(code, _word(7))), _word(9)))
        sign = arith.shli(*aligned(arith.andi(*aligned(code, _word(8))), _word(12)))
        scaled = _as_float(arith.ori(magnitude, sign), dtypes.f16)
        return arith.mulf(*aligned(scaled, arith.constant(scalar_type(dtypes.f32), 2.0**14)))
    # In the mantissa of 2**23 an integer needs no conversion instruction. Flipping the sign bit biases a signed one.
    bias = 2 ** (bits - 1) if format.startswith("i") else 0
    biased = _as_float(arith.xori(*aligned(code, _word(0x4B000000 | bias))), dtypes.f32)
    return arith.subf(*aligned(biased, arith.constant(scalar_type(dtypes.f32), 2.0**23 + bias)))
