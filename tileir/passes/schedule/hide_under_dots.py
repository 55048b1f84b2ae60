"""Takes work off the path from one trip's wgmma to the next, where a trip waits for its own.

following = load(i + 1)           dot(i)
dot(i)                            fence
wait                      ->      following = load(i + 1)
fence; release                    wait
                                  release
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass

from mlir import ir
from mlir.dialects import func, scf

from tileir.dialect import functions
from tileir.dialect.declaration import Effect
from tileir.dialect.folded_ops import LoadOp
from tileir.dialect.pipe_ops import FenceReadsOp, ReceiveOp, ReleaseOp
from tileir.dialect.structure import before, effect_of, effects_in, ops_of, terminator, users
from tileir.dialect.types import ViewType
from tileir.dialect.verifier import walk
from tileir.dialect.wgmma_ops import MmaOp, MmaWaitOp
from tileir.passes.base import Pass


@dataclass(frozen=True)
class HideUnderDots(Pass, name="tile-hide-under-dots"):
    """Fence a stage's reads, and start the next trip's loads, while the wgmma that a trip waits for still runs."""

    def run_on_kernel(self, kernel: func.FuncOp) -> None:
        if functions.hand_schedule_of(kernel):
            return
        for loop in ops_of(kernel, scf.ForOp):
            body = list(loop.body)
            wait = next((op for op in body if isinstance(op, MmaWaitOp) and not op.pending), None)
            if wait is None or not _only_multiplies_before(wait, loop):
                continue
            place = body.index(wait)
            _fence_before(wait, body[place + 1 :])
            for op in body[:place]:
                if _loads_for_next_trip(op, loop):
                    op.move_before(wait)


def _only_multiplies_before(wait: MmaWaitOp, loop: scf.ForOp) -> bool:
    """Then a load gives the same at `wait` as at the start of the trip."""
    effects = list(itertools.takewhile(lambda op: op != wait, effects_in(loop)))
    return (
        bool(effects) and isinstance(effects[-1], MmaOp) and all(isinstance(op, (ReceiveOp, MmaOp)) for op in effects)
    )


def _fence_before(wait: MmaWaitOp, following: list[ir.OpView]) -> None:
    releases = itertools.takewhile(lambda op: isinstance(op, ReleaseOp), following)
    if fenced := [release for release in releases if release.fence]:
        with before(wait):
            FenceReadsOp()
        for release in fenced:
            release.fence = False


def _loads_for_next_trip(op: ir.OpView, loop: scf.ForOp) -> bool:
    """From global memory only: a stage's reads must stay before its fence, and an accumulator's before its dot."""
    if not isinstance(op, scf.IfOp) or effects_in(op):
        return False
    reads = [inner for inner in walk(op) if effect_of(inner) == Effect.READ]
    are_global = all(isinstance(read, LoadOp) and ViewType.of(read.array).layout is None for read in reads)
    is_for_next_trip = all(user == terminator(loop.body) for result in op.results for user in users(result))
    return bool(reads) and are_global and is_for_next_trip
