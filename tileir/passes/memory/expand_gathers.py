from __future__ import annotations

from dataclasses import dataclass

from mlir import ir
from mlir.dialects import arith, func

from tileir import dialect as tile
from tileir import dtypes, targets
from tileir.algebra.expr import Expr, at_least, axes_of, less
from tileir.algebra.linear import round_up
from tileir.analysis.indices import Indices
from tileir.dialect.builders import aligned, broadcast
from tileir.dialect.folded_ops import AtomicRmwOp, LoadOp
from tileir.dialect.order_ops import BincountOp, GatherOp
from tileir.dialect.structure import after, ancestor_in, before, block_of, erase_dead_ops, ops_of, zero
from tileir.dialect.types import dtype_of, element_of, shape_of, tile_type
from tileir.passes.base import Pass
from tileir.passes.index_builder import Builder
from tileir.passes.memory.accesses import choose_vector, load_shared, spill


@dataclass(frozen=True)
class ExpandGathers(Pass, name="tile-expand-gathers"):
    """Turn gathers into loads from shared memory, and bincounts into atomics on it."""

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        ops: list[GatherOp | BincountOp] = ops_of(kernel, (GatherOp, BincountOp))
        if not ops:
            return
        indices = Indices(kernel)
        # The last goes first, so that no expression that `indices` keeps names a result that has been replaced.
        for op in reversed(ops):
            made = _gather(op, indices) if isinstance(op, GatherOp) else _bincount(op, indices)
            op.result.replace_all_uses_with(made)
        erase_dead_ops(kernel)


def _gather(op: GatherOp, indices: Indices) -> ir.Value:
    source, shape = shape_of(op.value.type), shape_of(op.result_type)
    anchor = ancestor_in(block_of(op.value), op)  # outside the loops that do not change the tile
    with before(anchor), op.location:
        buffer = spill(indices, op.value, "tile that is indexed")
    with before(op):
        build = Builder(indices, len(shape))
        coords = [coord if extent > 1 else Expr.of(0) for coord, extent in zip(axes_of(shape), source)]
        coords[op.axis] = index = build.expr(op.indices)
        mask = build.mask(at_least(index, 0) * less(index, source[op.axis]), shape)
        load = LoadOp(op.result_type, buffer, build.tiles(coords, shape), mask=mask)
        choose_vector(load, indices)
    with after(anchor):
        tile.free(buffer)
    return load.result


def _bincount(op: BincountOp, indices: Indices) -> ir.Value:
    """Values out of range go to one more bin, which spares each atomic a branch."""
    (bins,), shape, count = shape_of(op.result_type), shape_of(op.value.type), element_of(op.result_type)
    with before(op):
        buffer = spill(indices, broadcast(zero(count), (round_up(bins + 1, targets.WARP),)), "counts of bincount")
        places = arith.minui(*aligned(op.value, arith.constant(element_of(op.value.type), bins)))
        if dtype_of(places.type) != dtypes.i64:
            places = tile.convert(tile_type(shape, dtypes.i64), places, from_unsigned=True)
        AtomicRmwOp(tile_type(shape, count), buffer, broadcast(arith.constant(count, 1), shape), [places], "add")
        counts = load_shared(indices, buffer, (bins,))
        tile.free(buffer)
    return counts
