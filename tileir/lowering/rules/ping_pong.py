"""Two warpgroups' ping-pong at the tensor cores: each waits on an mbarrier that the other's warps arrive on."""

from __future__ import annotations

from mlir.dialects import nvvm

from tileir.analysis.arena import MBARRIER_BYTES
from tileir.dialect.pipe_ops import LagOp, NewPingPongOp, PingPongArriveOp, PingPongWaitOp
from tileir.dialect.thread_ops import ArriveIfOp
from tileir.dialect.types import is_tile
from tileir.dialect.wgmma_ops import MmaOp
from tileir.lowering.rules.control import sync_warp
from tileir.lowering.rules.mbarriers import Mbarrier
from tileir.lowering.rules.mma import fragments_of
from tileir.lowering.scalars import Int, i32
from tileir.lowering.thread import Thread, Variable, rule
from tileir.targets import WARPGROUP_WARPS


def _barrier(thread: Thread, ping_pong: NewPingPongOp, warpgroup: Int) -> Mbarrier:
    return Mbarrier(thread, warpgroup * MBARRIER_BYTES + ping_pong.offset)


def _warpgroup(thread: Thread) -> Int:
    return thread.role.warp >> 2


@rule(LagOp)
def _lag(thread: Thread, op: LagOp) -> None:
    thread.values[op.result] = (_warpgroup(thread) & int(op.staggered)).resized(64).value


@rule(NewPingPongOp)
def _new_ping_pong(thread: Thread, op: NewPingPongOp) -> None:
    """The first pipe's barrier, which follows, shows these to the block."""
    thread.values[op.result] = taken = Variable(thread, 0)
    taken.set(_warpgroup(thread) ^ 1)  # the first warpgroup's first wait is for the phase before the first
    with thread.only_if(thread.is_leader):
        for warpgroup in range(2):
            _barrier(thread, op, Int(i32(warpgroup))).initialise(Int(i32(WARPGROUP_WARPS)))
        nvvm.fence_mbarrier_init()


@rule(PingPongWaitOp)
def _wait(thread: Thread, op: PingPongWaitOp) -> None:
    ops = list(op.operation.block)
    if isinstance(following := ops[ops.index(op) + 1], MmaOp) and is_tile(following.a.type):
        fragments_of(thread, following)  # or LLVM would sink the arithmetic that makes them into the turn
    taken: Variable = thread.values[op.ping_pong]
    _barrier(thread, op.ping_pong.owner, _warpgroup(thread)).wait(taken.get())
    taken.set(taken.get() ^ 1)


@rule(PingPongArriveOp)
def _arrive(thread: Thread, op: PingPongArriveOp) -> None:
    sync_warp()
    ArriveIfOp(thread.is_first_lane, _barrier(thread, op.ping_pong.owner, _warpgroup(thread) ^ 1).address)
