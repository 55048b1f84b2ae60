"""Tiles whose rows start off 16 bytes. `cp.async` fetches the aligned vectors around each row, and readers shift it."""

from __future__ import annotations

from collections.abc import Sequence

from mlir import ir
from mlir.dialects import scf

from tileir import dialect as tile
from tileir.algebra.expr import Axis, Expr, at_least, axes_of, less, maximum, minimum, negation
from tileir.algebra.linear import largest_divisor
from tileir.algebra.shared_layout import SharedLayout
from tileir.analysis import bounds
from tileir.analysis.indices import Indices, at
from tileir.analysis.tensor_maps import covered
from tileir.analysis.vectors import closest_axis
from tileir.dialect.builders import index, inside
from tileir.dialect.folded_ops import AsyncCopyOp, FillOp, LoadOp, RefillOp, StoreOp
from tileir.dialect.structure import before, is_zero, zero
from tileir.dialect.types import Shape, ViewType, dtype_of, element_of, shape_of, tile_type
from tileir.passes.index_builder import Builder
from tileir.passes.memory.accesses import load_shared, row_skew
from tileir.targets import VECTOR_BYTES

_COPIES_IN_A_TRIP = 8  # of a thread, in the loop over rows. Each has its address in registers


def suits(load: LoadOp, indices: Indices) -> bool:
    """Whether a tile of rank 2 runs along its array's rows, which nothing writes, and every thread can place them."""
    if not indices.is_constant_memory(load.array):
        return False
    facts, coords = indices.facts(load.array), [indices[coord] for coord in load.coords]
    number = closest_axis(load, indices)
    axis = Axis(number, shape_of(load.result_type)[number])
    along_the_row = [coord.slope(axis) for coord in coords] == [int(i == facts.unit_axis) for i in range(len(coords))]
    is_plain = not any(
        coord.reads_a_tile or any(division.positive for division in coord.divisions()) for coord in coords
    )
    is_whole = axis.extent % _width(load) == 0 and facts.align >= dtype_of(load.result_type).itemsize
    return facts.unit_axis >= 0 and along_the_row and is_plain and is_whole


def raw_buffer_type(load: LoadOp, indices: Indices) -> ir.Type:
    """Rows that are one vector longer. That also spreads them over the banks, so they need no swizzle."""
    axis, dtype = closest_axis(load, indices), dtype_of(load.result_type)
    shape = _resized(shape_of(load.result_type), axis, shape_of(load.result_type)[axis] + _width(load))
    return ViewType(shape, dtype, "shared", SharedLayout(shape, dtype.itemsize, axis, shape[axis], 0)).build()


def read_through_buffer(load: LoadOp, indices: Indices) -> None:
    """Make `load` a shifted read of a new buffer, which a wider load fills."""
    kind, shape, axis = raw_buffer_type(load, indices), shape_of(load.result_type), closest_axis(load, indices)
    wide, coords = ViewType.of(kind).static_shape, [indices[coord] for coord in load.coords]
    with before(load):
        build, skew = Builder(indices, 2), _skew(load, coords, axis, indices)
        around = [at(coord, axes_of(wide)) for coord in coords]
        around[indices.facts(load.array).unit_axis] -= skew
        vectors = LoadOp(
            tile_type(wide, element_of(load.result_type)),
            load.array,
            build.tiles(around, wide),
            mask=build.mask(_in_array(load, around, indices), wide),
            path="async",
            axis=axis,
            vector=_width(load),
            shifted=True,
            **load.trace,
        )
        vectors.reason = "the rows start off 16 bytes, so threads must shift them; align and pad them"
        buffer = tile.shared(kind, "unaligned rows")
        FillOp(buffer, vectors.result)
        places = [place + skew * (i == axis) for i, place in enumerate(axes_of(shape))]
        value = load_shared(indices, buffer, shape, places)
        value.owner.shifted = True
        tile.free(buffer)
        has_fill = load.fill is not None and not is_zero(load.fill)
        if load.mask is not None and (has_fill or covered(indices[load.mask], _in_array(load, coords, indices)) != 1):
            fill = load.fill if has_fill else zero(element_of(value.type))
            value = RefillOp(value.type, value, fill, mask=load.mask, inside=load.inside).result
    load.result.replace_all_uses_with(value)


def is_raw(op: ir.OpView) -> bool:
    """Whether `op` is such a wider load, whose path is settled."""
    return isinstance(op, LoadOp) and op.shifted and op.path == "async"


def copy_vectors(fill: FillOp, threads: int, indices: Indices) -> None:
    """Spell out the fill of a stage by such a load. Nothing outside a row is read."""
    load = fill.value.owner
    shape, axis, width = shape_of(load.result_type), load.axis, load.vector
    rows, columns = shape[1 - axis], shape[axis] - width
    _copy_heads(fill, indices)
    step = largest_divisor(rows, max(_COPIES_IN_A_TRIP * threads * width // columns, 1))
    loop = scf.ForOp(index(0), index(rows), index(step))
    with inside(loop.body), load.location:
        part = _resized(_resized(shape, axis, columns), 1 - axis, step)
        places = [place + indices[loop.induction_variable] * (i != axis) for i, place in enumerate(axes_of(part))]
        _copy(fill, part, places, None, indices)
    # The last vector of each row goes apart, which leaves the others a shape that lanes share out evenly.
    part = _resized(shape, axis, width)
    places = [place + columns * (i == axis) for i, place in enumerate(axes_of(part))]
    with load.location:
        _copy(fill, part, places, fill.barrier, indices)


def _copy(fill: FillOp, shape: Shape, places: list[Expr], barrier: ir.Value | None, indices: Indices) -> None:
    load, build = fill.value.owner, Builder(indices, 2)
    unit = indices.facts(load.array).unit_axis
    coords, length = [at(indices[coord], places) for coord in load.coords], indices.extent(load.array, unit)
    has_row = _in_array(load, coords, indices, but=unit)
    whole = bounds.holds_everywhere(has_row)
    AsyncCopyOp(
        load.array,
        build.tiles(coords, shape),
        fill.buffer,
        build.tiles(places, shape),
        barrier,
        mask=build.mask(has_row, shape),
        inside=None if whole is None else build.condition(whole * _all_within(coords[unit], length)),
        path="async",
        axis=load.axis,
        vector=load.vector,
        shifted=True,
        **load.trace,
    )


def _copy_heads(fill: FillOp, indices: Indices) -> None:
    """`cp.async` can leave out a vector's end, but not its start. So one that a row starts in goes by single loads."""
    load, build = fill.value.owner, Builder(indices, 2)
    wide, axis, width = shape_of(load.result_type), load.axis, load.vector
    shape, unit = _resized(wide, axis, width), indices.facts(load.array).unit_axis
    places, coords = list(axes_of(shape)), [at(indices[coord], axes_of(shape)) for coord in load.coords]
    start = coords[unit] - places[axis]
    if (clear := _all_within(start, None)) == 1:
        return
    with inside(scf.IfOp(build.condition(negation(clear))).then_block), load.location:
        build, skipped = Builder(indices, 2), -maximum(minimum(start, 0), -wide[axis])
        is_cut = less(0, skipped % width)
        coords[unit], places[axis] = places[axis] - skipped % width, places[axis] + skipped // width * width
        mask = build.mask(is_cut * _in_array(load, coords, indices), shape)
        kind = tile_type(shape, element_of(load.result_type))
        heads = LoadOp(kind, load.array, build.tiles(coords, shape), mask=mask, path="scalar", axis=axis).result
        StoreOp(
            fill.buffer, heads, build.tiles(places, shape), mask=build.mask(is_cut, shape), path="scalar", axis=axis
        )


def _skew(load: LoadOp, coords: Sequence[Expr], axis: int, indices: Indices) -> Expr:
    """How many elements past an aligned vector each row of the tile starts."""
    starts = list(coords)
    starts[indices.facts(load.array).unit_axis] -= axes_of(shape_of(load.result_type))[axis]
    return row_skew(load.array, starts, VECTOR_BYTES, indices)


def _all_within(column: Expr, length: Expr | None) -> Expr:
    """A scalar condition under which no lane is before its row's start, or past its `length`."""
    uniform = column.part(lambda term: not term.axes)
    low, high = (column - uniform).bounds
    if not (column - uniform).within(-(2**62), 2**62):
        return Expr.of(0)
    return at_least(uniform, -low) * (1 if length is None else less(uniform, length - high))


def _in_array(load: LoadOp, coords: Sequence[Expr], indices: Indices, but: int = -1) -> Expr:
    axes = [axis for axis in range(len(coords)) if axis != but]
    return bounds.within([coords[axis] for axis in axes], [indices.extent(load.array, axis) for axis in axes])


def _width(load: LoadOp) -> int:
    return VECTOR_BYTES // dtype_of(load.result_type).itemsize


def _resized(shape: Shape, axis: int, extent: int) -> Shape:
    return (*shape[:axis], extent, *shape[axis + 1 :])
