from __future__ import annotations

from dataclasses import dataclass

from mlir import ir
from mlir.dialects import arith, func

from tileir import dialect as tile
from tileir.algebra.expr import axes_of, less, maximum, minimum
from tileir.analysis.indices import Indices
from tileir.dialect import functions
from tileir.dialect.buffers import buffer_type
from tileir.dialect.builders import aligned
from tileir.dialect.combining import combine_op
from tileir.dialect.folded_ops import StoreOp
from tileir.dialect.structure import before, erase_dead_ops, ops_of
from tileir.dialect.tile_ops import ScanOp
from tileir.dialect.types import element_of, shape_of
from tileir.passes.base import Pass
from tileir.passes.index_builder import Builder
from tileir.passes.memory.accesses import choose_vector, load_shared, store_shared
from tileir.passes.views.stacks import TRUE, Frame

_SEGMENT = 256


@dataclass(frozen=True)
class SplitScans(Pass, name="tile-split-scans"):
    """Cut a scan that is too long for one warp into segments, and a scan of the segments' totals."""

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        indices = Indices(kernel)
        for op in ops_of(kernel, ScanOp):
            if op.segment is None and shape_of(op.values[0].type)[op.axis] > _SEGMENT:
                with before(op):
                    for old, new in zip(op.results, _scan(op, list(op.values), indices)):
                        old.replace_all_uses_with(new)
        erase_dead_ops(kernel)


def _scan(op: ScanOp, values: list[ir.Value], indices: Indices) -> list[ir.Value]:
    shape, axis = shape_of(values[0].type), op.axis
    segment = _SEGMENT if shape[axis] > _SEGMENT else None
    parts = list(ScanOp([value.type for value in values], values, axis, op.kind, op.function, segment).results)
    if segment is None:
        return parts
    build, coords = Builder(indices, len(shape)), list(axes_of(shape))
    along = coords[axis]
    short = (*shape[:axis], (shape[axis] - 1) // segment, *shape[axis + 1 :])  # the last total is of no use
    buffers = [tile.shared(buffer_type(short, element_of(part.type)), "totals of a scan") for part in parts]
    coords[axis] = along // segment
    is_total = less(segment - 2, along % segment) * less(coords[axis], short[axis])
    for buffer, part in zip(buffers, parts):
        choose_vector(StoreOp(buffer, part, build.tiles(coords, shape), mask=build.mask(is_total, shape)), indices)
    totals = _scan(op, [load_shared(indices, buffer, short) for buffer in buffers], indices)
    coords[axis] = minimum(maximum(coords[axis] - 1, 0), short[axis] - 1)
    carries = []
    for buffer, total in zip(buffers, totals):
        store_shared(indices, buffer, total)
        carries.append(load_shared(indices, buffer, shape, coords))
        tile.free(buffer)
    if op.function:
        combined = Frame(build, shape, str).inline(functions.callee(op, op.function), [*carries, *parts], TRUE)
    else:
        combined = [ir.Operation.create(combine_op(op), [parts[0].type], [carries[0], parts[0]]).result]
    is_first = build.condition(less(along, segment))
    return [arith.select(*aligned(is_first, part, later)) for part, later in zip(parts, combined)]
