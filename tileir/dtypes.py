"""Element types."""

from __future__ import annotations

import builtins
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import numpy as np

Kind = Literal["bool", "signed", "unsigned", "float"]


@dataclass(frozen=True, repr=False)
class DType:
    """An element type, with its names in NumPy and in MLIR."""

    name: str
    kind: Kind
    itemsize: int
    numpy_name: str
    mlir_name: str

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        """Types are told apart by identity, so a copy or a pickle refers to this module's."""
        return self.name

    @property
    def bits(self) -> int:
        return 1 if self.kind == "bool" else 8 * self.itemsize

    @property
    def is_float(self) -> builtins.bool:
        return self.kind == "float"

    @property
    def is_integer(self) -> builtins.bool:
        return self.kind in ("signed", "unsigned")


bool = DType("bool", "bool", 1, "bool", "i1")
i8 = DType("i8", "signed", 1, "int8", "i8")
i16 = DType("i16", "signed", 2, "int16", "i16")
i32 = DType("i32", "signed", 4, "int32", "i32")
i64 = DType("i64", "signed", 8, "int64", "i64")
u8 = DType("u8", "unsigned", 1, "uint8", "ui8")
u16 = DType("u16", "unsigned", 2, "uint16", "ui16")
u32 = DType("u32", "unsigned", 4, "uint32", "ui32")
u64 = DType("u64", "unsigned", 8, "uint64", "ui64")
f16 = DType("f16", "float", 2, "float16", "f16")
bf16 = DType("bf16", "float", 2, "bfloat16", "bf16")
f32 = DType("f32", "float", 4, "float32", "f32")
f64 = DType("f64", "float", 8, "float64", "f64")
e4m3 = DType("e4m3", "float", 1, "float8_e4m3fn", "f8E4M3FN")
e5m2 = DType("e5m2", "float", 1, "float8_e5m2", "f8E5M2")
e8m0 = DType("e8m0", "float", 1, "float8_e8m0fnu", "f8E8M0FNU")

ALL = (bool, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64, e4m3, e5m2, e8m0)

PACKED_BITS = {"i8": 8, "i4": 4, "i2": 2, "u8": 8, "u4": 4, "u2": 2, "e4m3": 8, "e5m2": 8, "e2m1": 4, "e8m0": 8}
PACKED_BITS |= {"f16": 16, "bf16": 16, "f32": 32}
"""The bits of a value in each packed format."""


def numpy_dtype(dtype: DType) -> np.dtype:
    """Importing `ml_dtypes` can take a second, so it waits for a type that NumPy lacks."""
    import numpy as np

    if dtype in (bf16, e4m3, e5m2, e8m0):
        import ml_dtypes

        return np.dtype(getattr(ml_dtypes, dtype.numpy_name))
    return np.dtype(dtype.numpy_name)


def accumulator_dtype(operand_dtype: DType) -> DType:
    if operand_dtype.is_float:
        return f64 if operand_dtype == f64 else f32
    return i64 if operand_dtype.bits == 64 else i32
