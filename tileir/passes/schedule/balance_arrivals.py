from __future__ import annotations

from dataclasses import dataclass

from mlir import ir
from mlir.dialects import func

from tileir import dialect as tile
from tileir import targets
from tileir.dialect import functions
from tileir.dialect.access_ops import ArriveOp
from tileir.dialect.folded_ops import TmaLoadOp
from tileir.dialect.pipe_ops import AcquireOp, NewPipeOp, ReceiveOp
from tileir.dialect.structure import after, ops_of, users
from tileir.passes.base import Pass


@dataclass(frozen=True)
class BalanceArrivals(Pass, name="tile-balance-arrivals"):
    """Make every fill of a pipe arrive equally often, whichever paths it takes: a barrier has one count."""

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        threads, by_hand = (
            functions.schedule_of(kernel).producer_warps * targets.WARP,
            functions.hand_schedule_of(kernel),
        )
        for pipe in ops_of(kernel, NewPipeOp):
            acquires = [user for user in users(pipe.result) if isinstance(user, AcquireOp)]
            if len(acquires) == 1 and not by_hand:
                continue
            # A thread that waits for a stage and never arrives could fall two laps behind, and then wait for ever.
            everyone = any(map(_threads_arrivals, ops_of(kernel, AcquireOp) if by_hand else acquires))
            copies = {op: sum(isinstance(user, TmaLoadOp) for user in users(op.result)) for op in acquires}
            most = max(copies.values(), default=0)
            pipe.arrivals = max(most + everyone * threads, 1)
            fence = any(arrival.readers_fence for op in acquires for arrival in _threads_arrivals(op))
            for user in users(pipe.result):
                if isinstance(user, ReceiveOp):
                    user.fence = fence
            for op in acquires:
                with after(op):
                    for _ in range(most - copies[op]):
                        tile.arrive(op.result)
                    if everyone and not _threads_arrivals(op):
                        tile.arrive(op.result, each_thread=True, readers_fence=True)  # they wrote nothing to fence


def _threads_arrivals(acquire: ir.OpView) -> list[ArriveOp]:
    return [user for user in users(acquire.result) if isinstance(user, ArriveOp) and user.each_thread]
