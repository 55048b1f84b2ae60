"""Stores by TMA: of a user's buffer, and of a product's result, a few columns at a time."""

from __future__ import annotations

from mlir import ir
from mlir.dialects import scf

from tileir import dialect as tile
from tileir import target
from tileir.algebra.expr import Expr, axes_of, less
from tileir.algebra.shared_layout import SWIZZLES
from tileir.dialect.folded_ops import LoadOp, StoreOp, TmaStoreOp, WarpStoreWaitOp
from tileir.dialect.types import Shape, ViewType, dtype_of, element_of, shape_of, tile_type
from tileir.passes.support import bounds, memory
from tileir.passes.support.builder import Builder, inside
from tileir.passes.support.indices import Indices
from tileir.passes.support.structure import before, in_loop
from tileir.passes.support.tensor_maps import TmaPlan

WARP_ROWS = target.WGMMA_M // target.WARPGROUP_WARPS
_STAGING_BYTES = 32 * 1024


def staging_shape(op: StoreOp, warps: int) -> Shape | None:
    """Of one chunk, if the tile falls into whole rows for each warp and into whole chunks."""
    (rows, columns), itemsize = shape_of(op.value.type), dtype_of(op.value.type).itemsize
    widths = [width for width in SWIZZLES if columns * itemsize % width == 0 and width // itemsize >= 8]
    fitting = [width for width in widths if 2 * rows * width <= _STAGING_BYTES] or widths[-1:]
    return (rows, fitting[0] // itemsize) if fitting and rows % (WARP_ROWS * warps) == 0 else None


def store_in_chunks(op: StoreOp, chunk: Shape, plan: TmaPlan, indices: Indices) -> None:
    """While TMA reads one buffer, a warp writes its next chunk into another. No warp waits for the others."""
    element, starts = element_of(op.value.type), range(0, shape_of(op.value.type)[1], chunk[1])
    kind = memory.buffer_type(chunk, element)
    room = max(_STAGING_BYTES // memory.layout_of_buffer(kind).size, 1)
    count = max(n for n in range(1, room + 1) if len(starts) % n == 0)  # the next tile starts in the first again
    with before(indices.kernel.entry_block.operations[0]), op.location:
        buffers = [tile.shared(kind, "staged result", by_warps=True) for _ in range(count)]
    if in_loop(op):  # two trips may write the same cells
        WarpStoreWaitOp(written=True)
    for number, start in enumerate(starts):
        buffer, origin = buffers[number % count], list(plan.origin)
        origin[plan.axes[1]] += start
        WarpStoreWaitOp(pending=count - 1)
        memory.store_shared(indices, buffer, tile.slice(tile_type(chunk, element), op.value, (0, start), (1, 1)))
        TmaStoreOp(op.array, buffer, [*map(Builder(indices).integer, origin)], plan.axes, **op.trace)


def store_buffer(op: StoreOp, buffer: ir.Value, plan: TmaPlan, indices: Indices) -> None:
    """TMA stores the rows up to their last 16-byte boundary, and ordinary stores the rest."""
    origin = [*map(Builder(indices).integer, plan.origin)]
    facts, view = indices.facts(op.array), ViewType.of(op.array)
    if facts.whole_vectors:
        TmaStoreOp(op.array, buffer, origin, plan.axes, **op.trace)
        return
    step, inner = target.TMA_ALIGN // view.dtype.itemsize, memory.layout_of_buffer(buffer).inner
    tail_start = indices.extent(op.array, facts.unit_axis) // step * step
    with inside(scf.IfOp(Builder(indices).condition(less(0, tail_start))).then_block):
        TmaStoreOp(op.array, buffer, origin, plan.axes, **op.trace)

    box = shape_of(op.value.type)
    shape = (*box[:inner], step, *box[inner + 1 :])
    build, in_box = Builder(indices, len(shape)), list(axes_of(shape))
    in_box[inner] += tail_start - plan.origin[facts.unit_axis]
    in_array = list(plan.origin)
    for coord, axis in zip(in_box, plan.axes):
        if axis >= 0:
            in_array[axis] += coord
    extents = [indices.extent(op.array, axis) for axis in range(view.rank)]
    mask = build.mask(bounds.within(in_box, [*map(Expr.of, box)]) * bounds.within(in_array, extents), shape)
    tail = LoadOp(tile_type(shape, view.dtype), buffer, build.tiles(in_box, shape), mask=mask)
    for made in (tail, StoreOp(op.array, tail.result, build.tiles(in_array, shape), mask=mask, **op.trace)):
        memory.choose_vector(made, indices)
