"""Rings of stages between the producer and the other warps."""

from __future__ import annotations

from mlir import ir
from mlir.dialects import arith, gpu, nvvm, scf

from tileir.analysis import arena
from tileir.dialect.access_ops import ArriveOp
from tileir.dialect.folded_ops import TmaLoadOp
from tileir.dialect.pipe_ops import AcquireOp, DrainOp, FenceReadsOp, NewPipeOp, ReceiveOp, ReleaseOp, StageOp
from tileir.dialect.structure import users
from tileir.dialect.thread_ops import ArriveIfOp
from tileir.lowering.rules.control import fence_proxy, sync_warp
from tileir.lowering.rules.mbarriers import ElectingMbarrier, Mbarrier, fence_initialisations
from tileir.lowering.scalars import Int, i32, integer
from tileir.lowering.thread import Thread, Variable, rule
from tileir.targets import WARP


def cluster_size() -> Int:
    """Chosen at launch: some grids run without clusters."""
    return Int(arith.index_castui(integer(32), gpu.cluster_dim_blocks(gpu.Dimension.x)))


def cluster_rank() -> Int:
    return Int(arith.index_castui(integer(32), gpu.cluster_block_id(gpu.Dimension.x)))


class _Cursor:
    """A place in the ring. It starts just before the first stage."""

    def __init__(self, thread: Thread, stages: int) -> None:
        self._stages, self.stage, self.phase = stages, Variable(thread, stages - 1), Variable(thread, 1)

    def step(self) -> Int:
        following = self.stage.get() + 1
        wraps = following.equals(self._stages)
        self.stage.set(following.unless(wraps, 0))
        self.phase.set(self.phase.get() ^ Int(wraps).resized(32))
        return self.stage.get()


class _Pipe:
    def __init__(self, thread: Thread, op: NewPipeOp) -> None:
        self._thread, self.op = thread, op
        self.start, self.layout = arena.offset_of(op), arena.PipeLayout.of(op)
        self.current, self.released, self.held = (
            _Cursor(thread, op.stages),
            _Cursor(thread, op.stages),
            Variable(thread, 0),
        )
        uses = (use for user in users(op.result) if isinstance(user, AcquireOp) for use in users(user.result))
        aparts = {use.apart for use in uses if isinstance(use, TmaLoadOp) and use.multicast} or {0}
        self.partners = sum(1 << by for by in range(thread.schedule.cluster) if any(not by & bits for bits in aparts))
        """Bit `n` says whether blocks whose ranks differ by `n`, in exclusive or, fill each other's stages."""

    def full(self, stage: Int) -> Mbarrier:
        return Mbarrier(
            self._thread, stage * arena.MBARRIER_BYTES + (self.start + self.op.stages * self.layout.stage_bytes)
        )

    def empty(self, stage: Int) -> Mbarrier:
        return self.full(stage + self.op.stages)


def _pipe(thread: Thread, op: ir.OpView) -> _Pipe:
    return thread.values[op.pipe]


@rule(NewPipeOp)
def _new_pipe(thread: Thread, op: NewPipeOp) -> None:
    pipe = thread.values[op.result] = _Pipe(thread, op)
    with thread.only_if(thread.is_leader):
        blocks = Int(i32(pipe.partners.bit_count()))
        readers = (blocks.unless(cluster_size().equals(1), 1) if op.multicast else Int(i32(1))) * thread.schedule.warps
        for stage in range(op.stages):
            pipe.full(Int(i32(stage))).initialise(Int(i32(op.arrivals)))
            pipe.empty(Int(i32(stage))).initialise(readers)
        fence_initialisations(thread)
    if op.multicast:  # the fence has released the barriers, and an arrival that released more would take longer
        nvvm.cluster_arrive_relaxed()
        nvvm.cluster_wait()
    else:
        thread.sync()


@rule(AcquireOp)
def _acquire(thread: Thread, op: AcquireOp) -> None:
    pipe = _pipe(thread, op)
    stage = pipe.current.step()
    # A thread that does not arrive holds no phase back, so it could sleep through two and never wake.
    all_arrive = any(isinstance(user, ArriveOp) and user.each_thread for user in users(op.result))
    with thread.only_if(None if all_arrive else thread.is_leader):
        pipe.empty(stage).wait(pipe.current.phase.get() ^ 1)  # on the first lap this is the phase before the first
    full, elects = pipe.full(stage), all_arrive and thread.target.has_tma
    thread.values[op.result] = ElectingMbarrier(thread, full.offset) if elects else full


@rule(ReceiveOp)
def _receive(thread: Thread, op: ReceiveOp) -> None:
    pipe = _pipe(thread, op)
    pipe.full(pipe.current.step()).wait(pipe.current.phase.get())
    pipe.held.set(pipe.held.get() + 1)
    if op.fence:
        fence_proxy("shared")


@rule(StageOp)
def _stage(thread: Thread, op: StageOp) -> None:
    pipe = _pipe(thread, op)
    op.require(0 <= op.index < len(pipe.layout.buffers), f"the pipe has no buffer {op.index}")
    start = pipe.start + pipe.layout.buffers[op.index]
    thread.values[op.result] = (pipe.current.stage.get() * pipe.layout.stage_bytes + start).value


@rule(ReleaseOp)
def _release(thread: Thread, op: ReleaseOp) -> None:
    """One arrival for each warp, in every block whose producer writes this stage."""
    pipe = _pipe(thread, op)
    with thread.only_if(pipe.held.get() > op.keep):
        pipe.held.set(pipe.held.get() - 1)
        empty, lane = pipe.empty(pipe.released.step()), thread.role.thread & WARP - 1
        if op.fence:
            fence_proxy("shared")
        sync_warp()
        if pipe.op.multicast:
            is_partner = Int(lane < cluster_size())
            if pipe.partners.bit_count() < thread.schedule.cluster:
                is_partner &= (Int(i32(pipe.partners)) >> (lane ^ cluster_rank()) & 1) > 0
            ArriveIfOp(is_partner.value, empty.address, lane.value)
        else:
            ArriveIfOp(lane.equals(0), empty.address)


@rule(FenceReadsOp)
def _fence_reads(thread: Thread, op: FenceReadsOp) -> None:
    fence_proxy("shared")


@rule(DrainOp)
def _drain(thread: Thread, op: DrainOp) -> None:
    pipe = _pipe(thread, op)
    loop = scf.ForOp(i32(0), i32(pipe.op.stages), i32(1))
    with thread.region(loop.body):
        stage = pipe.current.step()
        with thread.only_if(thread.is_leader):
            pipe.empty(stage).wait(pipe.current.phase.get() ^ 1)
        scf.YieldOp([])
