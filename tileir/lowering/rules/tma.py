"""TMA copies, box by box, and the tensor maps that the launch encodes for them."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace

from mlir import ir
from mlir.dialects import arith, builtin, llvm, nvgpu, nvvm

from tileir import targets
from tileir.algebra.expr import maximum
from tileir.analysis.arena import is_by_warps
from tileir.dialect.access_ops import StoreWaitOp
from tileir.dialect.buffers import layout_of_buffer
from tileir.dialect.folded_ops import TmaLoadOp, TmaOp, TmaStoreOp, WarpStoreWaitOp
from tileir.dialect.pipe_ops import AcquireOp
from tileir.dialect.thread_ops import ArriveIfOp
from tileir.dialect.types import Shape, ViewType
from tileir.launch_plan import TensorMapPlan
from tileir.lowering.rules.control import fence_proxy, sync_warp
from tileir.lowering.rules.mbarriers import Mbarrier, shared_memref
from tileir.lowering.rules.pipes import cluster_rank, cluster_size
from tileir.lowering.scalars import Int, advance, constant, i32, integer, pointer
from tileir.lowering.thread import Thread, rule
from tileir.targets import WARP_ROWS

Box = tuple[Shape, Shape]
Boxes = dict[int, Box]
"""Of one shape, each for the block of a cluster that has its rank."""
_CLUSTER_SHARED = 7
_L2_EVICT_FIRST = 0x12F0 << 48  # the cache policy, as CUTLASS encodes it


def _boxes(op: TmaOp, shares: int = 1) -> list[Box]:
    """None of them spans two pages."""
    shape, pages = op.page or ViewType.of(op.buffer).static_shape, op.pages
    boxes = layout_of_buffer(op.buffer).boxes(shape, -(-shares // len(pages)))
    return [(tuple(map(operator.add, page, start)), extents) for page in pages for start, extents in boxes]


def _locate(thread: Thread, op: TmaOp, box: Box, rows: Int | None = None) -> tuple[Int, TensorMapPlan, list[Int]]:
    """A box's offset in shared memory, its tensor map, and its coordinates. `rows` moves it along the first axis."""
    (start, extents), indices, launch = box, thread.indices, thread.launch
    layout, view = layout_of_buffer(op.buffer), ViewType.of(op.array)
    # The map's axes follow the buffer's, innermost first. The array's other axes have a box of 1.
    buffer_axes = [layout.inner, *(axis for axis in reversed(range(len(start))) if axis != layout.inner)]
    along = {op.axes[axis]: axis for axis in buffer_axes if op.axes[axis] >= 0}
    order = [*along, *(axis for axis in reversed(range(view.rank)) if axis not in along)]
    sizes = tuple(extents[along[axis]] if axis in along else 1 for axis in order)
    limits = [indices.extent(op.array, axis) for axis in order]
    if isinstance(op, TmaStoreOp) and not indices.facts(op.array).whole_vectors:
        step = targets.TMA_ALIGN // layout.itemsize
        limits[0] = maximum(limits[0] // step * step, 1)
    plan = TensorMapPlan(
        layout.itemsize,
        launch.slot(indices.base(op.array)),
        tuple(map(launch.slot, limits)),
        tuple(launch.slot(indices.stride(op.array, axis)) for axis in order[1:]),
        sizes,
        layout.swizzle,
    )
    if isinstance(op, TmaStoreOp) and op.adds:
        plan = replace(plan, adds=True, element=view.dtype.name)
    offset = Int(thread.values[op.buffer]) + layout.offset(start)
    if rows is not None:  # whole panels, if the first axis is the inner one
        offset += rows * (layout.offset((WARP_ROWS, 0)) // WARP_ROWS)
    # Clamping to 32 bits keeps a box that lies wholly outside wholly outside.
    in_page = tuple(map(operator.mod, start, op.page)) if op.page else start
    origin = list(op.origin)[op.pages.index(tuple(map(operator.sub, start, in_page))) * view.rank :]
    corner = (thread.code.saturated(indices[origin[axis]], targets.TMA_MAX_EXTENT) for axis in order)
    moved = [coord + (in_page[along[axis]] if axis in along else 0) for coord, axis in zip(corner, order)]
    if rows is not None:
        moved[order.index(op.axes[0])] += rows
    return offset, plan, moved


def _operands(
    thread: Thread, offset: Int, plan: TensorMapPlan, coords: list[Int]
) -> tuple[ir.Value, ir.Value, list[ir.Value]]:
    """The same, as `nvgpu` takes them."""
    place = shared_memref(thread, offset, [*plan.box[::-1]], integer(8 * plan.itemsize))
    swizzle = f"swizzle_{plan.swizzle}b" if plan.swizzle else "none"
    fields = f"tensor = {place.type}, swizzle = {swizzle}, l2promo = none, oob = zero, interleave = none"
    kind = ir.Type.parse(f"!nvgpu.tensormap.descriptor<{fields}>")
    descriptor = builtin.unrealized_conversion_cast([kind], [thread.launch.tensor_map(plan)])
    return place, descriptor, [coord.as_index() for coord in coords]


def _rank_among_sharers(op: TmaLoadOp) -> Int:
    return cluster_rank() & ~op.apart


@rule(TmaLoadOp)
def _tma_load(thread: Thread, op: TmaLoadOp) -> None:
    def fetch(boxes: Boxes, barrier: Mbarrier, mask: ir.Value | None) -> None:
        (_, first), *others = boxes.items()
        offset, plan, coords = _locate(thread, op, first)
        for rank, box in others:
            is_own, (own_offset, _, own_coords) = _rank_among_sharers(op).equals(rank), _locate(thread, op, box)
            offset, *coords = (a.unless(is_own, b) for a, b in zip((offset, *coords), (own_offset, *own_coords)))
        if op.cache == "streaming":  # nvgpu's op takes no hint
            load_by_nvvm(thread, op, offset, plan, coords, barrier, mask)
            return
        place, descriptor, corner = _operands(thread, offset, plan, coords)
        group, index = barrier.operands()
        nvgpu.tma_async_load(place, group, descriptor, corner, index, multicast_mask=mask)

    load_boxes(thread, op, fetch, chooses=True)


def load_by_nvvm(
    thread: Thread,
    op: TmaLoadOp,
    offset: Int,
    plan: TensorMapPlan,
    coords: Sequence[Int],
    barrier: Mbarrier,
    mask: ir.Value | None,
    tap: Sequence[Int] = (),
) -> None:
    """With the offsets of a filter's `tap`, in im2col mode."""
    nvvm.CpAsyncBulkTensorGlobalToSharedClusterOp(
        llvm.addrspacecast(pointer(_CLUSTER_SHARED), advance(thread.arena_pointer, offset.value)),
        thread.launch.tensor_map(plan),
        [coord.value for coord in coords],
        barrier.address,
        [part.resized(16).value for part in tap],
        multicastMask=mask,
        l2CacheHint=arith.constant(integer(64), _L2_EVICT_FIRST) if op.cache == "streaming" else None,
        mode=nvvm.TMALoadMode.IM2COL if tap else nvvm.TMALoadMode.TILE,
    )


def load_boxes(
    thread: Thread, op: TmaLoadOp, fetch_box: Callable[[Boxes, Mbarrier, ir.Value | None], None], chooses: bool = False
) -> None:
    """Arrive, and start the copy of each box that is this block's to fetch, with its multicast mask.

    If `fetch_box` `chooses` among the boxes of several ranks, those need no branch, which would slow short stages.
    """
    thread.launch.record(op, "tma", None if op.proved else "tma")
    layout = layout_of_buffer(op.buffer)
    sharers = [rank for rank in range(thread.schedule.cluster if op.multicast else 1) if not rank & op.apart]
    shares = len(sharers)
    boxes, barrier = _boxes(op, shares), thread.values[op.barrier]
    assert isinstance(barrier, Mbarrier)
    size, lap = sum(math.prod(extents) for _, extents in boxes) * layout.itemsize, op.barrier.owner

    def fetch_all() -> list[ir.Value]:
        for box in boxes:
            fetch_box({0: box}, barrier, None)
        return []

    def kind_of(share: int) -> object:
        return [extents for _, extents in boxes[share::shares]] if chooses else share

    def fetch_share() -> list[ir.Value]:
        first_rank = cluster_rank() & op.apart
        mask = Int(arith.shli(i32(sum(1 << rank for rank in sharers)), first_rank.value)).resized(16).value
        for _, alike in itertools.groupby(range(shares), kind_of):
            some = list(alike)
            least, most = sharers[some[0]], sharers[some[-1]]
            # The comparison has no sign, so it tests both ends.
            with thread.only_if(None if len(some) == shares else _rank_among_sharers(op) + -least < most - least + 1):
                for choices in zip(*(boxes[share::shares] for share in some)):
                    fetch_box({sharers[share]: box for share, box in zip(some, choices)}, barrier, mask)
        return []

    def start() -> None:
        barrier.arrive_expecting(size)
        if op.multicast:
            thread.choose(cluster_size().equals(1), [], fetch_all, fetch_share)
        else:
            fetch_all()

    def start_unshared() -> list[ir.Value]:
        # Only waiting for its partner's producer keeps a block from releasing a stage a lap ahead. With no share to
        # send, each makes the other's arrival. Without a cluster that is its own.
        ArriveIfOp(constant(integer(1), 1), barrier.address, (cluster_rank() ^ cluster_size() + -1).value, size)
        return fetch_all()

    def start_shared() -> list[ir.Value]:
        barrier.arrive_expecting(size)
        return fetch_share()

    def start_in_a_pair() -> None:
        is_shared = arith.andi(cluster_size() > 1, thread.scalar(lap.shared))
        thread.choose(is_shared, [], start_shared, start_unshared)

    may_differ = op.multicast and isinstance(lap, AcquireOp) and lap.shared is not None
    barrier.arrive_once(op, start_in_a_pair if may_differ else start)


@rule(TmaStoreOp)
def _tma_store(thread: Thread, op: TmaStoreOp) -> None:
    thread.launch.record(op, "tma", None if op.proved else "tma")
    shape = ViewType.of(op.buffer).static_shape
    if is_by_warps(op.buffer):
        fence_proxy("shared")
        sync_warp()
        starts = range(0, shape[0], WARP_ROWS * thread.schedule.warps)
        boxes: list[Box] = [((row, 0), (WARP_ROWS, shape[1])) for row in starts]
        issuer, rows = thread.is_first_lane, thread.role.warp * WARP_ROWS
    else:
        boxes, issuer, rows = _boxes(op), thread.is_leader, None
    with thread.only_if(issuer):
        for box in boxes:
            offset, plan, coords = _locate(thread, op, box, rows)
            if op.adds:
                source, corner = advance(thread.arena_pointer, offset.value), [coord.value for coord in coords]
                nvvm.cp_async_bulk_tensor_reduce(thread.launch.tensor_map(plan), source, nvvm.TMAReduxKind.ADD, corner)
            else:
                nvgpu.tma_async_store(*_operands(thread, offset, plan, coords))
        nvvm.cp_async_bulk_commit_group()


@rule(StoreWaitOp)
def _store_wait(thread: Thread, op: StoreWaitOp) -> None:
    if not thread.target.has_tma:  # ordinary stores did the work
        return
    with thread.only_if(thread.is_leader):
        nvvm.cp_async_bulk_wait_group(0)


@rule(WarpStoreWaitOp)
def _warp_store_wait(thread: Thread, op: WarpStoreWaitOp) -> None:
    with thread.only_if(thread.is_first_lane):
        nvvm.cp_async_bulk_wait_group(op.pending, read=None if op.written else True)
    sync_warp()
