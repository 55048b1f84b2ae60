"""Finds the ops that must move for a value to be made in front of the control flow that holds it."""

from __future__ import annotations

from collections.abc import Callable

from mlir import ir
from mlir.dialects import arith

from tileir.dialect.structure import is_elementwise
from tileir.dialect.tile_ops import BlockIdOp, ExtractOp, GridSizeOp, InlinePtxOp, IotaOp, RearrangeOp
from tileir.dialect.view_ops import DimOp, LengthOp

_DEEPEST = 32  # ops behind a value
_MOVABLE = (arith.ConstantOp, RearrangeOp, IotaOp, ExtractOp, BlockIdOp, GridSizeOp, DimOp, LengthOp)
_MAY_FAULT = (
    *(arith.DivSIOp, arith.DivUIOp, arith.RemSIOp, arith.RemUIOp),
    *(arith.FloorDivSIOp, arith.CeilDivSIOp, arith.CeilDivUIOp, InlinePtxOp),
)


class Hoisting:
    """Only ops that are safe where they would not have run, as in front of a loop with no trips, may move."""

    def __init__(self, is_inside: Callable[[ir.Value], bool]) -> None:
        self._is_inside = is_inside
        self.ops: dict[ir.OpView, None] = {}
        """Operands first."""

    def add(self, value: ir.Value, depth: int = 0) -> bool:
        """Gives whether `value` will be there in front."""
        if not self._is_inside(value):
            return True
        op = value.owner
        if isinstance(op, ir.Block) or depth > _DEEPEST:
            return False
        if op not in self.ops:
            is_movable = isinstance(op, _MOVABLE) or (is_elementwise(op) and not isinstance(op, _MAY_FAULT))
            if not (is_movable and all(self.add(operand, depth + 1) for operand in op.operands)):
                return False
            self.ops[op] = None
        return True

    def move_before(self, place: ir.OpView) -> None:
        for op in self.ops:
            op.move_before(place)
