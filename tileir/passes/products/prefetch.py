"""Routes loads whose tiles are used in registers through shared memory, so that the producer can fetch them ahead."""

from __future__ import annotations

import math
from typing import NamedTuple

from mlir import ir

from tileir import dialect as tile
from tileir import targets
from tileir.algebra.expr import Axis, Expr, axes_of
from tileir.algebra.linear import round_up
from tileir.analysis import bounds
from tileir.analysis.indices import Indices, at
from tileir.analysis.lookahead import is_settled
from tileir.analysis.tensor_maps import TmaPlan, covered, plan_tma
from tileir.analysis.vectors import closest_axis, uniform_run
from tileir.dialect.buffers import buffer_type, layout_of_buffer
from tileir.dialect.folded_ops import FillOp, LoadOp, RefillOp
from tileir.dialect.structure import before, is_elementwise
from tileir.dialect.tile_ops import BroadcastOp, PermuteOp
from tileir.dialect.types import Shape, ViewType, dtype_of, element_of, shape_of, tile_type
from tileir.passes.index_builder import Builder
from tileir.passes.memory.accesses import load_shared

_BUFFER_ALIGNMENT = 1024
_LEAST_COPIED_BYTES = 2048  # less, such as a step's scales, is better loaded a trip early


def loads_behind(value: ir.Value) -> list[LoadOp] | None:
    """The loads that a tile is made of element by element, or `None` if it takes more than that."""
    pending, seen, loads = [value], set(), []
    while pending:
        if (current := pending.pop()) in seen or not shape_of(current.type):
            continue
        seen.add(current)
        if isinstance(op := current.owner, LoadOp):
            loads.append(op)
        elif isinstance(op, ir.Block) or len(op.regions):
            return None
        elif (
            is_elementwise(op) or isinstance(op, (BroadcastOp, PermuteOp, RefillOp, tile.ReshapeOp)) or not op.operands
        ):
            pending += op.operands
        else:
            return None
    return loads


def prefetch(load: LoadOp, indices: Indices, may_widen: bool, may_guard: bool = False, may_copy: bool = False) -> None:
    """If TMA can fetch the tile. Where neighbours share an element, as packed values do, it is fetched once.

    With `may_guard`, also if some tiles would have to go by threads. With `may_copy`, also if all would.
    """
    if not is_settled(load, load, indices) or not load.coords:
        return
    shape, coords = shape_of(load.result_type), [indices[coord] for coord in load.coords]
    mask, repeats = Expr.of(1) if load.mask is None else indices[load.mask], _repeats(load, indices)
    box = tuple(extent // count for extent, count in zip(shape, repeats))
    spread = [coord * count for coord, count in zip(axes_of(box), repeats)]
    narrow = _Box(box, [at(coord, spread) for coord in coords], at(mask, spread), [Expr.of(0)] * len(box))
    box, coords, mask, skips = _widened(narrow, load.array, indices) if may_widen else narrow
    build, kind = Builder(indices, len(box)), tile_type(box, element_of(load.result_type))
    if len(box) > 2 or not all(map(build.can_build, (*coords, mask))):
        return
    with before(load):
        whole = bounds.holds_everywhere(mask)
        inside = None if whole is None or whole.constant is not None else build.condition(whole)
        elements = LoadOp(
            kind, load.array, build.tiles(coords, box), mask=build.mask(mask, box), inside=inside, **load.trace
        )
        room = buffer_type(box, element_of(kind), closest_axis(elements, indices))
        plan = plan_tma(elements, layout_of_buffer(room), indices)
        is_worth_copying = may_copy and math.prod(narrow.shape) * dtype_of(kind).itemsize >= _LEAST_COPIED_BYTES
        if (may_guard or plan.guard == 1) if isinstance(plan, TmaPlan) else is_worth_copying:
            buffer = tile.shared(room, "tile that is read ahead")
            FillOp(buffer, elements.result)
            places = [coord // count + skip for coord, count, skip in zip(axes_of(shape), repeats, skips)]
            value = load_shared(indices, buffer, shape, places)
            if load.fill is not None and load.mask is not None:  # TMA fills with zeros
                value = RefillOp(value.type, value, load.fill, mask=load.mask, inside=load.inside).result
            load.result.replace_all_uses_with(value)
            tile.free(buffer)


def prefetched_bytes(load: LoadOp, indices: Indices) -> int:
    """The most that `prefetch` adds to a stage. Short rows may be widened, and every buffer is aligned."""
    box = [extent // count for extent, count in zip(shape_of(load.result_type), _repeats(load, indices))]
    elements = math.prod(box) * ViewType.of(load.array).dtype.itemsize
    return round_up(max(elements, max(box, default=1) * targets.TMA_ALIGN), _BUFFER_ALIGNMENT)


def _repeats(load: LoadOp, indices: Indices) -> list[int]:
    """Along each axis, how many neighbours share an element."""
    exprs = [indices[value] for value in (*load.coords, load.mask) if value is not None]
    axes = [Axis(axis, extent) for axis, extent in enumerate(shape_of(load.result_type))]
    return [min((uniform_run(expr, axis, axis.extent & -axis.extent) for expr in exprs), default=1) for axis in axes]


class _Box(NamedTuple):
    shape: Shape
    coords: list[Expr]
    mask: Expr
    skips: list[Expr]
    """Where the elements that are wanted start in it."""


def _widened(box: _Box, array: ir.Value, indices: Indices) -> _Box:
    """Rows that are too short for TMA, as a few scales are, grow to the aligned vector that holds them."""
    unit, step = indices.facts(array).unit_axis, targets.TMA_ALIGN // ViewType.of(array).dtype.itemsize
    start = box.coords[unit].part(lambda term: not term.axes)
    axis = next((i for i, moves in enumerate(axes_of(box.shape)) if moves == box.coords[unit] - start), None)
    if axis is None or box.shape[axis] >= step or step % box.shape[axis] or start.divisor % box.shape[axis]:
        return box
    extents = [indices.extent(array, i) for i in range(len(box.coords))]
    if covered(box.mask, bounds.within(box.coords, extents)) != 1:
        return box
    shape, coords, skips = (*box.shape[:axis], step, *box.shape[axis + 1 :]), list(box.coords), list(box.skips)
    coords[unit], skips[axis] = start // step * step + axes_of(shape)[axis], start % step
    return _Box(shape, coords, bounds.within(coords, extents), skips)
