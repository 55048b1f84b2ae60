"""Stores from shared memory: of a user's buffer by TMA, and of a dot's result by TMA or by lines."""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

from mlir import ir
from mlir.dialects import func, scf

from tileir import dialect as tile
from tileir import targets
from tileir.algebra.expr import Expr, axes_of, less
from tileir.algebra.linear import ceil_log2, largest_divisor
from tileir.algebra.register_layout import RegisterLayout
from tileir.algebra.shared_layout import SWIZZLES, SharedLayout
from tileir.analysis import arena, bounds
from tileir.analysis.indices import Indices, at
from tileir.analysis.tensor_maps import TmaPlan
from tileir.analysis.vectors import is_worth_transposing
from tileir.dialect import functions
from tileir.dialect.buffers import buffer_type, layout_of_buffer
from tileir.dialect.builders import clone_with, index, inside
from tileir.dialect.folded_ops import OWN_TO_ITS_TRIP, AtomicRmwOp, LoadOp, StoreOp, SyncOp, TmaStoreOp, WarpStoreWaitOp
from tileir.dialect.structure import CONTROL, LOOPS, before, carried, in_loop, is_elementwise, ops_of
from tileir.dialect.tile_ops import ConcatenateOp, ConvertOp, DotOp
from tileir.dialect.types import Shape, ViewType, dtype_of, element_of, shape_of, tile_type
from tileir.dialect.wgmma_ops import AccumulatedOp
from tileir.passes.index_builder import Builder
from tileir.passes.memory.accesses import choose_vector, load_shared, spill, store_shared
from tileir.targets import WARP_ROWS

Write = StoreOp | AtomicRmwOp
STAGING_BYTES = 32 * 1024
_LINE_ELEMENTS, _SPILLED_COLUMNS = 8192, 64
_LEAST_TRANSPOSED_COLUMNS = 80


def is_in_wgmma_layout(value: ir.Value) -> bool:
    pending, seen = [value], set()
    while pending:
        if (current := pending.pop()) in seen:
            continue
        seen.add(current)
        op = current.owner
        if isinstance(op, (AccumulatedOp, DotOp)):
            return True
        if isinstance(op, CONTROL) or (isinstance(op, ir.Block) and isinstance(op.owner, LOOPS)):
            loop = op.owner if isinstance(op, ir.Block) else op
            pending += [user.operands[i] for held, feeds in carried(loop) if current in held for user, i in feeds]
        elif is_elementwise(op) or (isinstance(op, ConcatenateOp) and op.axis == 1):
            pending += op.operands
    return False


def writes_by_tma(kernel: func.FuncOp) -> list[Write]:
    writes: list[Write] = ops_of(kernel, (StoreOp, AtomicRmwOp))
    return [op for op in writes if op.path == "tma"]


def staging_shape(op: Write, warps: int) -> Shape | None:
    """Of one chunk, if the tile falls into whole rows for each warp, and into whole chunks but for 8 halves."""
    (rows, columns), itemsize = shape_of(op.value.type), dtype_of(op.value.type).itemsize
    if itemsize == 2 and columns % 16 == 8 and columns > 16:
        widths = list(SWIZZLES[-1:])
    else:
        widths = [width for width in SWIZZLES if columns * itemsize % width == 0 and width // itemsize >= 8]
    fitting = [width for width in widths if 2 * rows * width <= STAGING_BYTES] or widths[-1:]
    return (rows, fitting[0] // itemsize) if fitting and rows % (WARP_ROWS * warps) == 0 else None


def staging_type(op: Write, chunk: Shape) -> ir.Type:
    """Halves whose columns lie together in the array are transposed by stmatrix, into a panel for each warp's rows."""
    dtype = dtype_of(op.value.type)
    if op.axis != 0 or dtype.itemsize != 2 or shape_of(op.value.type)[1] < _LEAST_TRANSPOSED_COLUMNS:
        return buffer_type(chunk, element_of(op.value.type))
    layout = SharedLayout(chunk, dtype.itemsize, inner=0, panel=WARP_ROWS, swizzle=WARP_ROWS * dtype.itemsize)
    return ViewType(chunk, dtype, "shared", layout).build()


def least_staging_bytes(op: Write, warps: int) -> int:
    """Up to two chunks and the columns left over, of a store that has a `staging_shape`."""
    (rows, columns), (_, width) = shape_of(op.value.type), staging_shape(op, warps) or (0, 1)
    return rows * min(2 * width + columns % width, columns) * dtype_of(op.value.type).itemsize


def wait_for_earlier_trips(op: Write) -> bool:
    """If TMA may still be writing the elements that this trip writes, whichever path it takes. Gives whether so."""
    if may_overlap := isinstance(op, StoreOp) and in_loop(op) and OWN_TO_ITS_TRIP not in op.attributes:
        WarpStoreWaitOp(written=True)
    return may_overlap


class _Chunk(NamedTuple):
    width: int
    buffer: int
    """Among those of its width."""


Staging = dict[tuple[tuple[_Chunk, ir.Type], ...], dict[_Chunk, ir.Value]]
"""The buffers of a kernel's results so far, by the order and the types of their chunks."""


def _chunks(columns: int, width: int, most_buffers: int) -> list[_Chunk]:
    """What is left over goes in narrower chunks, between the others, whose buffer has the time to empty then."""
    rest = [_Chunk(1 << bit, 0) for bit in range(ceil_log2(width)) if columns % width >> bit & 1]
    count = columns // width
    buffers = most_buffers if not rest else 1 if count <= len(rest) + 1 else 2
    wide = [_Chunk(width, number % buffers) for number in range(count)]
    return [chunk for pair in itertools.zip_longest(wide, reversed(rest)) for chunk in pair if chunk]


def _choose_chunks(op: Write, narrowest: Shape, kernel: func.FuncOp) -> list[_Chunk]:
    """The widest that there is room for, as each chunk takes a fence, and TMA is slow on short rows."""
    (rows, width), columns = narrowest, shape_of(op.value.type)[1]
    size, staged = layout_of_buffer(staging_type(op, narrowest)).size, len(writes_by_tma(kernel))
    is_alone = functions.schedule_of(kernel).blocks_per_sm == 1
    # More than two buffers are not worth a fifth stage or a fourth, and fixed pipes may leave little.
    rooms = (is_alone * arena.spare_bytes(kernel, stages=stages) // staged for stages in (5, 4, 1))
    share = next((room for room in rooms if room >= 2 * size), 2 * size)
    for row_bytes in SWIZZLES:
        wide = row_bytes // dtype_of(op.value.type).itemsize
        chunks = _chunks(columns, wide, 2)
        fits = (
            sum(chunk.width for chunk in set(chunks)) * size // width <= share and 2 * rows * row_bytes <= STAGING_BYTES
        )
        if width < wide < columns and fits:
            return chunks
    return _chunks(columns, width, max(min(STAGING_BYTES, share) // size, 1))


def store_in_chunks(op: Write, narrowest: Shape, plan: TmaPlan, staging: Staging, indices: Indices) -> None:
    """While TMA reads one buffer, a warp writes its next chunk into another. No warp waits for the others."""
    element, rows, chunks = element_of(op.value.type), narrowest[0], _choose_chunks(op, narrowest, indices.kernel)
    kinds = tuple((chunk, staging_type(op, (rows, chunk.width))) for chunk in chunks)
    # With no producer, only other blocks hide a wait, so results that go in the same chunks save the room for them.
    if kinds not in staging or functions.schedule_of(indices.kernel).producer_warps:
        with before(indices.kernel.entry_block.operations[0]), op.location:
            staging[kinds] = {
                chunk: tile.shared(kind, "staged result", by_warps=True) for chunk, kind in dict(kinds).items()
            }
    buffers = staging[kinds]
    adds, start = isinstance(op, AtomicRmwOp), 0
    wait_for_earlier_trips(op)
    for number, chunk in enumerate(chunks):
        origin = list(plan.origin)
        origin[plan.axes[1]] += start
        # The stores since this buffer's last one may go on. In the first lap, that was the tile before's.
        WarpStoreWaitOp(pending=(chunks[number:] + chunks[:number])[::-1].index(chunk))
        part = tile.slice(tile_type((rows, chunk.width), element), op.value, (0, start), (1, 1))
        store_shared(indices, buffers[chunk], part)
        corner = [*map(Builder(indices).integer, origin)]
        copy = TmaStoreOp(op.array, buffers[chunk], corner, plan.axes, adds, **op.trace)
        if OWN_TO_ITS_TRIP in op.attributes:
            copy.attributes[OWN_TO_ITS_TRIP] = op.attributes[OWN_TO_ITS_TRIP]
        start += chunk.width


def is_scattered(op: StoreOp, indices: Indices) -> bool:
    """Whether wgmma's layout would write a result as narrow elements with gaps, and there is room to avoid that."""
    shape, itemsize = shape_of(op.value.type), dtype_of(op.value.type).itemsize
    if len(shape) != 2 or itemsize > 2 or (op.axis == 1 and op.vector > 1):
        return False
    if not (indices.is_argument(op.array) and is_in_wgmma_layout(op.value) and is_worth_transposing(op, indices)):
        return False
    places = [indices[value] for value in (*op.coords, op.mask) if value is not None]
    is_plain = not any(place.reads_a_tile for place in places)
    return is_plain and math.prod(shape) * itemsize <= arena.spare_bytes(indices.kernel)


def store_by_lines(op: StoreOp, indices: Indices) -> None:
    """Through shared memory, from which a loop takes a few of the array's lines at a time, with lanes along them."""
    whole, across = shape_of(op.value.type), 1 - op.axis
    count = largest_divisor(whole[across], _LINE_ELEMENTS // whole[op.axis])
    shape = (count, whole[1]) if op.axis else (whole[0], count)
    buffer = _spill_in_chunks(op.value, op.axis, indices)
    loop = scf.ForOp(index(0), index(whole[across]), index(count))
    with inside(loop.body):
        build, in_tile = Builder(indices, 2), list(axes_of(shape))
        in_tile[across] += indices[loop.induction_variable]
        coords = build.tiles([at(indices[coord], in_tile) for coord in op.coords], shape)
        mask = None if op.mask is None else build.mask(at(indices[op.mask], in_tile), shape)
        lines = load_shared(indices, buffer, shape, in_tile)
        inside_test = None if mask is None else op.inside
        choose_vector(StoreOp(op.array, lines, coords, mask=mask, inside=inside_test, **op.trace), indices)
    SyncOp()  # if it came before the next tile's store, that tile would wait in registers beside its accumulators
    tile.free(buffer)


def _spill_in_chunks(value: ir.Value, inner: int, indices: Indices) -> ir.Value:
    """Each chunk is narrowed just before its store: an accumulator keeps all its registers until the last is read.

    The buffer runs along `inner` as the array does, or the lanes that read a line would all meet in a few banks.
    """
    (rows, columns), element, narrowing = shape_of(value.type), element_of(value.type), value.owner
    layout = RegisterLayout.wgmma((rows, columns), functions.schedule_of(indices.kernel).warps)
    # Where warpgroups share out the columns, taking a chunk would move all the accumulators through shared memory.
    if not isinstance(narrowing, ConvertOp) or columns % _SPILLED_COLUMNS or layout.thread_mask(1) >= _SPILLED_COLUMNS:
        return spill(indices, value, "staged result", inner)
    buffer, shape = tile.shared(buffer_type((rows, columns), element, inner), "staged result"), (rows, _SPILLED_COLUMNS)
    down, along = axes_of(shape)
    for start in range(0, columns, _SPILLED_COLUMNS):
        wide = tile.slice(tile_type(shape, element_of(narrowing.value.type)), narrowing.value, (0, start), (1, 1))
        chunk = clone_with(narrowing, [wide], [tile_type(shape, element)]).result
        store_shared(indices, buffer, chunk, [down, along + start])
    return buffer


def store_buffer(op: Write, buffer: ir.Value, plan: TmaPlan, indices: Indices) -> None:
    """TMA stores the rows up to their last 16-byte boundary, and ordinary stores the rest."""
    origin = [*map(Builder(indices).integer, plan.origin)]
    facts, view = indices.facts(op.array), ViewType.of(op.array)
    if facts.whole_vectors:
        TmaStoreOp(op.array, buffer, origin, plan.axes, **op.trace)
        return
    step, inner = targets.TMA_ALIGN // view.dtype.itemsize, layout_of_buffer(buffer).inner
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
        choose_vector(made, indices)
