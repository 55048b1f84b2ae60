"""Routes the loads behind a register operand through shared memory, so that the producer can fetch them ahead."""

from __future__ import annotations

from mlir import ir

from tileir import dialect as tile
from tileir.algebra.expr import Axis, Expr, axes_of
from tileir.dialect.folded_ops import FillOp, LoadOp, RefillOp
from tileir.dialect.tile_ops import BroadcastOp, PermuteOp
from tileir.dialect.types import element_of, shape_of, tile_type
from tileir.passes.support import bounds, memory
from tileir.passes.support.builder import Builder
from tileir.passes.support.indices import Indices, at
from tileir.passes.support.structure import before, is_elementwise
from tileir.passes.support.tensor_maps import TmaPlan, plan_tma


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


def prefetch(load: LoadOp, indices: Indices) -> None:
    """If TMA can fetch the load's cells. Where neighbours share a cell, as packed values do, it is fetched once."""
    if not indices.is_constant_memory(load.array) or load.fill is not None:
        return
    shape, coords = shape_of(load.result_type), [indices[coord] for coord in load.coords]
    mask = Expr.of(1) if load.mask is None else indices[load.mask]
    repeats = [_repeats([*coords, mask], Axis(axis, extent)) for axis, extent in enumerate(shape)]
    box = tuple(extent // count for extent, count in zip(shape, repeats))
    spread = [coord * count for coord, count in zip(axes_of(box), repeats)]
    coords, mask = [at(coord, spread) for coord in coords], at(mask, spread)
    build, kind = Builder(indices, len(box)), tile_type(box, element_of(load.result_type))
    if len(box) != 2 or not all(map(build.can_build, (*coords, mask))):
        return
    with before(load):
        whole = bounds.holds_everywhere(mask)
        inside = None if whole is None or whole.constant is not None else build.condition(whole)
        cells = LoadOp(
            kind, load.array, build.tiles(coords, box), mask=build.mask(mask, box), inside=inside, **load.trace
        )
        room = memory.buffer_type(box, element_of(kind), memory.closest_axis(cells, indices))
        plan = plan_tma(cells, memory.layout_of_buffer(room), indices)
        if isinstance(plan, TmaPlan) and plan.guard == 1:
            buffer = tile.shared(room, "cells of an operand of dot")
            FillOp(buffer, cells.result)
            places = [coord // count for coord, count in zip(axes_of(shape), repeats)]
            load.result.replace_all_uses_with(memory.load_shared(indices, buffer, shape, places))
            tile.free(buffer)


def _repeats(exprs: list[Expr], axis: Axis) -> int:
    count = 1
    while axis.extent % (2 * count) == 0 and all(memory.is_uniform(expr, axis, 2 * count) for expr in exprs):
        count *= 2
    return count
