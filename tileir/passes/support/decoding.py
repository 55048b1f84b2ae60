"""Turns the bits of packed values into f32."""

from __future__ import annotations

from mlir import ir
from mlir.dialects import arith

from tileir import dialect as tile
from tileir import dtypes
from tileir.dialect.types import dtype_of, scalar_type, shape_of, tile_type
from tileir.dtypes import DType
from tileir.passes.support.builder import aligned

_FLOATS = {dtype.name: dtype for dtype in dtypes.ALL if dtype.is_float}


def convert(value: ir.Value, source: DType, dtype: DType) -> ir.Value:
    if dtype_of(value.type).name == dtype_of(scalar_type(dtype)).name:
        return value
    kind = tile_type(shape_of(value.type), dtype)
    return tile.convert(kind, value, source.kind == "unsigned", dtype.kind == "unsigned")


def word(value: int) -> ir.Value:
    return arith.constant(scalar_type(dtypes.i32), value)


def _as_float(bits: ir.Value, dtype: DType) -> ir.Value:
    narrow = convert(bits, dtypes.u32, {1: dtypes.u8, 2: dtypes.u16, 4: dtypes.u32}[dtype.itemsize])
    return convert(arith.bitcast(tile_type(shape_of(bits.type), dtype), narrow), dtype, dtypes.f32)


def decode(code: ir.Value, format: str, bits: int) -> ir.Value:
    """The number that a code stands for. The code is the low `bits` of an i32 whose other bits are 0."""
    if format in _FLOATS:
        return _as_float(code, _FLOATS[format])
    if format == "e2m1":
        # Moved into an f16's fields, the code is its value times 2**-14, subnormals included.
        magnitude = arith.shli(*aligned(arith.andi(*aligned(code, word(7))), word(9)))
        sign = arith.shli(*aligned(arith.andi(*aligned(code, word(8))), word(12)))
        scaled = _as_float(arith.ori(magnitude, sign), dtypes.f16)
        return arith.mulf(*aligned(scaled, arith.constant(scalar_type(dtypes.f32), 2.0**14)))
    # In the mantissa of 2**23 an integer needs no conversion instruction. Flipping the sign bit biases a signed one.
    bias = 2 ** (bits - 1) if format.startswith("i") else 0
    biased = _as_float(arith.xori(*aligned(code, word(0x4B000000 | bias))), dtypes.f32)
    return arith.subf(*aligned(biased, arith.constant(scalar_type(dtypes.f32), 2.0**23 + bias)))
