from __future__ import annotations

from dataclasses import dataclass

from mlir import ir
from mlir.dialects import func

from tileir import dtypes, targets
from tileir.analysis import arena
from tileir.analysis.indices import Indices
from tileir.analysis.own_tiles import has_a_tile_for_each_trip
from tileir.analysis.sums import is_only_added_to
from tileir.analysis.tensor_maps import TmaPlan, is_explicit, is_refused, plan_tma, why_not_constant
from tileir.analysis.vectors import whole_buffer_under
from tileir.dialect import functions
from tileir.dialect.buffers import layout_of_buffer
from tileir.dialect.checker_ops import NoteBlockOp
from tileir.dialect.declaration import error
from tileir.dialect.folded_ops import OWN_TO_ITS_TRIP, AtomicRmwOp, FillOp, LoadOp, MemoryOp, StoreOp
from tileir.dialect.structure import ancestors, innermost_loop, is_elementwise, may_precede, ops_of, users
from tileir.dialect.types import dtype_of, shape_of
from tileir.passes.base import Pass
from tileir.passes.memory.accesses import choose_vector, try_async
from tileir.passes.memory.epilogue import is_in_wgmma_layout, least_staging_bytes, staging_shape, staging_type


@dataclass(frozen=True)
class ChoosePaths(Pass, name="tile-choose-paths"):
    """Mark each access with the fastest path that serves it (TMA, cp.async, vector or scalar), and why no faster."""

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        indices = Indices(kernel)
        accesses = ops_of(kernel, MemoryOp)
        unsettled = [op for op in accesses if not op.shifted]  # `tile-stage-raw` has chosen for the others
        for op in unsettled:
            op.reason = choose_vector(op, indices)
        for op in unsettled:
            if isinstance(op, LoadOp):
                _choose_load(op, indices)
            elif isinstance(op, StoreOp):
                _choose_store(op, indices, accesses)
            elif isinstance(op, AtomicRmwOp):
                _choose_sum(op, indices, accesses)


def _settle(op: LoadOp | StoreOp, obstacle: object, indices: Indices) -> None:
    """TMA's rules bind explicit calls on every chip, so that a kernel that compiles for one compiles for all."""
    chip = functions.target_of(indices.kernel)
    if is_refused(op, obstacle):
        plain = "read_checked" if isinstance(op, LoadOp) else "write_checked"
        raise error(op, f"{op.access.partition(' ')[2]}: {obstacle}. Use {plain}, which takes any view.")
    if not chip.has_tma:
        return
    if isinstance(obstacle, str):
        op.reason = obstacle
    else:
        op.path, op.reason = "tma", ""


def _choose_load(op: LoadOp, indices: Indices) -> None:
    fill, *others = users(op.result)
    if not isinstance(fill, FillOp) or others:
        if is_explicit(op):
            op.reason = "TMA fills whole shared buffers, and this is a part of one"
        return
    layout = layout_of_buffer(fill.buffer)
    if not is_explicit(op) and not indices.is_constant_memory(op.array, until=fill):
        op.reason = f"it cannot be read ahead, since {why_not_constant(indices)}"
    elif fill.zero_axis is not None:
        op.reason = f"the summed axis is not a multiple of {targets.WGMMA_K_BYTES} bytes; read a longer tile"
    else:
        _settle(op, plan_tma(op, layout, indices), indices)
        if op.path != "tma":
            try_async(op, fill.buffer, indices)


def _choose_store(op: StoreOp, indices: Indices, accesses: list[MemoryOp]) -> None:
    if is_explicit(op):
        if (buffer := whole_buffer_under(op.value, indices)) is None:
            op.reason = "TMA stores whole shared buffers, and this is a part of one"
        else:
            _settle(op, plan_tma(op, layout_of_buffer(buffer), indices), indices)
    elif indices.is_argument(op.array) and is_in_wgmma_layout(op.value):
        if _is_own_to_its_trip(op, indices, accesses):
            op.attributes[OWN_TO_ITS_TRIP] = ir.UnitAttr.get()
        _settle(op, _plan_epilogue(op, indices, accesses), indices)
        # The checker does not follow values through registers, so under it the fence stays.
        if op.path == "tma" and not ops_of(indices.kernel, NoteBlockOp):
            _mark_update(op, indices, accesses)


def _others_on_its_memory(op: MemoryOp, indices: Indices, accesses: list[MemoryOp]) -> list[MemoryOp]:
    group = indices.facts(op.array).alias_group
    others = (other for other in accesses if other != op and indices.is_argument(other.array))
    return [other for other in others if indices.facts(other.array).alias_group == group]


def _is_own_to_its_trip(store: StoreOp, indices: Indices, accesses: list[MemoryOp]) -> bool:
    """Whether the only later accesses to its memory are other trips' loads of their own tiles."""
    later = (other for other in _others_on_its_memory(store, indices, accesses) if may_precede(store, other))
    return has_a_tile_for_each_trip(store, indices) and all(
        _is_in_place(other, store, indices)
        and innermost_loop(store) in ancestors(other)
        and accesses.index(other) < accesses.index(store)
        for other in later
    )


def _is_in_place(op: MemoryOp, store: StoreOp, indices: Indices) -> bool:
    """Whether it loads the elements that `store` writes."""
    if not isinstance(op, LoadOp) or op.array != store.array or op.patches:
        return False
    if shape_of(op.result_type) != shape_of(store.value.type):  # tiles that start together have equal coordinates
        return False
    return all(indices[read] == indices[written] for read, written in zip(op.coords, store.coords))


def _mark_update(store: StoreOp, indices: Indices, accesses: list[MemoryOp]) -> None:
    """If the only other access to its memory loads the same elements, each to make its own new value."""
    others = _others_on_its_memory(store, indices, accesses)
    if len(others) != 1 or not isinstance(load := others[0], LoadOp) or not _is_in_place(load, store, indices):
        return
    last: ir.OpView = load
    while (last is load or is_elementwise(last)) and len(last.results) == 1 and len(uses := users(last.result)) == 1:
        last = uses[0]
    load.updated = last == store and load.operation.block == store.operation.block


def _choose_sum(op: AtomicRmwOp, indices: Indices, accesses: list[MemoryOp]) -> None:
    """TMA adds a dot's result while the threads go on. Where it cannot, vectors of `red` lose little."""
    can_add = dtype_of(op.value.type) in (dtypes.f32, dtypes.f16, dtypes.bf16)
    suits = can_add and is_in_wgmma_layout(op.value) and is_only_added_to(op.array, indices)
    if (
        suits
        and functions.target_of(indices.kernel).has_tma
        and isinstance(_plan_epilogue(op, indices, accesses), TmaPlan)
    ):
        op.path, op.reason = "tma", ""


def _plan_epilogue(op: StoreOp | AtomicRmwOp, indices: Indices, accesses: list[MemoryOp]) -> object:
    """wgmma leaves a thread two neighbours of a row, so its results are best stored through shared memory."""
    facts, kernel = indices.facts(op.array), indices.kernel
    chunk = staging_shape(op, warps := functions.schedule_of(kernel).warps)
    if chunk is None:
        return "for TMA, each warp needs whole groups of 16 rows, and the rows a multiple of 32 bytes or of 8 halves"
    layout = layout_of_buffer(staging_type(op, chunk))
    plan = plan_tma(op, layout, indices)
    if isinstance(plan, str):
        return plan
    if not facts.whole_vectors:
        return f"the array's rows do not end on {targets.TMA_ALIGN} bytes, and TMA would write past them; pad them"
    others = _others_on_its_memory(op, indices, accesses)
    is_ordered = isinstance(op, StoreOp) and OWN_TO_ITS_TRIP not in op.attributes
    if is_ordered and any(may_precede(op, other) for other in others):
        return "later accesses to this memory would have to wait for TMA"
    staged = [other for other in accesses if not isinstance(other, LoadOp) and other.path == "tma"]
    size = max(2 * layout.size, least_staging_bytes(op, warps))
    if size * (len(staged) + 1) > arena.spare_bytes(kernel, stages=2):
        return "shared memory has no room to stage the tile"
    return plan
