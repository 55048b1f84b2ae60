from __future__ import annotations

import enum
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from mlir import ir
from mlir.dialects import func, scf

from tileir.analysis import arena
from tileir.analysis.indices import Indices
from tileir.analysis.sums import is_only_added_to
from tileir.analysis.trips import groups_shared_out
from tileir.dialect.access_ops import ArriveOp, BarrierOp, SharedOp, StoreWaitOp, WaitOp
from tileir.dialect.folded_ops import (
    OF_AN_EARLIER_BLOCK,
    AsyncCopyOp,
    AtomicRmwOp,
    LoadOp,
    StoreOp,
    SyncOp,
    TmaLoadOp,
    TmaOp,
    TmaStoreOp,
    WarpStoreWaitOp,
)
from tileir.dialect.mailbox_ops import PostOp
from tileir.dialect.pipe_ops import NewPipeOp, ReceiveOp, ReleaseOp, StageOp
from tileir.dialect.structure import LOOPS, before, in_producer, ops_of, users, walks_tiles
from tileir.dialect.warp_ops import WarpMmaOp
from tileir.dialect.wgmma_ops import MmaOp, MmaWaitOp
from tileir.passes.base import Pass


class Use(enum.Flag):
    READ = enum.auto()
    WRITE = enum.auto()
    UNFENCED = enum.auto()
    """An ordinary write that TMA and wgmma cannot see yet. A barrier alone does not settle it."""
    UNFENCED_READ = enum.auto()
    """An ordinary read that may still be in flight when TMA writes. It too takes a fence."""
    MULTIPLYING = enum.auto()
    """wgmma may still be reading. It becomes a read when it is waited for."""
    STORING = enum.auto()
    """TMA may still be writing. Only the wait for the store settles it."""


class Region(NamedTuple):
    """Bytes of shared memory, or an alias group of global memory."""

    is_shared: bool
    start: int
    end: int

    def meets(self, other: Region) -> bool:
        return self.is_shared == other.is_shared and self.start < other.end and other.start < self.end


class Touch(NamedTuple):
    region: Region
    conflicts: Use
    leaves: Use


Pending = frozenset[tuple[Region, Use]]
"""What some threads may have done since the last barrier, and others not."""
_NOTHING, _ANY, _WRITTEN = Use(0), Use.READ | Use.WRITE, Use.WRITE | Use.UNFENCED
_ASYNCHRONOUS, _UNFENCED = Use.MULTIPLYING | Use.STORING, Use.UNFENCED | Use.UNFENCED_READ


@dataclass(frozen=True)
class InsertBarriers(Pass, name="tile-insert-barriers"):
    """Add the barriers and proxy fences that keep a block's accesses to overlapping memory in program order."""

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        _Inserter(kernel).visit_block(kernel.entry_block, frozenset())
        for pipe in ops_of(kernel, NewPipeOp):
            _fence_releases(pipe)


def _fence_releases(pipe: NewPipeOp) -> None:
    """An arrival does not wait for the loads before it, so TMA could refill a stage that threads are still reading."""
    stages = [user for user in users(pipe.result) if isinstance(user, StageOp)]
    uses = [(stage.index, user) for stage in stages for user in users(stage.result)]
    by_tma = {index for index, user in uses if isinstance(user, TmaLoadOp)}
    by_threads = {index for index, user in uses if isinstance(user, (LoadOp, WarpMmaOp))}
    for release in users(pipe.result):
        if isinstance(release, ReleaseOp):
            release.fence = bool(by_tma & by_threads or (pipe.overlays and by_tma and by_threads))


class _Inserter:
    def __init__(self, kernel: func.FuncOp) -> None:
        self.indices = Indices(kernel)
        self.tma_stores = ops_of(kernel, TmaStoreOp)
        self.producers_reads: list[ir.OpView] = [*filter(in_producer, ops_of(kernel, (LoadOp, AsyncCopyOp, TmaLoadOp)))]
        copies: list[ir.OpView] = ops_of(kernel, (TmaOp, NewPipeOp))
        self.is_plain = not (copies or self.indices.ordering_atomics)
        """Only ordinary accesses touch global memory."""

    def visit_block(self, block: ir.Block, pending: Pending) -> Pending:
        for op in list(block):
            if isinstance(op, scf.IfOp):
                branches = [self.visit_block(inner, pending) for region in op.regions for inner in region.blocks]
                pending = branches[0] | (branches[1] if len(branches) > 1 else pending)
            elif isinstance(op, LOOPS):
                pending = self.visit_loop(op, pending)
            else:
                pending = self.visit_op(op, pending)
        return pending

    def visit_loop(self, loop: ir.OpView, entering: Pending) -> Pending:
        groups = groups_shared_out(loop, self.indices) if self.is_plain and isinstance(loop, scf.ForOp) else set()
        shared_out = {Region(False, group, group + 1) for group in groups}
        while True:
            state = leaving = entering
            for region in loop.regions:
                state = self.visit_block(region.blocks[0], state)
                leaving |= state
            if walks_tiles(loop):  # each trip is another block of the grid, and nothing orders their global accesses
                state = frozenset((region, use) for region, use in state if region.is_shared)
            state = frozenset((region, use) for region, use in state if region not in shared_out)
            if state <= entering:
                return leaving
            entering |= state

    def visit_op(self, op: ir.OpView, pending: Pending) -> Pending:
        if isinstance(op, SyncOp):
            fenced = {"shared": (True,), "all": (True, False), None: ()}[op.fence]
            return frozenset(
                (region, use)
                for region, use in pending
                if use in _ASYNCHRONOUS or (use in _UNFENCED and region.is_shared not in fenced)
            )
        if isinstance(op, MmaWaitOp) and not op.pending:
            return frozenset((region, Use.READ if use == Use.MULTIPLYING else use) for region, use in pending)
        if isinstance(op, MmaWaitOp):  # any of the dots may be among those that have ended
            return pending | {(region, Use.READ) for region, use in pending if use == Use.MULTIPLYING}
        if self.must_outwait(op, [region for region, use in pending if use == Use.STORING]):
            with before(op):
                pending = self.visit_op(WarpStoreWaitOp(written=True), pending)
        if isinstance(op, WarpStoreWaitOp) and op.written:
            pending = frozenset((region, use) for region, use in pending if use != Use.STORING)
        touches = list(self.touches(op))
        clashes = [
            (r, use) for r, use in pending for touch in touches if use in touch.conflicts and r.meets(touch.region)
        ]
        if clashes:
            unfenced = {region.is_shared for region, use in clashes if use in _UNFENCED}
            with before(op):
                sync = SyncOp(None if not unfenced else "all" if False in unfenced else "shared")
            pending = self.visit_op(sync, pending)
        return pending | {(touch.region, use) for touch in touches for use in touch.leaves}

    def must_outwait(self, op: ir.OpView, storing: list[Region]) -> bool:
        """Whether it tells others that memory is ready which TMA may still be writing."""
        if isinstance(op, PostOp):
            return any(touch.region.meets(region) for touch in self.touches(op) for region in storing)
        return isinstance(op, AtomicRmwOp) and op.releases and bool(storing)

    def touches(self, op: ir.OpView) -> Iterator[Touch]:
        def touch(value: ir.Value, conflicts: Use, leaves: Use = _NOTHING) -> Iterator[Touch]:
            if region := self.region(value):
                yield Touch(region, conflicts, leaves)

        if isinstance(op, LoadOp):
            yield from touch(op.array, Use.WRITE, _NOTHING if op.updated else Use.READ | Use.UNFENCED_READ)
        elif isinstance(op, (StoreOp, AtomicRmwOp)):
            yield from touch(op.array, _NOTHING if is_only_added_to(op.array, self.indices) else _ANY, _WRITTEN)
            if isinstance(op, AtomicRmwOp) and op.order != "relaxed":
                # One thread's release or acquire covers the block's other accesses through a barrier.
                everything = Region(False, -(2**63), 2**63)
                leaves = _WRITTEN if op.acquires else _NOTHING
                yield Touch(everything, _ANY if op.releases else _NOTHING, leaves)
        elif isinstance(op, MmaOp):
            for buffer in (op.a, op.b):
                yield from touch(buffer, Use.WRITE | Use.UNFENCED, Use.MULTIPLYING)
        elif isinstance(op, WarpMmaOp):
            for buffer in (op.a, op.b):
                yield from touch(buffer, Use.WRITE, Use.READ | Use.UNFENCED_READ)
        elif isinstance(op, (TmaLoadOp, TmaStoreOp)):
            source, destination = (op.array, op.buffer) if isinstance(op, TmaLoadOp) else (op.buffer, op.array)
            yield from touch(source, Use.WRITE | Use.UNFENCED)
            is_unordered = OF_AN_EARLIER_BLOCK in op.attributes or is_only_added_to(destination, self.indices)
            conflicts = _NOTHING if is_unordered else _ANY | _UNFENCED
            yield from touch(destination, conflicts, Use.STORING if isinstance(op, TmaStoreOp) else _NOTHING)
        elif isinstance(op, StoreWaitOp) or (isinstance(op, WarpStoreWaitOp) and op.written):
            # Only the thread that started a store can wait for it.
            for store in self.tma_stores:
                yield from touch(store.buffer, _NOTHING, Use.READ)
                yield from touch(store.array, _NOTHING, Use.WRITE)
        elif isinstance(op, ReceiveOp):
            for read in self.producers_reads:
                yield from touch(read.array, _NOTHING, _NOTHING if isinstance(read, TmaLoadOp) else Use.UNFENCED_READ)
        elif isinstance(op, PostOp) and op.value is None:
            for read in self.producers_reads:
                yield from touch(read.array, _WRITTEN if isinstance(read, TmaLoadOp) else Use.WRITE)
        elif isinstance(op, BarrierOp):
            yield from touch(op.result, Use.READ, Use.WRITE)
        elif isinstance(op, WaitOp):
            yield from touch(op.barrier, Use.WRITE, Use.READ)
        if isinstance(op, (ArriveOp, TmaLoadOp)):
            # A thread that is slow to see one phase end would miss it if the next one ended too.
            yield from touch(op.barrier, Use.READ)

    def region(self, value: ir.Value) -> Region | None:
        """`None` for memory that needs no barrier: what nothing writes, a warp's own, and a pipe's."""
        if isinstance(owner := value.owner, (SharedOp, BarrierOp)) and not arena.is_by_warps(value):
            span = arena.span_of(owner)
            return Region(True, span.start, span.stop)
        if self.indices.is_argument(value) and not self.indices.is_constant_memory(value):
            group = self.indices.facts(value).alias_group
            return Region(False, group, group + 1)
        return None
