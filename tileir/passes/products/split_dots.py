from __future__ import annotations

import math
from dataclasses import dataclass

from mlir import ir
from mlir.dialects import func

from tileir import dialect as tile
from tileir import targets
from tileir.algebra.expr import Expr, axes_of
from tileir.algebra.linear import is_pow2
from tileir.analysis.indices import Indices, at, is_index
from tileir.dialect import functions
from tileir.dialect.builders import broadcast, lifted
from tileir.dialect.folded_ops import LoadOp
from tileir.dialect.remarks import remark
from tileir.dialect.structure import before, erase_dead_ops, in_loop, is_elementwise, is_zero, ops_of, users, zero
from tileir.dialect.tile_ops import BroadcastOp, DotOp
from tileir.dialect.types import bool_type, dtype_of, element_of, is_tile, shape_of, tile_type
from tileir.passes.base import Pass
from tileir.passes.index_builder import Builder
from tileir.passes.products.dots import ACCUMULATORS_OF_TWO_WARPGROUPS, FP8, takes_wgmma


@dataclass(frozen=True)
class SplitDots(Pass, name="tile-split-dots"):
    """Multiply half of the columns at a time, where a loop's fp8 sums and their running total would spill together."""

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        warps = functions.schedule_of(kernel).warps
        dots = [dot for dot in ops_of(kernel, DotOp) if dtype_of(dot.a.type) in FP8 and _suits(dot, kernel, warps)]
        for dot in dots:
            if (chain := _up_to_the_total(dot)) is not None:
                _split(chain, Indices(kernel))
        if dots:
            erase_dead_ops(kernel)


def _suits(dot: DotOp, kernel: func.FuncOp, warps: int) -> bool:
    """Each warp must have rows of its own, so that halving the columns moves nothing between threads."""
    rows, columns = shape = shape_of(dot.result_type)
    would_spill = 2 * math.prod(shape) > ACCUMULATORS_OF_TWO_WARPGROUPS * warps * targets.WARP
    halves_well = is_pow2(rows) and rows >= targets.WARP_ROWS * warps and is_pow2(columns) and columns >= 64
    return takes_wgmma(dot, kernel, warps) and in_loop(dot) and would_spill and halves_well


def _up_to_the_total(dot: DotOp) -> list[ir.OpView] | None:
    """The dot, and the arithmetic by which its result joins a value that the loop carries."""
    if not is_zero(dot.acc):
        return None if dot.fast_accum else [dot]
    chain: list[ir.OpView] = [dot]
    while len(readers := users(chain[-1].result)) == 1 and is_elementwise(step := readers[0]):
        if len(step.results) != 1 or step.operation.block != dot.operation.block:
            return None
        chain.append(step)
        if any(isinstance(operand.owner, ir.Block) for operand in step.operands):
            return chain
    return None


def _split(chain: list[ir.OpView], indices: Indices) -> None:
    total = chain[-1].result
    width = shape_of(total.type)[1] // 2
    with before(chain[-1]):
        left, right = (_Columns(chain, indices, first, width).whole(total) for first in (0, width))
        total.replace_all_uses_with(tile.concatenate(total.type, left, right, 1))
    remark(chain[0], "in two halves")


@dataclass(frozen=True)
class _Columns:
    """Makes `width` columns of the tiles of `chain`, and of those that it takes."""

    chain: list[ir.OpView]
    indices: Indices
    first: int
    width: int

    def whole(self, value: ir.Value) -> ir.Value:
        return broadcast(self._least(value), (shape_of(value.type)[0], self.width))

    def _least(self, value: ir.Value) -> ir.Value:
        """With extent 1 on the axes that it does not vary along. A half often has one scale for all its columns."""
        op = value.owner
        if not is_tile(value.type) or shape_of(value.type)[1] == 1:
            return value
        if isinstance(op, DotOp) and op in self.chain:
            kind = tile_type((shape_of(value.type)[0], self.width), element_of(value.type))
            with op.location:
                acc = zero(kind) if is_zero(op.acc) else self.whole(op.acc)
                return tile.dot(kind, op.a, self._slice(op.b), acc, fast_accum=op.fast_accum)
        if isinstance(op, BroadcastOp):
            return self._least(op.value)
        if isinstance(op, LoadOp) and (narrowed := self._narrowed(op)) is not None:
            return narrowed
        if is_index(value.type) and not (moved := self._moved(value)).axes and not self.indices.is_opaque(value):
            build = Builder(self.indices)
            return (build.condition if element_of(value.type) == bool_type() else build.integer)(moved)
        if is_elementwise(op) and len(op.results) == 1 and (op in self.chain or _is_outer_product(value)):
            with op.location:
                return lifted(op, [self._least(operand) for operand in op.operands])[0]
        return self._slice(value)

    def _slice(self, value: ir.Value) -> ir.Value:
        kind = tile_type((shape_of(value.type)[0], self.width), element_of(value.type))
        return tile.slice(kind, value, (0, self.first), (1, 1))

    def _moved(self, value: ir.Value) -> Expr:
        rows, columns = axes_of((shape_of(value.type)[0], self.width))
        return at(self.indices[value], (rows, columns + self.first))

    def _narrowed(self, load: LoadOp) -> ir.Value | None:
        """One column, if these columns all read the same."""
        mask, coords = Expr.of(1) if load.mask is None else self._moved(load.mask), list(map(self._moved, load.coords))
        build = Builder(self.indices, 2)
        shape = build.shape(mask, *coords)
        if shape[1] > 1 or load.fill is not None or load.patches or not all(map(build.can_build, (mask, *coords))):
            return None
        with before(load):
            kind, places = tile_type(shape, element_of(load.result_type)), build.tiles(coords, shape)
            return LoadOp(kind, load.array, places, mask=build.mask(mask, shape), **load.trace).result


def _is_outer_product(value: ir.Value) -> bool:
    """Whether it is one row, or is made of tiles that are repeated, and so costs little to make again."""
    return shape_of(value.type)[0] == 1 or all(isinstance(part.owner, BroadcastOp) for part in value.owner.operands)
