"""The arithmetic behind the built-in kinds of reduction and scan."""

from __future__ import annotations

from tileir.dialect.tile_ops import CombineOp
from tileir.dialect.types import dtype_of

_FLOAT = {"add": "arith.addf", "mul": "arith.mulf", "max": "arith.maximumf", "min": "arith.minimumf"}
_INTEGER = {
    "add": "arith.addi",
    "mul": "arith.muli",
    "max": "arith.maxsi",
    "min": "arith.minsi",
    "umax": "arith.maxui",
    "umin": "arith.minui",
}


def combine_op(op: CombineOp) -> str:
    assert op.kind
    return (_FLOAT if dtype_of(op.values[0].type).is_float else _INTEGER)[op.kind]
