from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from mlir.dialects import func, scf

from tileir import targets
from tileir.algebra.linear import round_up
from tileir.analysis.arena import MBARRIER_BYTES
from tileir.dialect import functions
from tileir.dialect.declaration import Effect
from tileir.dialect.folded_ops import SyncOp
from tileir.dialect.pipe_ops import LagOp, NewPingPongOp, PingPongArriveOp, PingPongWaitOp, ReceiveOp, ReleaseOp
from tileir.dialect.structure import after, before, effect_of, ops_of
from tileir.dialect.verifier import walk
from tileir.dialect.wgmma_ops import MmaOp, MmaWaitOp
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
            lag.staggered = not ops_of(lag.parent.opview, SyncOp)
        schedule = functions.schedule_of(kernel)
        loops = [loop for loop in ops_of(kernel, scf.ForOp) if _alternates(loop)]
        offset = round_up(schedule.shared_bytes, MBARRIER_BYTES)
        end = offset + 2 * MBARRIER_BYTES
        if not loops or schedule.warps != 2 * targets.WARPGROUP_WARPS or end > functions.target_of(kernel).shared_bytes:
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


def _alternates(loop: scf.ForOp) -> bool:
    """Whether each trip waits for several dots, and for nothing that the other warpgroup could hold up."""
    body = list(loop.body)
    dots = [op for op in body if isinstance(op, MmaOp)]
    receives = Counter(op.pipe.owner for op in body if isinstance(op, ReceiveOp))
    if len(dots) < 2 or not receives or any(pipe.stages < count for pipe, count in receives.items()):
        return False
    for op in walk(loop):
        in_step = isinstance(op, (MmaOp, MmaWaitOp, ReceiveOp, ReleaseOp)) and op in body
        if (effect_of(op) == Effect.WRITE and not in_step) or (isinstance(op, MmaWaitOp) and op.pending):
            return False
    return True
