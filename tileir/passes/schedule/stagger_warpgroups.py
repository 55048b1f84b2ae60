from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from mlir.dialects import func, scf

from tileir import targets
from tileir.algebra.linear import round_up
from tileir.analysis import arena
from tileir.analysis.arena import MBARRIER_BYTES
from tileir.dialect import functions
from tileir.dialect.folded_ops import SyncOp
from tileir.dialect.pipe_ops import LagOp, NewPingPongOp, PingPongArriveOp, PingPongWaitOp, ReceiveOp, ReleaseOp
from tileir.dialect.structure import after, before, effects_in, ops_of
from tileir.dialect.verifier import walk
from tileir.dialect.wgmma_ops import AccumulatedOp, MmaOp, MmaWaitOp, SetAccumulatorOp
from tileir.passes.base import Pass


@dataclass(frozen=True)
class StaggerWarpgroups(Pass, name="tile-stagger-warpgroups"):
    """Make two warpgroups take turns at the tensor cores, so that one's arithmetic overlaps the other's dots.

    Left alone they multiply at the same time, and then both leave the tensor cores idle.
    """

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        if functions.hand_schedule_of(kernel):
            return
        for lag in ops_of(kernel, LagOp):
            lag.staggered = not _meets_a_barrier(lag)
        schedule = functions.schedule_of(kernel)
        loops = [loop for loop in ops_of(kernel, scf.ForOp) if _alternates(loop)]
        offset = round_up(schedule.shared_bytes, MBARRIER_BYTES)
        end = offset + 2 * MBARRIER_BYTES
        if not loops or schedule.warps != 2 * targets.WARPGROUP_WARPS or end > arena.budget(kernel):
            return
        functions.update_schedule(kernel, shared_bytes=end)
        with before(kernel.entry_block.operations[0]):
            ping_pong = NewPingPongOp(offset).result
        # A turn runs from a trip's last dot to the next trip's first, since the arithmetic lies between the two.
        for loop in loops:
            dots = [op for op in loop.body if isinstance(op, MmaOp)]
            with before(loop):
                PingPongWaitOp(ping_pong)
            with after(loop):
                PingPongArriveOp(ping_pong)
            with after(dots[0]):
                PingPongArriveOp(ping_pong)
            with before(dots[-1]):
                PingPongWaitOp(ping_pong)


def _meets_a_barrier(lag: LagOp) -> bool:
    """Before the warpgroups are level again, as they are once they read their sums."""
    ops = list(walk(lag.parent.opview))
    ends = (op for op in ops[ops.index(lag) :] if isinstance(op, (SyncOp, AccumulatedOp)))
    return isinstance(next(ends, None), SyncOp)


def _alternates(loop: scf.ForOp) -> bool:
    """Whether each trip has arithmetic between its dots, and waits for nothing that the other warpgroup holds up."""
    body = list(loop.body)
    dots = [number for number, op in enumerate(body) if isinstance(op, MmaOp)]
    if len(dots) < 2 or not any(isinstance(op, AccumulatedOp) for op in body[dots[0] : dots[-1]]):
        return False
    before_turn, in_turn = (
        Counter(op.pipe.owner for op in ops if isinstance(op, ReceiveOp))
        for ops in (body[: dots[-1]], body[dots[-1] :] + body[: dots[0]])
    )
    # One warpgroup may hold two stages of a pipe while it waits for its turn, in which the other needs further ones.
    if not in_turn or any(pipe.stages < min(before_turn[pipe], 2) + count for pipe, count in in_turn.items()):
        return False
    effects = (op for op in effects_in(loop) if not isinstance(op, (MmaWaitOp, SetAccumulatorOp, ReleaseOp)))
    return all(isinstance(op, (MmaOp, ReceiveOp)) and op in body for op in effects)
