from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from mlir import ir
from mlir.dialects import func, scf

from tileir import dialect as tile
from tileir import targets
from tileir.algebra.expr import Expr, axes_of
from tileir.algebra.linear import largest_divisor
from tileir.analysis.indices import Indices, source_coords
from tileir.analysis.tensor_maps import TmaPlan, is_explicit, plan_tma
from tileir.analysis.vectors import whole_buffer_under
from tileir.dialect import functions
from tileir.dialect.access_ops import BarrierOp
from tileir.dialect.buffers import layout_of_buffer
from tileir.dialect.builders import broadcast, clone_with, index, inside
from tileir.dialect.folded_ops import (
    AsyncCopyOp,
    FillOp,
    LoadOp,
    StoreOp,
    SyncOp,
    TmaIm2colLoadOp,
    TmaLoadOp,
    TmaStoreOp,
)
from tileir.dialect.pipe_ops import AcquireOp, ReceiveOp, StageOp
from tileir.dialect.structure import after, before, erase_dead_ops, ops_of, users, zero
from tileir.dialect.tile_ops import PermuteOp, ReshapeOp
from tileir.dialect.types import element_of, shape_of
from tileir.passes.base import Pass
from tileir.passes.index_builder import Builder
from tileir.passes.memory import epilogue, unaligned_rows
from tileir.passes.memory.accesses import choose_vector, load_shared, store_shared, try_async
from tileir.passes.memory.lookups import Elements
from tileir.passes.pieces import Piece
from tileir.passes.schedule.plan_resources import COPYING_REGISTERS

_LOADS_IN_FLIGHT, _ELEMENTS_IN_FLIGHT = 16, 64


@dataclass(frozen=True)
class ExpandCopies(Pass, name="tile-expand-copies"):
    """Spell out each buffer's fill and each staged store on its chosen path, with a masked path for edge tiles."""

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        indices = Indices(kernel)
        fills, stores = ops_of(kernel, FillOp), epilogue.writes_by_tma(kernel)
        others = [op for op in ops_of(kernel, StoreOp) if op.path != "tma"]
        acquires = {op: [fill for fill in fills if fill in users(op.result)] for op in ops_of(kernel, AcquireOp)}
        by_threads, has_tma = set(), functions.target_of(kernel).has_tma
        for fill in fills:
            with before(fill):
                if _expand_fill(fill, indices):
                    by_threads.add(fill)
        for acquire, group in acquires.items():
            _count_arrivals(
                acquire, group, _producer_threads(kernel) * any(fill in by_threads for fill in group), has_tma
            )
        schedule = functions.schedule_of(kernel)
        if schedule.blocks_per_sm == 1 and any(isinstance(fill.buffer.owner, StageOp) for fill in by_threads):
            functions.update_schedule(kernel, producer_registers=COPYING_REGISTERS)
        buffers: epilogue.Staging = {}
        for store in stores:
            with before(store):
                _expand_store(store, buffers, indices)
        # Only now is it known how much room the staged stores leave.
        scattered = [op for op in others if epilogue.is_scattered(op, indices)]
        for store in scattered:
            with before(store):
                epilogue.store_by_lines(store, indices)
        for op in (*fills, *stores, *scattered):
            op.erase()
        erase_dead_ops(kernel)


def _producer_threads(kernel: func.FuncOp) -> int:
    return functions.schedule_of(kernel).producer_warps * targets.WARP


def _path_of(fill: FillOp) -> str | None:
    if unaligned_rows.is_raw(fill.value.owner):  # threads write a part themselves
        return None
    return fill.value.owner.path if isinstance(fill.value.owner, LoadOp) else None


def _as_async(op: LoadOp | AsyncCopyOp) -> dict[str, Any]:
    lanes = {"mask": op.mask, "inside": op.inside, "axis": op.axis, "vector": op.vector}
    return {"path": "async", "loc": op.location, **lanes, **op.trace}


def _count_arrivals(acquire: AcquireOp, fills: list[FillOp], threads: int, has_tma: bool) -> None:
    paths = [_path_of(fill) for fill in fills]
    acquire.pipe.owner.arrivals = paths.count("tma") + threads
    readers_fence = has_tma and any(isinstance(user, AsyncCopyOp) for user in users(acquire.result))
    # Where copies are all that fills a stage, one arrival a thread tells of them all.
    of_copies = not has_tma and set(paths) == {"async"}
    for use in list(acquire.result.uses) if of_copies else []:
        if isinstance(copy := use.owner, AsyncCopyOp):
            with before(copy):
                AsyncCopyOp(copy.array, copy.coords, copy.buffer, copy.to, **_as_async(copy))
            copy.erase()
    if threads:
        with after(fills[-1]):
            tile.arrive(acquire.result, each_thread=True, readers_fence=readers_fence, of_copies=of_copies)
    for user in users(acquire.pipe):
        if isinstance(user, ReceiveOp):
            user.fence = readers_fence


def _guarded(guard: Expr, indices: Indices, by_tma: Callable[[], object], masked: Callable[[], object]) -> None:
    if guard.constant is not None:
        (by_tma if guard == 1 else masked)()
        return
    choice = scf.IfOp(Builder(indices).condition(guard), has_else=True)
    with inside(choice.then_block):
        by_tma()
    with inside(choice.else_block):
        masked()


def _with_scalars(plan: TmaPlan, indices: Indices) -> TmaPlan:
    """Look up all the pages first, so that the loads of their entries wait together."""
    elements = Elements(indices)
    return replace(plan, origin=tuple(map(elements.scalar, plan.origin)), guard=elements.scalar(plan.guard))


def _masked_copy_of(op: LoadOp | epilogue.Write, operands: list[ir.Value], indices: Indices) -> ir.OpView:
    copy = clone_with(op, operands, op.results.types)
    choose_vector(copy, indices)
    return copy


def _expand_fill(fill: FillOp, indices: Indices) -> bool:
    """Gives whether threads may write the buffer themselves."""
    if unaligned_rows.is_raw(fill.value.owner):
        unaligned_rows.copy_vectors(fill, _producer_threads(indices.kernel), indices)
        return True
    if _path_of(fill) != "tma":
        _fill_by_threads(fill, fill.value, indices)
        if fill.barrier is not None and isinstance(fill.barrier.owner, BarrierOp):  # a tensor-map load, without TMA
            tile.arrive(fill.barrier)
        return True
    load = fill.value.owner
    plan = plan_tma(load, layout_of_buffer(fill.buffer), indices)
    assert isinstance(plan, TmaPlan), plan
    plan = _with_scalars(plan, indices)
    barrier = tile.barrier() if fill.barrier is None else fill.barrier

    def by_tma() -> None:
        origin = [*map(Builder(indices).integer, plan.origin)]
        load_by_tma = partial(TmaIm2colLoadOp, patches=load.patches) if load.patches else TmaLoadOp
        with load.location:
            load_by_tma(load.array, fill.buffer, origin, plan.axes, barrier, page=plan.page, **load.trace)

    def masked() -> None:
        edge = _masked_copy_of(load, list(load.operands), indices)
        try_async(edge, fill.buffer, indices)
        _fill_by_threads(fill, edge.result, indices)
        tile.arrive(barrier)

    _guarded(plan.guard, indices, by_tma, masked)
    if fill.barrier is None:
        tile.wait(barrier)
    return plan.guard != 1


def _fill_by_threads(fill: FillOp, value: ir.Value, indices: Indices) -> None:
    shape, layout = shape_of(value.type), layout_of_buffer(fill.buffer)
    if (axis := fill.zero_axis) is not None:
        padding = (*shape[:axis], layout.padded[axis] - shape[axis], *shape[axis + 1 :])
        coords = list(axes_of(padding))
        coords[axis] += shape[axis]
        store_shared(indices, fill.buffer, broadcast(zero(element_of(value.type)), padding), coords)
    if not isinstance(fill.buffer.owner, StageOp):
        store_shared(indices, fill.buffer, _read_in_order(value, indices))
        return

    # The producer has few registers, so it works through the tile in pieces.
    outer, load = (1 - layout.inner) % len(shape), value.owner if isinstance(value.owner, LoadOp) else None
    per_thread = _LOADS_IN_FLIGHT
    if load:
        per_thread = _ELEMENTS_IN_FLIGHT // 2 if load.shifted else min(per_thread * load.vector, _ELEMENTS_IN_FLIGHT)
    if load and load.path == "async" and not functions.target_of(indices.kernel).has_tma:
        per_thread = _LOADS_IN_FLIGHT * load.vector  # there the producer keeps its full share of registers
    size = largest_divisor(
        shape[outer], per_thread * _producer_threads(indices.kernel) * shape[outer] // math.prod(shape)
    )
    loop = scf.ForOp(index(0), index(shape[outer]), index(size))
    with inside(loop.body):
        part = Piece(loop.induction_variable, size).of(value, outer if shape[outer] > 1 else None)
        coords = list(axes_of(shape_of(part.type)))
        coords[outer] += indices[loop.induction_variable]
        if load and load.path == "async":
            source, to = part.owner, Builder(indices, len(shape)).tiles(coords, shape_of(part.type))
            AsyncCopyOp(load.array, source.coords, fill.buffer, to, fill.barrier, **_as_async(source))
        else:
            store_shared(indices, fill.buffer, part, coords)


def _read_in_order(value: ir.Value, indices: Indices) -> ir.Value:
    """A tile that only reorders a stage is read from it in that order, so that threads read and write vectors."""
    source, shape = value, shape_of(value.type)
    coords = list(axes_of(shape))
    while isinstance(source.owner, (PermuteOp, ReshapeOp)):
        source, coords = source.owner.value, source_coords(source.owner, coords)
    if source == value or (buffer := whole_buffer_under(source, indices)) is None:
        return value
    with before(source.owner):
        return load_shared(indices, buffer, shape, coords)


def _expand_store(store: epilogue.Write, buffers: epilogue.Staging, indices: Indices) -> None:
    buffer = whole_buffer_under(store.value, indices) if is_explicit(store) else None
    chunk = None if buffer else epilogue.staging_shape(store, functions.schedule_of(indices.kernel).warps)
    staging = epilogue.staging_type(store, chunk) if chunk else buffer
    plan = plan_tma(store, layout_of_buffer(staging), indices)
    assert isinstance(plan, TmaPlan), plan
    plan = _with_scalars(plan, indices)

    def by_tma() -> None:
        if chunk:
            epilogue.store_in_chunks(store, chunk, plan, buffers, indices)
        elif plan.page:
            origin = [*map(Builder(indices).integer, plan.origin)]
            TmaStoreOp(store.array, buffer, origin, plan.axes, page=plan.page, **store.trace)
        else:
            epilogue.store_buffer(store, buffer, plan, indices)

    def masked() -> None:
        operands = list(store.operands)
        if buffer:  # read the buffer here, so that tiles that go by TMA do not
            operands[1] = load_shared(indices, buffer, shape_of(store.value.type))
        meets_tma = not buffer and plan.guard != 0 and epilogue.wait_for_earlier_trips(store)
        _masked_copy_of(store, operands, indices)
        if meets_tma:  # here, on the rare path, rather than before every later TMA store
            SyncOp("all")

    _guarded(plan.guard, indices, by_tma, masked)
