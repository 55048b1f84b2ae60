"""Recomputes a part of a tile, so that warps with few registers or little time can make it bit by bit."""

from __future__ import annotations

import math

from mlir import ir
from mlir.dialects import arith

from tileir import dialect as tile
from tileir.dialect.builders import aligned, broadcast, clone_with
from tileir.dialect.tile_ops import BroadcastOp, IotaOp, ReshapeOp
from tileir.dialect.types import element_of, is_tile, shape_of, tile_type


class Piece:
    """The `size` slices from `start` along one axis. It takes the ops that `tile-pipeline-loops` gives a producer."""

    def __init__(self, start: ir.Value, size: int) -> None:
        self.start, self.size = start, size
        self._made: dict[tuple[ir.Value, int | None], ir.Value] = {}

    def of(self, value: ir.Value, axis: int | None) -> ir.Value:
        """With no `axis` the tile is made again whole, so that it can take the layout that this use wants."""
        if not is_tile(value.type):
            return value
        if (value, axis) not in self._made:
            self._made[value, axis] = self._make(value, axis)
        return self._made[value, axis]

    def _make(self, value: ir.Value, axis: int | None) -> ir.Value:
        op, old = value.owner, shape_of(value.type)
        shape = tuple(self.size if i == axis else extent for i, extent in enumerate(old))
        kind = tile_type(shape, element_of(value.type))
        if isinstance(op, arith.ConstantOp):
            return broadcast(arith.constant(element_of(kind), op.value.get_splat_value()), shape)
        if isinstance(op, IotaOp):
            coords = tile.iota(kind, op.axis)
            return arith.addi(*aligned(coords, self.start)) if op.axis == axis else coords
        source_axis = axis
        if axis is not None and isinstance(op, BroadcastOp) and op.shapes[0][axis : axis + 1] != old[axis : axis + 1]:
            source_axis = None
        elif axis is not None and isinstance(op, ReshapeOp):
            source = op.shapes[0]
            source_axis = next(
                i for i, n in enumerate(source) if n > 1 and math.prod(source[:i]) == math.prod(old[:axis])
            )
        return clone_with(op, [self.of(operand, source_axis) for operand in op.operands], [kind]).result
