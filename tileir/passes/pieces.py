"""Recomputes a part of a tile, so that warps with few registers or little time can make it bit by bit."""

from __future__ import annotations

import math

from mlir import ir
from mlir.dialects import arith

from tileir import dialect as tile
from tileir.analysis.indices import Indices
from tileir.dialect.builders import aligned, broadcast, clone_with, index
from tileir.dialect.folded_ops import LoadOp, RefillOp
from tileir.dialect.pipe_ops import HardwareIdOp
from tileir.dialect.structure import block_of, is_elementwise, only_moves_unit_axes
from tileir.dialect.tile_ops import AssumeOp, BroadcastOp, ExtractOp, GridOp, IotaOp, PermuteOp, ReshapeOp
from tileir.dialect.types import element_of, is_tile, shape_of, tile_type
from tileir.dialect.view_ops import DimOp

_REPEATABLE = (arith.ConstantOp, AssumeOp, BroadcastOp, DimOp, ExtractOp, GridOp, HardwareIdOp, IotaOp, RefillOp)


class Piece:
    """The `size` slices from `start` along one axis. It takes loads, and pure ops that have no regions."""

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
        elif axis is not None and isinstance(op, PermuteOp):
            source_axis = op.axes[axis]
        elif axis is not None and isinstance(op, ReshapeOp):
            source = op.shapes[0]
            source_axis = next(
                i for i, n in enumerate(source) if n > 1 and math.prod(source[:i]) == math.prod(old[:axis])
            )
        return clone_with(op, [self.of(operand, source_axis) for operand in op.operands], [kind]).result


class Remade(Piece):
    """A piece whose scalars are made again too, if one of `blocks` makes them.

    `given` has what stands for some scalars, and for the columns that are taken of some matrices.
    """

    def __init__(self, blocks: list[ir.Block], given: dict[ir.Value, ir.Value], start: int = 0, size: int = 0) -> None:
        super().__init__(index(start), size)
        self._blocks = blocks
        self._made.update({(old, 1 if is_tile(old.type) else None): new for old, new in given.items()})

    def of(self, value: ir.Value, axis: int | None) -> ir.Value:
        if is_tile(value.type) or block_of(value) not in self._blocks:
            return super().of(value, axis)
        if (value, None) not in self._made:
            if isinstance(value.owner, ir.Block):
                return value
            operands = [self.of(operand, None) for operand in value.owner.operands]
            self._made[value, None] = clone_with(value.owner, operands, [value.type]).result
        return self._made[value, None]


def can_remake(op: ir.OpView | ir.Block, indices: Indices) -> bool:
    """Whether it can run again elsewhere, and on a piece."""
    if isinstance(op, LoadOp):
        return indices.is_constant_memory(op.array) and not op.patches
    return (isinstance(op, _REPEATABLE) or is_elementwise(op) or only_moves_unit_axes(op)) and len(op.results) == 1
