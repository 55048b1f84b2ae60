"""What the passes that start loads early need to know: what an address may be made of, and what a load holds."""

from __future__ import annotations

from mlir import ir
from mlir.dialects import arith

from tileir.dialect.folded_ops import LoadOp, RefillOp, ShuffleOp
from tileir.dialect.structure import is_elementwise
from tileir.dialect.tile_ops import AssumeOp, ExtractOp, GridOp, IotaOp, RearrangeOp
from tileir.dialect.types import dtype_of, placed_layout
from tileir.dialect.view_ops import DimOp

_REPEATABLE = (arith.ConstantOp, AssumeOp, DimOp, ExtractOp, GridOp, IotaOp, RearrangeOp, RefillOp, ShuffleOp)
_WORD_BYTES = 4


def is_repeatable(op: ir.OpView) -> bool:
    """Whether it gives the same result from the same operands, wherever in the kernel it runs."""
    return isinstance(op, _REPEATABLE) or is_elementwise(op)


def registers_of(load: LoadOp) -> int:
    """In each thread, for a placed tile. Narrow elements share a register only if one instruction loads them."""
    layout, itemsize = placed_layout(load.result_type), dtype_of(load.result_type).itemsize
    width = min(load.vector, layout.contiguous(load.axis % len(layout.shape)))
    return len(layout.offsets) // width * -(-width * itemsize // _WORD_BYTES)
